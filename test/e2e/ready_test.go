package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func TestReadyFollowsEachRole(t *testing.T) {
	c := &cluster{t: t, etcd: []string{freeAddress(t), freeAddress(t)}}
	peers := []string{freeAddress(t), freeAddress(t)}
	for i, peer := range peers {
		args := []string{"metastore", "--data-dir", t.TempDir(), "--listen-addr", c.etcd[i], "--peer-addr", peer, "--members", strings.Join(peers, ",")}
		c.members = append(c.members, newProcess(t, func() []string { return args }))
	}
	bookieHTTP := freeAddress(t)
	bookieArgs := []string{"bookie", "--etcd", strings.Join(c.etcd, ","), "--data-dir", t.TempDir(), "--listen-addr", anyPort, "--http-addr", bookieHTTP}
	bookie, broker := newProcess(t, func() []string { return bookieArgs }), c.newBroker()
	askReady(t, broker.http).wantRefusal(t, "cannot reach", broker.http, "connection refused")

	// One member of two is no majority.
	for _, p := range []*process{c.members[0], bookie, broker.process} {
		p.launch()
	}
	bookie.log.Await(t, "once etcd answers")
	broker.log.Await(t, "once etcd answers")
	askReady(t, bookieHTTP).wantRefusal(t, bookieHTTP, "is not ready", "503")
	askReady(t, broker.http).wantRefusal(t, broker.http, "is not ready", "503")
	testkit.Eventually(t, "the member has its port, and is not ready", func() bool {
		return strings.Contains(askReady(t, c.etcd[0], "--timeout", "200ms").stderr, "is not ready")
	})

	c.members[1].launch()
	for address, p := range map[string]*process{c.etcd[0]: c.members[0], bookieHTTP: bookie, broker.http: broker.process} {
		p.awaitBanner(readyPattern)
		if got := askReady(t, address, "--timeout", testkit.Patience.String()); got != (outcome{}) {
			t.Fatalf("%s is ready, and the check gives %+v", p.args()[0], got)
		}
	}

	c.members[1].kill()
	askReady(t, c.etcd[0], "--timeout", "500ms").wantRefusal(t, c.etcd[0], "is not ready")
}

func TestReadyIsNotFooledByARedirect(t *testing.T) {
	inParallel(t)
	mux := http.NewServeMux()
	mux.Handle("/readyz", http.RedirectHandler("/login", http.StatusFound))
	mux.HandleFunc("/login", func(http.ResponseWriter, *http.Request) {})
	stranger := httptest.NewServer(mux)
	defer stranger.Close()
	askReady(t, stranger.URL).wantRefusal(t, "is not ready", "302")
}
