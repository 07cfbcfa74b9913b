package auth_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/crypto/bcrypt"

	"github.com/varve-io/varve/internal/auth"
	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/reload"
	"github.com/varve-io/varve/internal/testkit"
)

type fixture struct {
	auth.Authenticator
	t   *testing.T
	log *testkit.Log
}

func newWatcher(t *testing.T) (*reload.Watcher, *testkit.Log) {
	log := testkit.NewLog(t)
	watcher := reload.NewWatcher(time.Millisecond, log.Logger(), prometheus.NewRegistry())
	t.Cleanup(func() { testkit.Must(t, watcher.Close()) })
	return watcher, log
}

func start(t *testing.T, config auth.Config) fixture {
	t.Helper()
	watcher, log := newWatcher(t)
	a, err := auth.New(config, nil, watcher)
	testkit.Must(t, err)
	return fixture{a, t, log}
}

func startError(t *testing.T, config auth.Config) error {
	watcher, _ := newWatcher(t)
	_, err := auth.New(config, nil, watcher)
	return err
}

func (f fixture) wantRole(credentials auth.Credentials, role string) auth.Identity {
	f.t.Helper()
	identity, err := f.Authenticate(f.t.Context(), credentials)
	if err != nil || identity.Role != role {
		f.t.Fatalf("got %+v, %v; want the role %s", identity, err, role)
	}
	return identity
}

func (f fixture) wantRefusal(credentials auth.Credentials, reason string) {
	f.t.Helper()
	identity, err := f.Authenticate(f.t.Context(), credentials)
	testkit.WantError(f.t, err, reason)
	if identity != (auth.Identity{}) {
		f.t.Fatalf("a refusal comes with %+v", identity)
	}
	for part := range strings.FieldsFuncSeq(string(credentials.Data), func(r rune) bool { return r == '.' || r == ':' }) {
		if len(part) > 5 && strings.Contains(err.Error()+f.log.String(), part) {
			f.t.Fatalf("%q repeats the credentials", err)
		}
	}
}

func basic(text string) auth.Credentials {
	return auth.Credentials{Method: auth.Basic, Data: []byte(text)}
}

// These are from `openssl passwd -apr1`.
const apr1Users = "# users\nann:$apr1$r31.....$HqJZimcKQFAMYayBlzkrA/\r\n\nbob:$apr1$ab$.hbMJiRgAsYo.ZUc0pS2d/\n"

func TestPasswords(t *testing.T) {
	hash, err := bcrypt.GenerateFromPassword([]byte("letmein"), bcrypt.MinCost)
	testkit.Must(t, err)
	cay := "cay:" + strings.Replace(string(hash), "$2a$", "$2y$", 1) // As htpasswd writes it.
	path := testkit.WriteFile(t, []byte(apr1Users+cay))
	f := start(t, auth.Config{PasswordsFile: path, AnonymousRole: "guest"})
	f.wantRole(basic("ann:myPassword"), "ann")
	f.wantRole(basic("bob:a long password, of more than sixteen bytes: é"), "bob")
	if identity := f.wantRole(basic("cay:letmein"), "cay"); identity != (auth.Identity{Role: "cay", Method: auth.Basic}) {
		t.Fatalf("got %+v", identity)
	}
	for _, wrong := range []string{"ann:letmein", "ann:", "cay:myPassword", "eve:letmein", ":"} {
		f.wantRefusal(basic(wrong), "the user or the password is wrong")
	}
	f.wantRefusal(basic("myPassword"), "user:password")
	f.wantRefusal(basic("ann:"+strings.Repeat("x", 2000)), "at most 1024 bytes")
	f.wantRefusal(token("anything"), "does not take tokens")
	f.wantRefusal(auth.Credentials{Method: "athenz"}, "not one of")
	f.wantRole(auth.Credentials{Method: "none"}, "guest")

	testkit.Replace(t, path, []byte("ann:myPassword"))
	f.log.Await(t, "line 1")
	f.wantRole(basic("ann:myPassword"), "ann")
	testkit.Replace(t, path, []byte(cay))
	f.log.Await(t, "reloaded")
	f.wantRefusal(basic("ann:myPassword"), "wrong")
}

