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
	"github.com/varve-io/varve/internal/testkit/storetest"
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
		"it answered and now refuses":        {false, []outcome{answered, silent, refused}, true},
		"another has started in its place":   {false, []outcome{answered, another}, true},
		"it is frozen, or starved of CPU":    {false, []outcome{answered, silent, silent}, false},
		"its advertised address is wrong":    {false, []outcome{refused, another, refused}, false},
		"it shares its address with another": {false, []outcome{answered, {report: Report{Broker: "neighbour"}}}, false},
		"something else answers there":       {false, []outcome{answered, {}}, false},
		"it was alive when it last refused":  {true, []outcome{answered, refused}, false},
	} {
		p, dead := &peer{id: "peer", record: &metapb.Broker{WronglyRevoked: test.exempt}}, false
		for i, heartbeat := range test.heartbeats {
			dead = p.onHeartbeat(uint64(i+1), time.Unix(1, 0), heartbeat.report, heartbeat.err, heartbeat.report.Broker != "neighbour") || dead
		}
		if dead != test.dead {
			t.Errorf("%s: dead is %v", name, dead)
		}
	}
}

func TestSilentBrokerIsVouchedForOnlyByALeaseThatLasts(t *testing.T) {
	const ttl = 5 * time.Second
	p, start := &peer{id: "peer", record: &metapb.Broker{}}, time.Unix(1000, 0)
	p.onHeartbeat(1, start, Report{}, context.DeadlineExceeded, false)
	p.onHeartbeat(2, start.Add(ttl), Report{}, context.DeadlineExceeded, false)
	if p.isVouchedFor(start, start.Add(ttl), ttl) || !p.isVouchedFor(start, start.Add(2*ttl), ttl) || p.canTake() {
		t.Fatal("a silent broker must be passed over for two lease times, and never be given more")
	}
	if p.isVouchedFor(start.Add(2*ttl), start.Add(3*ttl), ttl) {
		t.Fatal("time in which etcd was away is counted")
	}
}

// node is a Member on a real etcd, whose heartbeats a test can hold.
type node struct {
	Clustered
	frozen, killed atomic.Bool
	closing        chan func()
	kv             metastore.KV
	// blind fails its listings, and lonely empties those of the brokers.
	blind, lonely atomic.Bool
}

type view struct {
	metastore.KV
	node *node
}

func (v view) List(ctx context.Context, prefix string) ([]metastore.Value, int64, error) {
	values, revision, err := v.KV.List(ctx, prefix)
	if v.node.blind.Load() {
		err = testkit.ErrInjected
	} else if v.node.lonely.Load() && prefix == string(metastore.Brokers) {
		values = nil
	}
	return values, revision, err
}

func (*node) Has(names.Topic) bool                   { return false }
func (*node) TakeWork() map[names.Topic]int64        { return nil }
func (n *node) Close(_ Range, _ string, done func()) { n.closing <- done }
func (*node) AwaitArrivals(_ Range, done func())     { done() }
func (*node) IsStill() bool                          { return false }
func (*node) Served() bool                           { return true }
func (*node) Abandon(Range)                          {}
func (*node) Verify()                                {}

func startNodes(t *testing.T, ttl time.Duration) (a, b *node) {
	t.Parallel()
	kv := storetest.StartEtcd(t).NewKV()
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
		n.kv = kv
		n.Member = Join(MemberConfig{
			Loop: loop.NewSerial(t.Context()), KV: view{kv, n}, Topics: n, Heartbeat: heartbeat, Pulsar: address, HTTP: address,
			LeaseTTL: ttl, BalanceEvery: time.Hour, Random: rand.Uint64, Logger: testkit.NewLog(t).Logger(),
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
	a, b := startNodes(t, time.Hour)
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
	a, b := startNodes(t, time.Hour)
	testkit.Must(t, a.grant(t))
	awaitOwner(t, b, "a")
	a.Member.loop.Post(func() {
		a.Member.config.LeaseTTL = 30 * time.Second // It sets how long those on their way are let in.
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
	a, _ := startNodes(t, time.Hour)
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

func TestGrantEndsInEtcdWhenItsBundleMoves(t *testing.T) {
	a, b := startNodes(t, time.Hour)
	var while []metastore.Condition
	testkit.Must(t, a.Grant(t.Context(), orders, func(guard []metastore.Condition) { while = guard }))
	holds := func() bool {
		result, err := a.kv.Txn(t.Context(), metastore.Txn{If: while})
		testkit.Must(t, err)
		return result.Applied
	}
	awaitOwner(t, b, "a")
	before := holds()
	a.killed.Store(true)
	if testkit.Must(t, b.grant(t)); !before || holds() {
		t.Fatalf("the grant holds before the move: %v, and after: %v", before, holds())
	}
}

func TestBundleIsNotTakenFromALeaseThatLasts(t *testing.T) {
	a, b := startNodes(t, time.Hour)
	testkit.Must(t, a.grant(t))
	awaitOwner(t, b, "a")
	b.lonely.Store(true)
	b.Member.loop.Post(b.Member.refresh)
	awaitOwner(t, b, "")
	lookup := b.heldLookup(t)
	b.lonely.Store(false)
	b.Member.loop.Post(b.Member.refresh)
	if owner := testkit.Receive(t, "the lookup", lookup); owner != "a" {
		t.Fatalf("the lookup names %q", owner)
	}
}

func TestDoubtLastsUntilTheViewIsNewerThanTheLease(t *testing.T) {
	a, _ := startNodes(t, 5*time.Second)
	lease := func() int64 {
		stored, _ := metastore.Get(t.Context(), a.kv, metastore.Brokers.Of(a.Member.id))
		return stored.Record.GetLease()
	}
	a.blind.Store(true)
	first := lease()
	testkit.Must(t, a.kv.Revoke(t.Context(), metastore.Lease(first)))
	testkit.Eventually(t, "it has joined again", func() bool {
		now := lease()
		joined, _ := loop.Await(t.Context(), a.Member.loop, func(done func(bool, error)) { done(a.Member.joinedAt != 0, nil) })
		return now != 0 && now != first && joined
	})
	if !a.InDoubt() {
		t.Fatal("it is sure of bundles that it has not listed since it was away")
	}
	a.blind.Store(false)
	testkit.Eventually(t, "it is sure", func() bool { return !a.InDoubt() })
}
