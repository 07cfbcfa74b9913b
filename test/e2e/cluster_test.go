package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestClusterSpreadsTopicsAndAnyBrokerFindsThem(t *testing.T) {
	c := startCluster(t, 1)
	overHTTP := pulsartest.Connect(t, pulsar.ClientOptions{URL: "http://" + c.brokers[1].http})
	owned := map[string]int{}
	for _, topic := range testkit.Numbered(0, 24) {
		pulsartest.Publish(t, overHTTP.Producer(unbatched(topic)), topic)
		first, second := c.brokers[0].lookup(topic), c.brokers[1].lookup(topic)
		if owned[first]++; first != second {
			t.Fatalf("topic %s is on %s and on %s", topic, first, second)
		}
	}
	client := c.brokers[0].client()
	for _, topic := range testkit.Numbered(0, 24) {
		pulsartest.WantPayloads(t, client.ReadAll(topic), topic)
	}
	for _, b := range c.brokers {
		if loaded := b.metric("varve_topics"); loaded == 0 || int(loaded) != owned[b.url()] {
			t.Fatalf("a broker has %v topics loaded, and owns %d", loaded, owned[b.url()])
		}
	}

	status := c.brokers[0].cli("", "cluster", "status")
	for _, want := range []string{c.brokers[1].pulsar, c.bookies[2].address, "rack2", "Brokers up: 2. Bookies up: 3 of 3."} {
		if !strings.Contains(status, want) {
			t.Fatalf("the status lacks %q:\n%s", want, status)
		}
	}
}

func TestClusterRelaysToItsOwnBrokersOnly(t *testing.T) {
	c := startCluster(t, 1, "--relay")
	owner, other := c.owner("t")
	l := startLoad(t, other.client())
	l.awaitProgress()
	if relays := other.metric("varve_pulsar_relays"); relays == 0 || owner.metric("varve_producers") != 1 {
		t.Fatalf("%v connections are relayed", relays)
	}
	owner.kill()
	l.awaitProgress()
	l.finish(other.client())

	stranger, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testkit.Must(t, err)
	defer func() { _ = stranger.Close() }()
	r := other.dial()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CONNECT.Enum(), Connect: &pulsarpb.Connect{
		ClientVersion: new("raw"), ProtocolVersion: new(int32(20)), ProxyTo: new(stranger.Addr().String()),
	}})
	if reason := r.expect(pulsarpb.Kind_KIND_FAILURE).Failure.GetReason(); !strings.Contains(reason, "not a broker of this cluster") {
		t.Fatalf("the refusal is %q", reason)
	}
	r.expectClosed()
}

// The lease is longer than the test's patience, so only a peer's revocation can move the topic.
func TestClusterOwnerKilled(t *testing.T) {
	c := startCluster(t, 1, "--lease", "2m", "--ledger-max-entries", "100")
	l := startLoad(t, c.client())
	for range scaled(2, 10) {
		l.awaitProgress()
		owner, other := c.owner("t")
		testkit.Eventually(t, "the owner has answered a heartbeat", func() bool { return other.metric("varve_broker_peers") == 1 })
		owner.kill()
		l.awaitProgress()
		owner.restart()
	}
	l.finish(c.client())
}

func TestClusterOwnerFrozenPastItsLease(t *testing.T) {
	c := startCluster(t, 1)
	l := startLoad(t, c.client())
	l.awaitProgress()
	owner, other := c.owner("t")
	owner.freeze()
	if named := other.lookup("t"); named != other.url() {
		t.Fatalf("a lookup names %s, which is frozen", named)
	}
	other.client().Reader("t", pulsar.LatestMessageID()).Close()

	owner.signal(syscall.SIGCONT)
	l.awaitProgress()
	owner.awaitStatus("Brokers up: 2.")
	l.finish(c.client())
	if revoked := other.metric("varve_broker_revocations_total"); revoked != 0 {
		t.Errorf("silence alone led to %v revocations", revoked)
	}
}

func TestClusterRollingRestartFailsNoSend(t *testing.T) {
	c := startCluster(t, 1, "--lease", "2m")
	l := startLoad(t, c.client())
	owner, other := c.owner("t")
	for _, p := range []*process{owner.process, other.process, c.bookies[0].process, c.bookies[1].process, c.bookies[2].process} {
		l.awaitProgress()
		p.stop()
		l.awaitProgress()
		p.restart()
	}
	l.finish(c.client())
}

func TestClusterSurvivesLosingABookieAndWaitsOnLosingTwo(t *testing.T) {
	c := startCluster(t, 1, "--ledger-max-entries", "50")
	l := startLoad(t, c.client())
	owner, _ := c.owner("t")
	l.awaitProgress()
	c.bookies[0].freeze()
	l.awaitProgress()
	c.bookies[0].signal(syscall.SIGCONT)
	c.bookies[0].stop()
	owner.awaitStatus("Bookies up: 2 of 3.")
	l.awaitProgress()

	c.bookies[1].kill()
	owner.log.Await(t, "writes are waiting")
	// One comes back at the other's address, so each must be found afresh.
	c.bookies[0].address, c.bookies[1].address = c.bookies[1].address, c.bookies[0].address
	c.bookies[0].restart()
	l.awaitProgress()
	c.bookies[1].restart()
	l.finish(c.client())
}