func TestBadPasswordFilesAreNotQuoted(t *testing.T) {
	for content, want := range map[string]string{
		"\nhunter2":                             "line 2: it is not of the form",
		"ann:hunter2":                           "neither bcrypt nor apr1",
		apr1Users + apr1Users:                   `"ann" is listed twice`,
		"ann:$2y$31$" + strings.Repeat("a", 53): "cost",
		":$apr1$ab$.hbMJiRgAsYo.ZUc0pS2d/":      "name",
	} {
		err := startError(t, auth.Config{PasswordsFile: testkit.WriteFile(t, []byte(content))})
		if testkit.WantError(t, err, "--auth-passwords", want); strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "$") {
			t.Fatalf("%q quotes the file", err)
		}
	}
}

func TestAKnownPasswordPassesWhileHashingIsFull(t *testing.T) {
	f := start(t, auth.Config{PasswordsFile: testkit.WriteFile(t, []byte(apr1Users))})
	f.wantRole(basic("ann:myPassword"), "ann")
	waiting := auth.HoldHashing(f.Authenticator)
	ctx, cancel := context.WithCancel(t.Context())
	var crowd sync.WaitGroup
	defer crowd.Wait()
	defer cancel()
	for range auth.MaxWaitingHashes {
		crowd.Go(func() {
			if _, err := f.Authenticate(ctx, basic("ann:guess")); !errors.Is(err, auth.ErrBusy) {
				t.Errorf("got %v", err)
			}
		})
	}
	testkit.Eventually(t, "the queue is full", func() bool { return waiting() == auth.MaxWaitingHashes })
	f.wantRefusal(basic("bob:guess"), "too many")
	f.wantRole(basic("ann:myPassword"), "ann")
}

func TestClientCertificates(t *testing.T) {
	members, clients, foreign := testkit.NewAuthority(t), testkit.NewAuthority(t), testkit.NewAuthority(t)
	own, ann := members.Member("broker", time.Hour), clients.Client("ann", time.Hour)
	watcher, log := newWatcher(t)
	files := certs.Files{Cert: own.CertFile, Key: own.KeyFile, MemberCA: members.CertFile, ClientCA: clients.CertFile}
	store, err := certs.Load(files, watcher, log.Logger(), prometheus.NewRegistry())
	testkit.Must(t, err)
	with := func(anonymous string) fixture {
		a, err := auth.New(auth.Config{AnonymousRole: anonymous}, store, watcher)
		testkit.Must(t, err)
		return fixture{a, t, log}
	}
	presenting := func(method string, cert testkit.Cert) auth.Credentials {
		pair, err := tls.X509KeyPair(cert.Cert, cert.Key)
		testkit.Must(t, err)
		return auth.Credentials{Method: method, TLS: &tls.ConnectionState{PeerCertificates: []*x509.Certificate{pair.Leaf}}}
	}

	open, closed := with("guest"), with("")
	for _, method := range []string{auth.None, auth.Certificate} {
		if identity := closed.wantRole(presenting(method, ann), "ann"); identity.Method != auth.Certificate || !identity.Expires.Equal(ann.Expires) {
			t.Fatalf("got %+v", identity)
		}
		open.wantRefusal(presenting(method, foreign.Client("ann", time.Hour)), "unknown authority")
		open.wantRefusal(presenting(method, clients.Client("ann", -time.Minute)), "expired")
	}
	open.wantRefusal(presenting(auth.Certificate, own), "a member's")
	open.wantRefusal(auth.Credentials{Method: auth.Certificate}, "no client certificate")
	open.wantRefusal(presenting(auth.Basic, ann), "does not take passwords")
	open.wantRole(presenting(auth.None, own), "guest")
	closed.wantRefusal(presenting(auth.None, own), "none were given")
	closed.wantRefusal(auth.Credentials{}, "none were given")

	testkit.Replace(t, clients.CertFile, foreign.Cert)
	log.Await(t, "reloaded")
	open.wantRefusal(presenting(auth.None, ann), "unknown authority")
	open.wantRole(presenting(auth.None, foreign.Client("bob", time.Hour)), "bob")
}
