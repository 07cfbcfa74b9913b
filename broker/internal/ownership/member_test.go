package ownership

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/metastore"
)

func TestOnlyACertainDeathRevokes(t *testing.T) {
	type outcome struct {
		report Report
		err    error
	}
	answered, silent, refused, another := outcome{report: Report{Broker: "peer"}}, outcome{err: context.DeadlineExceeded}, outcome{err: ErrRefused}, outcome{report: Report{Broker: "other"}}
	for name, test := range map[string]struct {
		exempt     bool
		heartbeats []outcome
		dead       bool
	}{
		"it answered and now refuses":       {false, []outcome{answered, silent, refused}, true},
		"another has started in its place":  {false, []outcome{answered, another}, true},
		"it is frozen, or starved of CPU":   {false, []outcome{answered, silent, silent}, false},
		"its advertised address is wrong":   {false, []outcome{refused, another, refused}, false},
		"something else answers there":      {false, []outcome{answered, {}}, false},
		"it was alive when it last refused": {true, []outcome{answered, refused}, false},
	} {
		p, dead := &peer{id: "peer", record: &metapb.Broker{WronglyRevoked: test.exempt}}, false
		for i, heartbeat := range test.heartbeats {
			dead = p.onHeartbeat(uint64(i+1), time.Unix(1, 0), heartbeat.report, heartbeat.err) || dead
		}
		if dead != test.dead {
			t.Errorf("%s: dead is %v", name, dead)
		}
	}
}

func TestSilentBrokerIsVouchedForOnlyByALeaseThatLasts(t *testing.T) {
	const ttl = 5 * time.Second
	p, start := &peer{id: "peer", record: &metapb.Broker{}}, time.Unix(1000, 0)
	p.onHeartbeat(1, start, Report{}, context.DeadlineExceeded)
	p.onHeartbeat(2, start.Add(ttl), Report{}, context.DeadlineExceeded)
	if p.isVouchedFor(start.Add(ttl), ttl) || !p.isVouchedFor(start.Add(2*ttl), ttl) || p.canTake() {
		t.Fatal("a silent broker must be passed over for two lease times, and never be given more")
	}
}

// node is a Member on a real etcd, whose heartbeats a test can hold.
type node struct {
	Clustered
	frozen, killed atomic.Bool
	closing        chan func()
}

func (*node) Has(names.Topic) bool                   { return false }
func (*node) TakeWork() map[names.Topic]int64        { return nil }
func (n *node) Close(_ Range, _ string, done func()) { n.closing <- done }
func (*node) Abandon(Range)                          {}
func (*node) Verify()                                {}

func startNodes(t *testing.T) (a, b *node) {
	t.Parallel()
	kv := testkit.StartEtcd(t).NewKV()
	nodes := map[string]*node{"a": {closing: make(chan func(), firstBundles)}, "b": {closing: make(chan func(), firstBundles)}}
	joined := make(chan struct{})
	heartbeat := func(address string, done func(Report, error)) {
		go func() {
			<-joined
			switch n := nodes[address]; {
			case n.killed.Load():
				done(Report{}, ErrRefused)
			case n.frozen.Load():
				done(Report{}, context.DeadlineExceeded)
			default:
				n.Member.loop.Post(func() { done(n.Member.Report(), nil) })
			}
		}()
	}
	for address, n := range nodes {
		n.Member = Join(MemberConfig{
			Loop: loop.NewSerial(t.Context()), KV: kv, Topics: n, Heartbeat: heartbeat, Pulsar: address, HTTP: address,
			LeaseTTL: time.Hour, BalanceEvery: time.Hour, Random: rand.Uint64, Logger: testkit.NewLog(t).Logger(),
		})
	}
	close(joined)
	for _, n := range nodes {
		testkit.Eventually(t, "both brokers are up", func() bool {
			status, _ := n.Status(t.Context())
			return len(status.Brokers) == 2 && status.Brokers[0].State == Up && status.Brokers[1].State == Up
		})
	}
	return nodes["a"], nodes["b"]
}

var orders = names.Topic{Tenant: "t", Namespace: "ns", Local: "orders"}

func (n *node) grant(t *testing.T) error {
	return n.Grant(testkit.Context(t), orders, func([]metastore.Condition) {})
}

// held starts a call, and returns once it is being held.
func held[T any](t *testing.T, n *node, call func() T) <-chan T {
	count := func() int {
		count, _ := loop.Await(t.Context(), n.Member.loop, func(done func(int, error)) { done(len(n.Member.requests), nil) })
		return count
	}
	before, result := count(), make(chan T, 1)
	go func() { result <- call() }()
	testkit.Eventually(t, "the call is held", func() bool { return count() > before || len(result) > 0 })
	return result
}

func (n *node) heldLookup(t *testing.T) <-chan string {
	return held(t, n, func() string {
		owner, _ := n.Owner(testkit.Context(t), orders)
		return owner.Pulsar
	})
}

func awaitOwner(t *testing.T, n *node, want string) {
	testkit.Eventually(t, "the owner is known", func() bool {
		status, _ := n.Status(t.Context())
		return len(status.Bundles) == 1 && status.Bundles[0].Owner == want
	})
}

func TestRequestsAreHeldWhileTheOwnerIsSilent(t *testing.T) {
	a, b := startNodes(t)
	testkit.Must(t, a.grant(t))
	awaitOwner(t, b, "a")
	if err := b.grant(t); !errors.Is(err, ErrNotOwner) {
		t.Fatalf("a request to the other broker gives %v", err)
	}

	// No heartbeat is due for minutes, so only one that the lookup itself sends can notice.
	a.frozen.Store(true)
	lookup, grant := b.heldLookup(t), held(t, b, func() error { return b.grant(t) })
	a.killed.Store(true)
	if owner := testkit.Receive(t, "the lookup", lookup); owner != "b" {
		t.Fatalf("the lookup names %q", owner)
	}
	testkit.Must(t, testkit.Receive(t, "the grant", grant))
}

func TestLookupsAreHeldUntilAHandoverIsDone(t *testing.T) {
	a, b := startNodes(t)
	testkit.Must(t, a.grant(t))
	awaitOwner(t, b, "a")
	a.Member.loop.Post(func() {
		a.Member.config.LeaseTTL = time.Minute // It sets how long those on their way are let in.
		a.Member.Drain(func() {})
	})
	atOwner, atOther := a.heldLookup(t), b.heldLookup(t)
	closed := testkit.Receive(t, "the topics to be closed", a.closing)
	grant := held(t, a, func() error { return a.grant(t) })
	closed()
	if got := testkit.Receive(t, "a lookup", atOwner) + testkit.Receive(t, "a lookup", atOther); got != "bb" {
		t.Fatalf("the lookups name %q", got)
	}
	if err := testkit.Receive(t, "the grant", grant); !errors.Is(err, ErrNotOwner) {
		t.Fatalf("a request to the old owner gives %v", err)
	}
}

func TestBundlesAskedForAtOnceAreSpread(t *testing.T) {
	a, _ := startNodes(t)
	owners := make(chan string)
	for i := range 200 {
		go func() {
			owner, _ := a.Owner(testkit.Context(t), names.Topic{Tenant: "t", Namespace: "ns", Local: fmt.Sprint(i)})
			owners <- owner.Pulsar
		}()
	}
	for range 200 {
		<-owners
	}
	if status, _ := a.Status(t.Context()); len(status.Bundles) != firstBundles || status.Brokers[0].Bundles < 6 || status.Brokers[1].Bundles < 6 {
		t.Fatalf("the brokers are %+v", status.Brokers)
	}
}