func TestClusterWipedBookieDeniesNothing(t *testing.T) {
	c := startCluster(t, 1)
	c.bookies[2].kill()
	owner, other := c.owner("t")
	owner.cli(lines(0, 100), "produce", "t")

	// Of the bookies that are up, one never had the entries, and one has lost them.
	owner.kill()
	c.bookies[0].kill()
	c.bookies[1].kill()
	testkit.Must(t, os.RemoveAll(c.bookies[1].dir))
	c.bookies[1].restart()
	c.bookies[2].restart()
	testkit.Eventually(t, "the topic has moved", func() bool { return other.lookup("t") == other.url() })
	other.tryCLI("", "consume", "t", "--from", "earliest", "-e").wantRefusal(t, "cannot recover ledger")

	c.bookies[0].restart()
	testkit.Eventually(t, "the topic loads", func() bool { return other.tryCLI("", "produce", "t").exitCode == 0 })
	wantText(t, other.cli("", "consume", "t", "--from", "earliest", "-e"), lines(0, 100))
}

func TestClusterScrubsWhileAWipedBookiesLeaseLasts(t *testing.T) {
	c := startCluster(t, 1)
	c.bookies[1].kill()
	testkit.Must(t, os.RemoveAll(c.bookies[1].dir))
	c.bookies[1].restart()
	testkit.Eventually(t, "the new bookie is listed", func() bool {
		_, status := c.brokers[0].request("GET", "/varve/repair", "")
		return strings.Count(status, `"answers":true`) == len(c.bookies)
	})
	c.brokers[0].succeed("bookie", "scrub")
}

func TestClusterGoesOnWithoutEtcd(t *testing.T) {
	// Several ledgers' worth is written during the outage.
	c := startCluster(t, 3, "--ledger-max-entries", fmt.Sprint(scaled(500, 3000)))
	l := startLoad(t, c.client())
	owner, _ := c.owner("t")
	l.awaitProgress()
	c.members[0].kill()
	c.brokers[0].cli("x\n", "produce", "with-two-members")

	c.members[1].kill()
	c.members[2].kill()
	for end := time.Now().Add(time.Duration(scaled(8, 60)) * time.Second); time.Now().Before(end); {
		l.awaitProgress()
	}
	owner.awaitStatus("cannot reach a majority of etcd")
	owner.awaitStatus("has not renewed its lease")
	l.awaitProgress()

	for _, member := range c.members {
		member.launch()
	}
	owner.awaitStatus("Healthy.")
	testkit.Eventually(t, "a new topic can be used", func() bool { return c.brokers[1].tryCLI("x\n", "produce", "afterwards").exitCode == 0 })
	l.awaitProgress()
	l.finish(c.client())
}

func TestClusterKeepsItsLeasesWhileAMemberOfEtcdIsFrozen(t *testing.T) {
	c := startCluster(t, 3)
	l := startLoad(t, c.client())
	l.awaitProgress()
	c.members[0].freeze()
	time.Sleep(time.Duration(scaled(8, 30)) * time.Second)
	l.awaitProgress()
	// It is not woken: a leader that wakes may expire leases before it learns that it is deposed.
	c.members[0].kill()
	l.finish(c.client())
	if strings.Contains(c.brokers[0].log.String()+c.brokers[1].log.String(), "taken for dead") {
		t.Error("a healthy broker lost its lease")
	}
}

func TestClusterRolesStopWhileWaitingAndRefuseBadFlags(t *testing.T) {
	inParallel(t)
	c := &cluster{t: t, etcd: []string{freeAddress(t)}}
	broker, peer := c.newBroker(), freeAddress(t)
	broker.launch()
	broker.log.Await(t, "once etcd answers")
	if status, _ := broker.request("GET", "/readyz", ""); status != http.StatusServiceUnavailable {
		t.Errorf("with no etcd, /readyz gives %d", status)
	}
	broker.stop()

	flags := []string{"metastore", "--data-dir", t.TempDir(), "--listen-addr", c.etcd[0], "--peer-addr", peer, "--members"}
	others := freeAddress(t) + "," + freeAddress(t)
	member := newProcess(t, func() []string { return append(flags, peer+","+others) })
	member.launch()
	member.log.Await(t, "waiting for a majority")
	member.stop()

	run(t, command(t, append(flags, others)...), "").wantRefusal(t, "must include this member")
	run(t, command(t, "bookie"), "").wantRefusal(t, "data-dir")
	run(t, command(t, "broker", "--quorum", "3/2/3"), "").wantRefusal(t, "E >= W >= A")
}
