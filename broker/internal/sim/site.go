package sim

import (
	"context"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/broker/internal/txn"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// siteFaultsLast leaves room for several rounds of upkeep, which are a second apart.
const siteFaultsLast = 6 * time.Second

var (
	input, output = names.Topic{Tenant: "t", Namespace: "ns", Local: "in"}, names.Topic{Tenant: "t", Namespace: "ns", Local: "out"}
	siteTopics    = []names.Topic{input, output, txn.NameOf(0), txn.NameOf(1)}
)

// site is the kind of schedule with everything on. Whole topics deduplicate, delay, take part in transactions, trim
// and offload, and bookies are repaired, emptied and collected, while topics are taken from their owners at any moment.
type site struct {
	*world
	policies  policy.Resolved
	retains   bool
	idleAfter time.Duration
	maxSkew   time.Duration
	// mayLoseDisk rules out power cuts: with both, a ledger's end may be in doubt, which only an operator can settle.
	mayLoseDisk, hasRemovedBookie bool

	nodes []*node
	boots int
	// slots has the node that each topic is given to.
	slots map[names.Topic]int
	loads map[*topic.Topic]*load
	// latest is the last load of each that began.
	latest map[names.Topic]*load
	store  store

	receipts receipts
	// clients ends with the run.
	clients context.Context
}

func runSite(w *world) Outcome {
	s := newSite(w)
	var dismiss context.CancelFunc
	s.clients, dismiss = context.WithCancel(context.Background())
	s.start(s.produce("idempotent", topic.Contiguous))
	if s.policies.Dedup {
		s.start(s.produce("named", topic.ByPolicy))
	}
	s.start(s.consume(input))
	s.start(s.consume(output))
	s.start(s.transform)

	s.every([]time.Duration{600 * time.Millisecond, 2 * time.Second, 6 * time.Second}[s.random.IntN(3)], s.strikeNodes)
	s.every(2*time.Second, s.strikeStorage)
	s.runUntil(siteFaultsLast, s.hasFailed)
	s.faulty = false
	s.count()
	s.judge()

	dismiss()
	s.switchOff()
	return s.Outcome
}

func newSite(w *world) *site {
	s := &site{
		world: w, nodes: make([]*node, 2), slots: map[names.Topic]int{}, loads: map[*topic.Topic]*load{}, latest: map[names.Topic]*load{}, receipts: newReceipts(w),
		store:   store{objects: map[string][]byte{}, written: map[string]bool{}, loss: []float64{0, 0.1, 0.3}[w.random.IntN(3)]},
		retains: w.chance(0.5), idleAfter: []time.Duration{300 * time.Millisecond, time.Minute}[w.random.IntN(2)],
		maxSkew: []time.Duration{time.Millisecond, time.Second}[w.random.IntN(2)], mayLoseDisk: w.quorum.Ack > 1 && w.chance(0.3),
	}
	s.ledgerEntries = []int64{3, 8, 30}[s.random.IntN(3)]
	s.choosePolicies()
	for name, subscriptions := range map[names.Topic][]string{input: {plain, transformer}, output: {plain}} {
		if _, _, err := metastore.Ensure(context.Background(), s.etcd, metastore.TopicKey(name), &metapb.Topic{FirstSubscriptions: subscriptions}); err != nil {
			s.failf("%v", err)
		}
	}
	s.listMembers()
	for slot := range s.nodes {
		s.boot(slot)
	}
	for _, name := range siteTopics {
		s.slots[name] = s.random.IntN(len(s.nodes))
	}
	return s
}

func (s *site) choosePolicies() {
	s.policies = policy.NewStore(nil, nil).Resolve(policy.Target(input))
	p := *s.policies.Effective
	p.Dedup, p.OwnOffload = s.chance(0.5), policy.Offload{Size: int64(s.random.IntN(4)*200 - 1), Age: -1, Lag: s.upTo(time.Second)}
	if s.retains {
		p.Retention = policy.Retention{Time: policy.Unlimited, Bytes: policy.Unlimited}
	} else if s.chance(0.5) {
		p.Retention = policy.Retention{Time: s.upTo(2 * time.Second), Bytes: policy.Unlimited}
	}
	// A retention of none is slow to act unless somebody has asked for it.
	s.policies.Settings = map[string]policy.Setting{policy.NameRetention: {Level: policy.Namespace}}
	s.policies.Effective, s.policies.Understood, s.policies.While = &p, true, nil
	s.tracef("retention %+v, deduplication %v, offloading past %d bytes", p.Retention, p.Dedup, p.OwnOffload.Size)
}

func (s *site) ownerOf(name names.Topic) *node { return s.nodes[s.slots[name]] }

func (s *site) start(client func(context.Context)) { s.spawn(s.clients, client, func() {}) }

// count notes how far things had got while the faults lasted.
func (s *site) count() {
	s.Done["objects"] += len(s.store.written)
	for _, name := range []names.Topic{input, output} {
		s.Done["topics trimmed"] += min(int(s.recordOf(name).GetStart().GetLedger()), 1)
		s.Done["topics released from bookies"] += min(int(s.recordOf(name).GetReleasedThrough()), 1)
	}
}

// reassign gives some of a node's topics to the other, which loads them when it is asked to.
func (s *site) reassign(from int, share float64) {
	for _, name := range siteTopics {
		if s.slots[name] == from && s.chance(share) {
			s.slots[name] = 1 - from
			s.tracef("%s is given to %s", name.Local, s.ownerOf(name).name)
			s.poke(name)
		}
	}
}

// poke has a topic's owner load it, as a client or a janitor would.
func (s *site) poke(name names.Topic) {
	n := s.ownerOf(name)
	s.spawn(n.ctx, func(ctx context.Context) { _, _ = n.Get(ctx, name, n) }, func() {})
}

func (s *site) restart(slot int) {
	s.tracef("%s is killed", s.nodes[slot].name)
	s.nodes[slot].kill()
	s.boot(slot)
}

func (s *site) strikeNodes() {
	slot := s.random.IntN(len(s.nodes))
	n, lasting := s.nodes[slot], s.upTo(settling*3/4)
	switch s.random.IntN(6) {
	case 0, 1:
		s.restart(slot)
	case 2:
		s.tracef("%s is paused for %v", n.name, lasting)
		n.resumeAt = s.now + lasting
	case 3:
		s.tracef("%s is cut off from etcd for %v", n.name, lasting)
		n.etcd.cutAtNextWrite = s.now + lasting
	case 4:
		s.tracef("%s closes its topics", n.name)
		n.eachLoaded(func(t *topic.Topic) {
			s.spawn(n.ctx, func(ctx context.Context) { _ = t.Close(context.WithoutCancel(ctx), "") }, func() {})
		})
	}
	s.reassign(slot, 0.5)
}

func (s *site) strikeStorage() {
	h, n := s.hosts[s.random.IntN(len(s.hosts))], s.nodes[s.random.IntN(len(s.nodes))]
	canSpare := len(s.hosts) > s.quorum.Ensemble && !s.hasRemovedBookie
	switch kind := s.random.IntN(8); {
	case kind == 0:
		s.tracef("the store is down")
		s.store.downUntil = s.now + s.upTo(settling)
	case kind == 1:
		s.tracef("the bookies are rebalanced")
		s.spawn(n.ctx, func(ctx context.Context) { _ = n.repair.Rebalance(ctx) }, func() {})
	case kind <= 3 && canSpare && s.mayLoseDisk:
		s.hasRemovedBookie = true
		s.Done["lost bookies"]++
		h.lose("is lost with its disk")
	case kind == 2 && canSpare:
		s.hasRemovedBookie = true
		s.tracef("bookie %s is to be decommissioned", h.id)
		s.spawn(context.Background(), func(ctx context.Context) { s.decommission(ctx, h) }, func() {})
	case kind == 4 || s.mayLoseDisk:
		s.tracef("bookie %s is paused", h.id)
		h.process.resumeAt = s.now + s.upTo(settling)
	default:
		s.strikeBookies()
	}
}

// decommission is Repair.Decommission without its checks, and gives nothing up.
func (s *site) decommission(ctx context.Context, h *host) {
	_, _ = metastore.Edit(ctx, s.etcd, metastore.Cookies.Of(h.id), func(cookie *metapb.Cookie, _ bool) ([]metastore.Condition, error) {
		cookie.Standing = metapb.Standing_STANDING_LEAVING
		return nil, nil
	})
}

// switchOff ends every goroutine, or the bubble would report them.
func (s *site) switchOff() {
	trace := slices.Clone(s.Trace)
	for _, n := range s.nodes {
		n.kill()
	}
	for _, h := range s.hosts {
		h.gone = true
		h.stop()
	}
	for _, p := range s.bookieRuns {
		p.revive()
	}
	s.runUntil(s.now+time.Minute, func() bool { return s.bubble.running == 0 })
	s.Trace = trace
}
