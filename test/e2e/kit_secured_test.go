package e2e

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// keys are what `varve cert` and `varve token` make for a cluster on loopback.
type keys struct {
	t                          *testing.T
	dir                        string
	memberCA, clientCA, secret string
	member                     keyPair
}

type keyPair struct{ cert, key string }

func (p keyPair) flags() []string { return []string{"--tls-cert", p.cert, "--tls-key", p.key} }

func newKeys(t *testing.T) *keys {
	dir := t.TempDir()
	k := &keys{
		t: t, dir: dir, secret: filepath.Join(dir, "secret"),
		memberCA: filepath.Join(dir, "members-ca.crt"), clientCA: filepath.Join(dir, "clients-ca.crt"),
	}
	varve(t, "", "cert", "ca", dir)
	varve(t, "", "token", "secret", k.secret)
	k.member = k.issue("member", "127.0.0.1")
	return k
}

// issue takes the arguments of `varve cert`.
func (k *keys) issue(args ...string) keyPair {
	stem := filepath.Join(k.t.TempDir(), "issued")
	varve(k.t, "", slices.Concat([]string{"cert"}, args, []string{"--ca-dir", k.dir, "--out", stem})...)
	return keyPair{stem + ".crt", stem + ".key"}
}

func (k *keys) token(role string, flags ...string) string {
	return strings.TrimSpace(varve(k.t, "", append([]string{"token", "create", role, "--secret", k.secret}, flags...)...))
}

// tlsFlags suit a server of any role.
func (k *keys) tlsFlags() []string { return append(k.member.flags(), "--tls-ca", k.memberCA) }

// authFlags take tokens and client certificates, with admin as the superuser.
func (k *keys) authFlags() []string {
	return []string{"--auth-token-secret", k.secret, "--auth-client-ca", k.clientCA, "--superusers", "admin"}
}

// securedServer is a standalone server or a broker with TLS and authentication. Its helpers act as the superuser.
type securedServer struct {
	*server
	keys       *keys
	adminToken string
}

var securedBanner = regexp.MustCompile(`Pulsar +pulsar\+ssl://(\S+).*\s+HTTP +https://(\S+).*\s+gRPC +(\S+)\n[^$]*Try it:\s+(.*)\n`)

func startSecured(t *testing.T, flags ...string) *securedServer {
	inParallel(t)
	return startAnotherSecured(t, flags...)
}

func startAnotherSecured(t *testing.T, flags ...string) *securedServer {
	k := newKeys(t)
	s := &securedServer{&server{dir: t.TempDir()}, k, k.token("admin")}
	s.process = newProcess(t, func() []string {
		return slices.Concat([]string{"standalone", "--data-dir", s.dir, "--pulsar-addr", anyPort, "--http-addr", anyPort, "--grpc-addr", anyPort},
			k.tlsFlags(), k.authFlags(), flags)
	})
	s.launch()
	banner := s.awaitBanner(securedBanner)
	s.pulsar, s.http, s.grpc, s.suggestion = banner[1], banner[2], banner[3], banner[4]
	return s
}

func (s *securedServer) url() string { return "pulsar+ssl://" + s.pulsar }

func (s *securedServer) clientWith(token string) pulsartest.Client {
	return pulsartest.Connect(s.t, pulsar.ClientOptions{
		URL: s.url(), TLSTrustCertsFilePath: s.keys.memberCA, TLSValidateHostname: true, Authentication: pulsar.NewAuthenticationToken(token),
	})
}

// tryCLIWith gives bare addresses, which the authority turns into TLS ones. token may be empty.
func (s *securedServer) tryCLIWith(token, stdin string, args ...string) outcome {
	s.t.Helper()
	cmd := commandWithin(testkit.Context(s.t), args...)
	cmd.Env = append(cmd.Env, "VARVE_URL="+s.pulsar, "VARVE_ADMIN_URL="+s.http, "VARVE_TLS_CA="+s.keys.memberCA, "VARVE_TOKEN="+token)
	return run(s.t, cmd, stdin)
}

