package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/testkit"
)

func TestConfigAndProfilesTakeASuperuser(t *testing.T) {
	const audience = "https://ann:hunter2@id.example/?key=hunter3"
	s := startSecured(t, "--pprof", "--memory-budget", "64MiB", "--auth-token-audience", audience)
	wantParts(t, s.stdout.String(), "https://"+s.http+"/console/\n")
	admin, app := s.keys.token("admin", "--audience", audience), s.keys.token("app", "--audience", audience)
	for _, path := range []string{"/debug/config", "/debug/pprof/", "/debug/pprof/heap", "/debug/pprof/profile?seconds=1", "/debug/pprof/trace"} {
		for token, want := range map[string]int{"": http.StatusUnauthorized, app: http.StatusForbidden} {
			if status, reply := s.requestWith(token, "GET", path, ""); status != want {
				t.Errorf("%s gives %d; want %d: %.200s", path, status, want, reply)
			}
		}
	}
	if status, reply := s.requestWith(admin, "GET", "/debug/pprof/goroutine?debug=1", ""); status != http.StatusOK || !strings.Contains(reply, "goroutine profile") {
		t.Errorf("a profile gives %d: %.200s", status, reply)
	}

	_, reply := s.requestWith(admin, "GET", "/debug/config", "")
	var flags map[string]string
	testkit.Must(t, json.Unmarshal([]byte(reply), &flags))
	for name, want := range map[string]string{"memory-budget": "64MiB", "log-format": "text", "http-addr": s.http, "retention": "10GiB", "auth-token-secret": "REDACTED", "help": ""} {
		if flags[name] != want {
			t.Errorf("%s is shown as %q; want %q", name, flags[name], want)
		}
	}
	if strings.Contains(reply, "hunter") {
		t.Errorf("a secret is shown:\n%s", reply)
	}
}

func TestABookieWithTLSShowsItsConfigOnlyToMembers(t *testing.T) {
	inParallel(t)
	k := newKeys(t)
	address := regexp.MustCompile(`HTTP on (\S+)\.`).FindStringSubmatch(startSecuredStorage(k, 1).bookies[0].stdout.String())[1]
	for _, c := range []struct {
		own  keyPair
		path string
		want int
	}{
		{keyPair{}, "/debug/config", 403}, {k.issue("client", "admin"), "/debug/config", 403}, {k.member, "/debug/config", 200},
		{k.member, "/debug/pprof/", 404}, {keyPair{}, "/metrics", 200},
	} {
		config, err := certs.LoadClient(k.memberCA, c.own.cert, c.own.key)
		testkit.Must(t, err)
		request, err := http.NewRequestWithContext(testkit.Context(t), http.MethodGet, "https://"+address+c.path, nil)
		testkit.Must(t, err)
		response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
		testkit.Must(t, err)
		if testkit.Must(t, response.Body.Close()); response.StatusCode != c.want {
			t.Errorf("with the certificate %q, %s gives %d; want %d", c.own.cert, c.path, response.StatusCode, c.want)
		}
	}
}
