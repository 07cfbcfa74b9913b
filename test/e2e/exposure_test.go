package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// unassigned is beyond loopback, and no machine has it. A server that accepts it then fails
// to bind it, so these tests never open a port to the network.
const unassigned = "192.0.2.1:0"

// tryToStart is for a server that is expected to exit.
func tryToStart(t *testing.T, role string, flags ...string) outcome {
	t.Helper()
	broker := []string{"--pulsar-addr", anyPort, "--http-addr", anyPort, "--grpc-addr", anyPort}
	return tryVarve(t, "", slices.Concat([]string{role}, map[string][]string{
		"standalone": append([]string{"--data-dir", t.TempDir()}, broker...),
		"broker":     append([]string{"--etcd", freeAddress(t)}, broker...),
		"bookie":     {"--data-dir", t.TempDir(), "--etcd", freeAddress(t), "--listen-addr", anyPort, "--http-addr", anyPort},
		"metastore":  {"--data-dir", t.TempDir(), "--listen-addr", anyPort, "--peer-addr", anyPort},
	}[role], flags)...)
}

func TestListeningBeyondLoopbackNeedsAuthenticationOrInsecure(t *testing.T) {
	inParallel(t)
	k := newKeys(t)
	const passed = "cannot listen on " + unassigned
	for role, addresses := range map[string][]string{
		"standalone": {"--pulsar-addr", "--http-addr", "--grpc-addr"}, "broker": {"--pulsar-addr", "--http-addr", "--grpc-addr"},
		"bookie": {"--listen-addr", "--http-addr"}, "metastore": {"--listen-addr", "--peer-addr"},
	} {
		remedy, secured := "--tls-cert", k.tlsFlags()
		if len(addresses) == 3 {
			remedy, secured = "--auth-token-secret", append(secured, k.authFlags()...)
		}
		for _, flag := range addresses {
			tryToStart(t, role, flag, unassigned).wantRefusal(t, flag+" "+unassigned, "beyond loopback", remedy, "--insecure")
		}
		tryToStart(t, role, addresses[0], unassigned, "--insecure").wantRefusal(t, passed)
		tryToStart(t, role, append(secured, addresses[0], unassigned)...).wantRefusal(t, passed)
	}

	tokens := []string{"--pulsar-addr", unassigned, "--auth-token-secret", k.secret, "--superusers", "admin"}
	wantParts(t, tryToStart(t, "broker", tokens...).stderr, "level=WARN", "without TLS", passed)
	tryToStart(t, "broker", append(tokens, "--auth-anonymous-role", "admin")...).wantRefusal(t, "out of --superusers", "--insecure")
	tryToStart(t, "broker", append(k.tlsFlags(), "--pulsar-addr", unassigned)...).wantRefusal(t, "turn on authentication")
}

func TestSecurityFlagsThatCannotWorkAreRefused(t *testing.T) {
	inParallel(t)
	k := newKeys(t)
	for want, flags := range map[string][]string{
		"--tls-cert needs --tls-key":                        {"--tls-cert", k.member.cert},
		"--tls-ca needs --tls-cert":                         {"--tls-ca", k.memberCA},
		"--allow-plaintext needs --tls-cert":                {"--allow-plaintext"},
		"--auth-client-ca needs --tls-cert":                 k.authFlags(),
		"--superusers needs authentication":                 {"--superusers", "a,b"},
		"--auth-anonymous-role needs authentication":        {"--auth-anonymous-role", "guest"},
		"--auth-token-role-claim needs --auth-token-secret": {"--auth-token-role-claim", "role"},
		"authentication needs --superusers":                 {"--auth-token-secret", k.secret},
		"role name is empty":                                {"--superusers", "a,"},
		"share the authority":                               append(k.tlsFlags(), "--auth-client-ca", k.memberCA, "--superusers", "a"),
		"--audit-log":                                       {"--audit-log", k.dir},
	} {
		tryToStart(t, "standalone", flags...).wantRefusal(t, want)
	}
	for _, role := range []string{"broker", "bookie", "metastore"} {
		tryToStart(t, role, k.member.flags()...).wantRefusal(t, "--tls-cert needs --tls-ca")
		tryToStart(t, role, append(k.member.flags(), "--tls-ca", k.clientCA)...).wantRefusal(t, "must be from --tls-ca")
	}
}