// requestWith uses a new connection. token may be empty.
func (s *securedServer) requestWith(token, method, path, body string) (status int, reply string) {
	s.t.Helper()
	config, err := certs.LoadClient(s.keys.memberCA, "", "")
	testkit.Must(s.t, err)
	request, err := http.NewRequestWithContext(testkit.Context(s.t), method, "https://"+s.http+path, strings.NewReader(body))
	testkit.Must(s.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	testkit.Must(s.t, err)
	text, err := io.ReadAll(response.Body)
	testkit.Must(s.t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, strings.TrimSpace(string(text))
}

// newSecuredMember is a member of etcd with mutual TLS; a stock one, if -etcd names it.
func newSecuredMember(k *keys, listen, peer string, peers []string) *process {
	member := newMember(k.t, listen, peer, peers)
	args := append(member.args(), k.tlsFlags()...)
	if *stockEtcd != "" {
		args = nil
		for _, arg := range member.args() {
			args = append(args, strings.ReplaceAll(arg, "http://", "https://"))
		}
		for _, flag := range []string{"--", "--peer-"} {
			args = append(args, flag+"cert-file", k.member.cert, flag+"key-file", k.member.key, flag+"trusted-ca-file", k.memberCA, flag+"client-cert-auth")
		}
	}
	member.args = func() []string { return args }
	return member
}

// startSecuredStorage starts etcd and one bookie, with mutual TLS. Its brokers need --quorum 1/1/1.
func startSecuredStorage(k *keys, members int) *cluster {
	c := &cluster{t: k.t}
	var peers []string
	for range members {
		c.etcd, peers = append(c.etcd, freeAddress(k.t)), append(peers, freeAddress(k.t))
	}
	for i := range members {
		c.members = append(c.members, newSecuredMember(k, c.etcd[i], peers[i], peers))
		c.members[i].launch()
	}
	c.bookies = append(c.bookies, c.newBookie(k.tlsFlags()...))
	c.bookies[0].restart()
	return c
}

func (k *keys) tokenFile(role string, flags ...string) string {
	path := filepath.Join(k.t.TempDir(), "token")
	testkit.Must(k.t, os.WriteFile(path, []byte(k.token(role, flags...)), 0o600))
	return path
}

func (k *keys) trust(own keyPair) *tls.Config {
	config, err := certs.LoadClient(k.memberCA, own.cert, own.key)
	testkit.Must(k.t, err)
	return config
}

func (s *securedServer) as(token string, exchanges ...exchange) {
	s.t.Helper()
	for _, e := range exchanges {
		if status, reply := s.requestWith(token, e.method, e.path, e.body); status != e.status || !strings.Contains(reply, e.reply) {
			s.t.Fatalf("%s %s %s gives %d %s; want %d %s", e.method, e.path, e.body, status, reply, e.status, e.reply)
		}
	}
}

func (s *securedServer) connectedWith(token string) *raw {
	r := s.dial()
	r.send(connectCommand(token))
	r.expect(pulsarpb.Kind_KIND_CONNECTED)
	return r
}

const (
	acmeNamespace = "/admin/v2/namespaces/acme/ns"
	// Nobody outside acme may come to see this name.
	acmeTopic      = "acme/ns/takeover-plans"
	acmeTopicRoute = "/admin/v2/persistent/" + acmeTopic
)

// startTenants has acme, run by boss, in which reader may consume; and other, run by rival.
func startTenants(t *testing.T, flags ...string) *securedServer {
	s := startSecured(t, append(flags, "--allow-plaintext")...)
	s.as(s.adminToken,
		done("PUT", "/admin/v2/tenants/acme", `{"adminRoles":["boss"]}`), done("PUT", "/admin/v2/tenants/other", `{"adminRoles":["rival"]}`),
		done("PUT", acmeNamespace, `{"auth_policies":{"namespace_auth":{"reader":["consume"]}}}`), done("PUT", "/admin/v2/namespaces/other/ns", ""),
		done("PUT", acmeTopicRoute+"/subscription/s", ""))
	return s
}
