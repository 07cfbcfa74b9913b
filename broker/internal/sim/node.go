package sim

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/rate"
	"github.com/varve-io/varve/broker/internal/repair"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/broker/internal/txn"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/offload"
)

const (
	sweepEvery  = time.Second
	repairAfter = time.Second
)

// node is one run of a broker's process with real topics, coordinators, offloading and repair. It is
// told which topics it owns, and never that it has lost one.
type node struct {
	*process
	ownership.Sole
	site *site
	// ctx ends when it is killed. Its loop then runs on for a moment, with nothing getting out, so that its goroutines end.
	ctx    context.Context
	stop   context.CancelFunc
	etcd   *flakyEtcd
	config *topic.Config
	router *txn.Router
	repair *repair.Repair

	mu    sync.Mutex
	loads map[names.Topic]*load
}

// load is one of a topic.
type load struct {
	*topic.Topic
	node    *node
	began   time.Duration
	waiters []func(*topic.Topic, error)
}

func (s *site) boot(slot int) {
	s.boots++
	n := &node{
		process: &process{clock: &s.clock, name: fmt.Sprintf("%c%d", 'A'+slot, s.boots), skew: s.upTo(s.maxSkew)},
		site:    s, etcd: &flakyEtcd{world: s.world}, loads: map[names.Topic]*load{},
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	s.nodes[slot] = n

	kv, bookies, seed := remoteEtcd{n.process, n.etcd, n.ctx}, s.bookiesFor(n.process, n.ctx), s.random.Uint64()
	random := func() uint64 { return rand.NewPCG(seed, n.steps).Uint64() } // The same for goroutines in any order.
	ledgers := ledger.NewClient(ledger.Config{KV: kv, Cluster: bookies, Lag: budget.NewPool(4000), Random: random, Logger: quiet})
	layout := func(names.Topic) ledger.Layout { return ledger.Layout{Quorum: s.quorum} }
	memory := budget.New([]int64{8 << 10, 1 << 20}[s.random.IntN(2)])
	tier, err := offload.Open(s.bubble.newTask(n.ctx), offload.Config{
		Settings: offload.Settings{Default: offload.Destination{Path: "/cold"}}, Store: remoteStore{n}, Cluster: clusterName, ClusterID: clusterID, MemoryBytes: 64 << 10, Logger: quiet,
	})
	if err != nil {
		s.failf("%v", err)
	}
	n.router = txn.NewRouter(txn.Config{KV: kv, Topics: n, Locator: n, Peers: n, Logger: quiet})
	n.config = &topic.Config{
		Cluster: clusterName, KV: kv, Memory: memory, Random: random, Logger: quiet, Metrics: topic.NewMetrics(nil),
		Log: log.Config{
			Ledgers: ledgers, Layout: layout, MaxEntries: s.ledgerEntries, MaxBytes: 1 << 30, RollPatience: 20 * time.Millisecond, Cache: log.NewCache(memory), Tier: tier, KV: kv,
		},
		State:        state.Config{Ledgers: ledgers, Layout: layout, MaxEntries: s.ledgerEntries, MaxDeltaBytes: 1 << 30},
		Coordinators: n.router, Guest: n.router.Guest, Compactor: topic.NewCompactor(), Tenants: rate.NewTenants(time.Now),
		Policies: func(policy.Target) policy.Resolved { return s.policies }, Allows: func(string, access.Request) bool { return true },
		TenantIsFull: func(string) bool { return false }, InDoubt: n.InDoubt, KeptBelow: func() entry.LedgerID { return 0 },
		IdleAfter: s.idleAfter, Rests: budget.NewPool(topic.RestsAtOnce), LedgerMaxAge: time.Hour,
	}
	leads := slot == 0 || s.chance(0.3)
	n.repair = repair.Start(s.bubble.newTask(n.ctx), repair.Config{
		Settings: repair.Settings{After: repairAfter}, KV: kv, Bookies: bookies, Ledgers: ledgers, Quorum: s.quorum, Every: 2 * sweepEvery,
		Leads: func() bool { return leads }, Logger: quiet,
		CloseLedgers: func(wanted func(entry.LedgerID) bool) {
			n.Post(func() { n.eachLoaded(func(t *topic.Topic) { t.CloseLedgers(wanted) }) })
		},
	})
	s.spawn(n.ctx, func(ctx context.Context) { tier.Collect(ctx, kv, sweepEvery) }, func() {})
}

func (n *node) isKilled() bool { return n.ctx.Err() != nil }

func (n *node) kill() {
	n.resumeAt = 0
	n.eachLoaded((*topic.Topic).Abandon)
	n.stop()
	n.clock.after(settling, func() { n.dead = true })
}

// Go runs work on a goroutine.
func (n *node) Go(work func(context.Context), then func()) {
	n.clock.spawn(n.ctx, work, func() { n.enqueue(then) })
}

func (n *node) loadOf(name names.Topic) *load {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.loads[name]
}

func (n *node) setLoad(name names.Topic, l *load) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.loads[name] = l
}

