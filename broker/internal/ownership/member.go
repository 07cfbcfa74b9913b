package ownership

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// exemptFor is how long a broker that was revoked while alive cannot be again. A firewall
// that rejects now and then would otherwise have it revoked each time.
const exemptFor = time.Minute

// Topics is the topics that this broker has loaded or is loading. Its methods do not block.
type Topics interface {
	Has(names.Topic) bool
	// Served reports whether a client has ever come to this broker for a topic.
	Served() bool
	// TakeWork is each one's traffic since the last call.
	TakeWork() map[names.Topic]int64
	// IsStill reports, at no cost, that none has come, gone or had traffic since the last call.
	IsStill() bool
	// AwaitArrivals calls done, on any goroutine and in bounded time, once the clients that are
	// attaching to topics in a range have done so.
	AwaitArrivals(in Range, done func())
	// Close closes those in a range, and sends their clients to a Pulsar address, if that is
	// not empty. It calls done on any goroutine, in bounded time.
	Close(in Range, heir string, done func())
	// Abandon ends those in a range at once.
	Abandon(in Range)
	// Verify has each ask its bookies whether it has been loaded elsewhere.
	Verify()
}

// MemberConfig describes one broker of a cluster.
type MemberConfig struct {
	Loop   loop.Loop
	KV     metastore.KV
	Topics Topics
	// Heartbeat asks whoever is at an address for its Report. It calls done on any goroutine,
	// in bounded time, with ErrRefused if nothing listens there.
	Heartbeat func(address string, done func(Report, error))
	// Gossip may be nil.
	Gossip Gossip
	// Pulsar and HTTP are the addresses that clients and peers are given.
	Pulsar, HTTP, GRPC string
	LeaseTTL           time.Duration
	// BalanceEvery is the time over which load is measured.
	BalanceEvery time.Duration
	Random       func() uint64
	Logger       *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Member is one broker's part in deciding who owns what. There is no leader: a bundle belongs
// to the broker that its record names, for as long as that broker's lease lasts. The first
// broker to be asked about one with no owner chooses another, and only an owner gives one away.
//
// Its methods must be called on its loop, except where they say otherwise.
type Member struct {
	config  MemberConfig
	loop    loop.Loop
	id      string
	metrics metrics
	stop    context.CancelFunc
	// sureUntil is when the lease may have ended. It is zero until the view is known to be
	// no older than the lease.
	sureUntil atomic.Pointer[time.Time]
	ready     atomic.Bool

	presence                       *metastore.Presence
	refreshBrokers, refreshBundles func()
	// joinedAt is the revision at which this broker was listed under its present lease, or zero.
	joinedAt, brokersAt, bundlesAt      int64
	renewed, unbrokenSince, exemptUntil time.Time

	peers      map[string]*peer
	heartbeats uint64 // Counts those sent.
	bundles    bundleMap
	requests   []*request
	assigning  map[string]string // The heir of each bundle that this broker is giving an owner.
	handovers  map[string]*handover
	load       measurement
	draining   bool
	onDrained  func()
	left       bool
}

// Join makes this broker known, and keeps it so until Leave. It may be called from any goroutine.
func Join(config MemberConfig) *Member {
	ctx, stop := context.WithCancel(context.Background())
	m := &Member{
		config: config, loop: config.Loop, id: fmt.Sprintf("%016x", config.Random()), metrics: newMetrics(config.Metrics), stop: stop,
		peers: map[string]*peer{}, bundles: newBundleMap(), assigning: map[string]string{}, handovers: map[string]*handover{},
	}
	m.sureUntil.Store(&time.Time{})
	m.presence = &metastore.Presence{
		Loop: m.loop, KV: config.KV, TTL: config.LeaseTTL, Logger: config.Logger,
		Record: m.record, Joined: m.onJoined, Renewed: m.onRenewed, Lost: m.onLeaseLost,
	}
	m.loop.Post(func() {
		m.refreshBrokers = metastore.Follow(ctx, m.loop, config.KV, metastore.Brokers, config.Logger, m.onBrokers)
		m.refreshBundles = metastore.Follow(ctx, m.loop, config.KV, metastore.Bundles, config.Logger, m.onBundles)
		m.presence.Start()
		m.tick()
		m.startMeasuring()
	})
	return m
}

// pulse is the time between heartbeats, and between other checks.
func (m *Member) pulse() time.Duration { return m.config.LeaseTTL / 5 }

func (m *Member) tick() {
	if m.left {
		return
	}
	m.loop.After(m.pulse(), m.tick)
	if m.InDoubt() {
		m.config.Topics.Verify()
	}
	if len(m.requests) > 0 {
		m.refresh() // The watch may be on a member of etcd that has frozen.
	}
	m.reconsider()
}

func (m *Member) refresh() {
	m.refreshBrokers()
	m.refreshBundles()
}

func (m *Member) record(lease metastore.Lease) metastore.Write {
	return metastore.Put(metastore.Brokers.Of(m.id), &metapb.Broker{
		PulsarAddress: m.config.Pulsar, HttpAddress: m.config.HTTP, GrpcAddress: m.config.GRPC,
		Lease: int64(lease), WronglyRevoked: m.loop.Now().Before(m.exemptUntil), NewestFormatVersion: metastore.Formats{}.OrBuiltIn().Newest,
	})
}

func (m *Member) onJoined(revision int64) {
	m.joinedAt = revision
	m.refresh()
}

func (m *Member) onRenewed(sent time.Time) {
	if sent.Sub(m.renewed) > m.config.LeaseTTL/4 {
		m.unbrokenSince = sent
	}
	m.renewed = sent
	m.reconsider()
}

// onLeaseLost gives nothing up. Bundles that nobody takes before the next lease are simply kept.
func (m *Member) onLeaseLost(early bool) {
	m.config.Logger.Warn("this broker was taken for dead, and is joining again", "revoked", early)
	if m.joinedAt = 0; early {
		m.exemptUntil = m.loop.Now().Add(exemptFor)
	}
	m.reconsider()
}

// InDoubt reports whether this broker's bundles may have been given to others without its
// knowing. It may be called from any goroutine.
func (m *Member) InDoubt() bool { return !m.loop.Now().Before(*m.sureUntil.Load()) }

// Ready reports whether the broker has joined, and is not leaving. Losing etcd does not
// change it, since its topics go on. It may be called from any goroutine.
func (m *Member) Ready() bool { return m.ready.Load() }

func (m *Member) onBundles(listing metastore.Listing[metapb.Bundle]) {
	for _, name := range slices.Sorted(maps.Keys(listing.Records)) {
		if b, err := parseBundle(name, listing.Records[name]); err != nil {
			m.config.Logger.Error("a bundle's topics cannot be served", "error", err)
		} else {
			m.learn(b)
		}
	}
	m.bundlesAt = listing.Revision
	m.reconsider()
}

func (m *Member) learn(b bundle) {
	replaced, news := m.bundles.learn(b)
	if news && replaced.revision != 0 {
		m.load.disturbed = true
	}
	if replaced.broker == m.id {
		m.config.Topics.Abandon(replaced.Range)
	}
}

// reconsider acts on whatever the last event made possible.
func (m *Member) reconsider() {
	var sureUntil time.Time
	if m.joinedAt != 0 && min(m.brokersAt, m.bundlesAt) >= m.joinedAt {
		sureUntil = m.renewed.Add(m.config.LeaseTTL)
		m.ready.Store(!m.draining)
	}
	m.sureUntil.Store(&sureUntil)
	held := m.requests
	m.requests = nil
	held = slices.DeleteFunc(held, m.answer) // An answer may bring a new request.
	m.requests = append(held, m.requests...)
	if m.draining || m.isShunned() && len(m.takers()) > 0 {
		m.drain()
	}
	m.metrics.observe(m)
}

// Leave withdraws this broker, so that any bundles it still has are free at once.
func (m *Member) Leave(done func()) {
	m.left = true
	m.stop()
	m.reconsider()
	m.presence.Stop(done)
}