// browse sends what a browser would, to address. headers are names and values, alternating.
func browse(t *testing.T, method, address, path, host string, headers ...string) (status int, reason string) {
	t.Helper()
	request, err := http.NewRequestWithContext(testkit.Context(t), method, "http://"+address+path, nil)
	testkit.Must(t, err)
	request.Host = host
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	testkit.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	var reply struct{ Reason string }
	_ = json.NewDecoder(response.Body).Decode(&reply) // Only a refusal has one.
	return response.StatusCode, reply.Reason
}

func TestAWebPageCannotDriveALocalServer(t *testing.T) {
	s := startServer(t, "--allowed-hosts", "Dev.example,other.example")
	const topic = "/admin/v2/persistent/public/default/t"
	for _, headers := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Origin", "http://page.example"}} {
		status, reason := browse(t, "PUT", s.http, topic, s.http, headers...)
		wantSame(t, status, http.StatusForbidden)
		wantParts(t, reason, "another site")
	}
	for _, host := range []string{"page.example", "localhost.example:80", "127.0.0.1.example", "192.0.2.1"} {
		status, reason := browse(t, "GET", s.http, "/metrics", host)
		wantSame(t, status, http.StatusForbidden)
		wantParts(t, reason, strings.TrimSuffix(host, ":80"), "--allowed-hosts")
	}
	for _, host := range []string{"localhost", "app.localhost:8080", "127.0.0.2", "[::1]:8080", "dev.EXAMPLE.:1"} {
		status, _ := browse(t, "GET", s.http, "/healthz", host, "Sec-Fetch-Site", "cross-site")
		wantSame(t, status, http.StatusOK)
	}
	// It would be a conflict, had a refused write gone through.
	status, _ := browse(t, "PUT", s.http, topic, s.http, "Sec-Fetch-Site", "same-origin")
	wantSame(t, status, http.StatusNoContent)
}

func TestTheOtherRolesRefuseWebPagesToo(t *testing.T) {
	inParallel(t)
	c, bookieHTTP := &cluster{t: t, etcd: []string{freeAddress(t)}}, freeAddress(t)
	args := []string{"metastore", "--data-dir", t.TempDir(), "--listen-addr", c.etcd[0], "--peer-addr", freeAddress(t)}
	newProcess(t, func() []string { return args }).restart()
	c.newBookie("--http-addr", bookieHTTP).restart()
	for address, refusal := range map[string]int{bookieHTTP: http.StatusForbidden, c.etcd[0]: http.StatusMisdirectedRequest} {
		for host, want := range map[string]int{"localhost": http.StatusOK, "page.example": refusal} {
			status, _ := browse(t, "GET", address, "/readyz", host)
			wantSame(t, status, want)
		}
	}
	status, _ := browse(t, "POST", c.etcd[0], "/v3/kv/put", c.etcd[0])
	wantSame(t, status, http.StatusNotFound)
}

func TestSettingsThatRuleEachOtherOutAreMisuse(t *testing.T) {
	inParallel(t)
	k := newKeys(t)
	for _, line := range [][]string{
		{"standalone", "--tls-cert", k.member.cert},
		{"standalone", "--auth-token-secret", k.secret},
		{"standalone", "--pulsar-addr", unassigned},
		{"standalone", "--offload-allow", "file://" + t.TempDir()},
		{"standalone", "--backup-every", "1h"},
		append([]string{"standalone", "--auth-client-ca", k.memberCA, "--superusers", "a"}, k.tlsFlags()...),
		{"metastore", "--members", freeAddress(t)},
	} {
		if result := tryToStart(t, line[0], line[1:]...); result.exitCode != 2 {
			t.Errorf("%q ends with %d: %s", line, result.exitCode, result.stderr)
		}
	}
}