func (n *node) eachLoaded(visit func(*topic.Topic)) {
	for _, name := range siteTopics {
		if l := n.loadOf(name); l != nil && l.Topic != nil {
			visit(l.Topic)
		}
	}
}

// Has implements txn.Topics.
func (n *node) Has(name names.Topic) bool { return n.loadOf(name) != nil }

// Get implements txn.Topics.
func (n *node) Get(ctx context.Context, name names.Topic, _ ownership.Locator) (*topic.Topic, error) {
	return ask(ctx, n.clock.bubble, origin{who: n.name, what: name.Local}, func(answer func(*topic.Topic, error)) {
		n.enqueue(func() {
			switch l := n.loadOf(name); {
			case n.isKilled() || l == nil && n.site.ownerOf(name) != n:
				answer(nil, ownership.ErrNotOwner)
			case l == nil:
				n.load(name, answer)
			case l.Topic == nil:
				l.waiters = append(l.waiters, answer)
			default:
				answer(l.Topic, nil)
			}
		})
	})
}

func (n *node) load(name names.Topic, answer func(*topic.Topic, error)) {
	l := &load{node: n, began: n.clock.now, waiters: []func(*topic.Topic, error){answer}}
	n.setLoad(name, l)
	n.site.latest[name] = l
	gone := func() {
		n.site.tracef("%s has ended on %s", name.Local, n.name)
		n.setLoad(name, nil)
	}
	topic.Load(n.config, n, name, nil, gone, func(loaded *topic.Topic, err error) {
		n.site.tracef("%s has loaded on %s: %v", name.Local, n.name, err)
		if l.Topic, n.site.loads[loaded] = loaded, l; err != nil {
			n.setLoad(name, nil)
		} else if n.isKilled() {
			loaded.Abandon()
		}
		for _, answer := range l.waiters {
			n.clock.after(0, func() { answer(loaded, err) })
		}
	})
}

// Owner implements ownership.Locator.
func (n *node) Owner(ctx context.Context, name names.Topic) (ownership.Owner, error) {
	return ask(ctx, n.clock.bubble, origin{who: n.name, what: name.Local}, func(answer func(ownership.Owner, error)) {
		n.enqueue(func() {
			owner := n.site.ownerOf(name)
			answer(ownership.Owner{HTTP: owner.name, Self: owner == n}, nil)
		})
	})
}

// RoundTrip takes a call about transactions to another node.
func (n *node) RoundTrip(request *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(request.Body) // It is in memory.
	s := n.site
	return askOver(request.Context(), n.process, wire{s.world, s.networkLoss / 10}, origin{what: string(body)}, func(answer func(*http.Response, error)) {
		peer, reply := s.nodes[request.URL.Host[0]-'A'], httptest.NewRecorder()
		if n.isKilled() || peer.name != request.URL.Host {
			return
		}
		s.spawn(peer.ctx, func(ctx context.Context) {
			peer.router.ServeHTTP(reply, (&http.Request{Body: io.NopCloser(strings.NewReader(string(body)))}).WithContext(ctx))
		}, func() {
			if !peer.isKilled() {
				answer(reply.Result(), nil)
			}
		})
	})
}
