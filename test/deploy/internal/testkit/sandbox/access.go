package sandbox

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/golang-jwt/jwt/v5"

	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// Keys are what an operator makes before the first start.
type Keys struct {
	Authority   certs.Pair
	TokenSecret []byte
}

// NewKeys makes some.
func NewKeys(t testing.TB) Keys {
	authority, err := certs.NewAuthority("members", time.Hour)
	testkit.Must(t, err)
	return Keys{authority, []byte(rand.Text() + rand.Text())}
}

// Member issues a server's certificate.
func (k Keys) Member(t testing.TB, hosts ...string) certs.Pair {
	pair, err := k.Authority.IssueMember(hosts, time.Hour)
	testkit.Must(t, err)
	return pair
}

// Access returns that of a role, which trusts the authority.
func (k Keys) Access(t testing.TB, role string) Access {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{Subject: role}).SignedString(k.TokenSecret)
	testkit.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(k.Authority.Cert)
	return Access{token, &tls.Config{RootCAs: roots}}
}

// Access is how a client comes. The zero value is with no token and no TLS.
type Access struct {
	Token string
	TLS   *tls.Config
}

// Connect returns the stock client, which the caller closes while its servers are up.
func (a Access) Connect(t testing.TB, url string) pulsartest.Client {
	options := pulsar.ClientOptions{URL: url, TLSConfig: a.TLS, ConnectionTimeout: 2 * time.Second, OperationTimeout: testkit.Patience}
	if a.Token != "" {
		options.Authentication = pulsar.NewAuthenticationToken(a.Token)
	}
	return pulsartest.Dial(t, options)
}

// Call returns the body of a reply that says it succeeded.
func (a Access) Call(method, url, body string) (string, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	authorize := func(r *http.Request, _ []*http.Request) error {
		if a.Token != "" {
			r.Header.Set("Authorization", "Bearer "+a.Token)
		}
		return nil
	}
	_ = authorize(request, nil)
	client := http.Client{Timeout: 10 * time.Second, CheckRedirect: authorize, Transport: &http.Transport{TLSClientConfig: a.TLS, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s %s", method, url, response.Status, reply)
	}
	return string(reply), err
}

// AwaitHealthy waits until a broker sees that many brokers and bookies at work, and nothing wrong.
func (a Access) AwaitHealthy(t testing.TB, adminURL string, brokers, bookies int) {
	t.Helper()
	var last string
	defer func() {
		if t.Failed() {
			t.Log("the cluster was last seen as", last)
		}
	}()
	Await(t, "the cluster is healthy", func() bool {
		var status struct {
			Brokers  []struct{ State string }
			Bookies  []struct{ Live bool }
			Problems []string
		}
		reply, err := a.Call(http.MethodGet, adminURL+"/varve/cluster", "")
		if last = fmt.Sprint(reply, err); err != nil || json.Unmarshal([]byte(reply), &status) != nil {
			return false
		}
		up, live := 0, 0
		for _, b := range status.Brokers {
			if b.State == "up" {
				up++
			}
		}
		for _, b := range status.Bookies {
			if b.Live {
				live++
			}
		}
		return up == brokers && live == bookies && len(status.Problems) == 0
	})
}

// Await is testkit.Eventually for a condition that is too costly to try without a pause.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	pace := time.NewTicker(100 * time.Millisecond)
	defer pace.Stop()
	testkit.Eventually(t, what, func() bool {
		<-pace.C
		return holds()
	})
}
