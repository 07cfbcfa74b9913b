package e2e

import (
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit"
)

func TestTokenAndCertCommands(t *testing.T) {
	inParallel(t)
	k := newKeys(t)
	token := k.token("ann", "--expires", "7d", "--issuer", "us", "--audience", "varve", "--role-claim", "role")
	wantParts(t, varve(t, token+"\n", "token", "show"), `"role":"ann"`, `"iss":"us"`, "Expires|2", "Not verified")
	wantParts(t, varve(t, token, "token", "show", "--secret", k.secret, "--role-claim", "role", "--audience", "varve"), "Valid, for the role ann.")
	signed := varve(t, "", "token", "create", "bob", "--private-key", k.member.key)
	wantParts(t, varve(t, signed, "token", "show", "--public-key", k.member.cert), "ES256", "never", "role bob")
	tryVarve(t, signed, "token", "show", "--secret", k.secret).wantRefusal(t, "not signed by a trusted key")
	tryVarve(t, "junk", "token", "show").wantRefusal(t, "not a well-formed JWT")
	tryVarve(t, "", "token", "create", "ann").wantRefusal(t, "secret", "private-key")
	tryVarve(t, "", "token", "secret", k.secret).wantRefusal(t, "never overwritten")

	wantParts(t, varve(t, "", "cert", "client", "ann", "--ca-dir", k.dir), filepath.Join(k.dir, "ann.crt"))
	for _, name := range []string{"secret", "ann.key", "members-ca.key", "clients-ca.key"} {
		wantPrivate(t, filepath.Join(k.dir, name))
	}
	tryVarve(t, "", "cert", "client", "ann", "--ca-dir", k.dir).wantRefusal(t, "never overwritten")
	tryVarve(t, "", "cert", "ca", k.dir).wantRefusal(t, "never overwritten")
	tryVarve(t, "", "cert", "client", "../ann", "--ca-dir", k.dir).wantRefusal(t, "--out")
	tryVarve(t, "", "cert", "member", "a:6650", "--ca-dir", k.dir).wantRefusal(t, "no port")
	tryVarve(t, "", "cert", "member", "a", "--ca-dir", t.TempDir()).wantRefusal(t, "members-ca.crt", "varve cert ca")
}

func TestATokenFollowsARedirectButNeverOutOfTLS(t *testing.T) {
	inParallel(t)
	var reached atomic.Int32
	owner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reached.Add(1); r.Header.Get("Authorization") != "Bearer good" {
			http.Error(w, `{"reason":"not that one"}`, http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, "{}")
	}))
	defer owner.Close()
	redirect := http.RedirectHandler(strings.Replace(owner.URL, "127.0.0.1", "localhost", 1), http.StatusTemporaryRedirect)
	plain, secured := httptest.NewServer(redirect), httptest.NewTLSServer(redirect)
	defer plain.Close()
	defer secured.Close()
	status := func(flags ...string) outcome {
		return tryVarve(t, "", append([]string{"cluster", "status", "--admin-url", plain.URL}, flags...)...)
	}

	ca := testkit.WriteFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secured.Certificate().Raw}))
	status("--token", "good", "--admin-url", secured.URL, "--tls-ca", ca).wantRefusal(t, "redirects to http://", "no TLS")
	wantSame(t, reached.Load(), 0)
	file := testkit.WriteFile(t, []byte("good\n"))
	wantParts(t, status("--token-file", file).stdout, "Healthy")
	status("--token", "bad").wantRefusal(t, "refused the credentials: not that one")
	status().wantRefusal(t, "wants credentials", "--token")
	status("--token", "good", "--token-file", file).wantRefusal(t, "not both")
	status("--token", "a\nb").wantRefusal(t, "does not hold a token")
	status("--tls-cert", ca).wantRefusal(t, "--tls-key")
}

// refuseConnects accepts the first few CONNECTs and refuses the rest, as when a token has expired.
func refuseConnects(t *testing.T, accepted int) (address string, connects *testkit.Log) {
	listener, err := net.Listen("tcp", anyPort)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	connects = &testkit.Log{}
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			reader := pulsarwire.NewReader(socket)
			if sizes, err := reader.Next(pulsarwire.MaxFrameBytes); err == nil {
				frame, _ := reader.Peek(sizes.Command)
				_, _ = connects.Write(frame)
			}
			reply := &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_FAILURE.Enum(), Failure: &pulsarpb.Failure{
				Request: new(uint64), Code: new(pulsarpb.Code(3)), Reason: new("the token expired"),
			}}
			if accepted--; accepted >= 0 {
				reply = &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECTED.Enum(), Connected: &pulsarpb.Connected{ServerVersion: new("test")}}
			}
			_, _ = socket.Write(pulsarwire.AppendCommand(nil, reply, 0))
			_ = socket.Close()
		}
	}()
	return listener.Addr().String(), connects
}

func TestARefusedConnectIsReported(t *testing.T) {
	inParallel(t)
	for accepted := range 2 {
		for _, verb := range []string{"produce", "consume"} {
			address, connects := refuseConnects(t, accepted)
			tryVarve(t, "", verb, "t", "--url", address, "--token", "a.b.c").wantRefusal(t, "refused the credentials: the token expired")
			sent := connects.String()
			wantSame(t, strings.Count(sent, "\x1a\x05a.b.c") > accepted && strings.Count(sent, "\x2a\x05token") > accepted, true)
		}
	}
}
