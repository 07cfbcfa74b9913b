package ownership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	// maxHold is under the 30 s after which clients give a request up.
	maxHold = 25 * time.Second
	// exemptFor is how long a broker that was revoked while alive cannot be again. A firewall
	// that rejects one way would otherwise have it revoked for ever.
	exemptFor = time.Minute
)

// MemberConfig describes one broker of a cluster.
type MemberConfig struct {
	KV metastore.KV
	// Pulsar and HTTP are the addresses that clients and peers are given.
	Pulsar, HTTP string
	LeaseTTL     time.Duration
	Logger       *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Member is the Locator of a broker in a cluster. A bundle belongs to the broker under whose
// lease its record is. The first broker to be asked about an unowned one gives it an owner.
type Member struct {
	config      MemberConfig
	stop        context.CancelFunc
	workers     sync.WaitGroup
	refresh     chan struct{}
	revocations prometheus.Counter

	mu          sync.Mutex
	view        *view
	changed     chan struct{} // Closed and replaced whenever the view changes.
	grants      map[string]grant
	draining    bool
	exemptUntil time.Time
}

type grant struct {
	revision int64
	ended    context.Context
	end      context.CancelFunc
}

// Join makes this broker known, and keeps it so until Leave.
func Join(config MemberConfig) *Member {
	ctx, stop := context.WithCancel(context.Background())
	with := promauto.With(config.Metrics)
	m := &Member{
		config: config, stop: stop, refresh: make(chan struct{}, 1), view: newView(config.LeaseTTL),
		changed: make(chan struct{}), grants: map[string]grant{},
		revocations: with.NewCounter(prometheus.CounterOpts{Name: "varve_broker_revocations_total", Help: "Leases of dead brokers that this one revoked."}),
	}
	gauge := func(name, help string, count func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			m.mu.Lock()
			defer m.mu.Unlock()
			return float64(count())
		})
	}
	gauge("varve_bundles", "Bundles in which this broker has loaded topics.", func() int { return len(m.grants) })
	gauge("varve_broker_peers", "Other brokers that this one has reached, and so can take over from at once.", func() int { return len(m.view.peers) })
	presence := metastore.Presence{
		KV: config.KV, TTL: config.LeaseTTL, Logger: config.Logger, Refresh: m.refresh, Record: m.record, Lost: m.onLeaseLost,
		Joined: func(lease metastore.Lease) { m.update(func(v *view) { v.self = lease.String() }) },
	}
	m.workers.Go(func() { presence.Run(ctx) })
	m.workers.Go(func() {
		metastore.Follow(ctx, config.KV, metastore.Brokers, config.Logger, func(l metastore.Listing[metapb.Broker]) { m.update(func(v *view) { v.onBrokers(l) }) })
	})
	m.workers.Go(func() {
		metastore.Follow(ctx, config.KV, metastore.Bundles, config.Logger, func(l metastore.Listing[metapb.Bundle]) { m.update(func(v *view) { v.onBundles(l) }) })
	})
	m.workers.Go(func() { m.watchPeers(ctx) })
	return m
}

func (m *Member) record(lease metastore.Lease) metastore.Write {
	m.mu.Lock()
	defer m.mu.Unlock()
	return metastore.Put(metastore.Brokers.Of(lease.String()), &metapb.Broker{
		PulsarAddress: m.config.Pulsar, HttpAddress: m.config.HTTP, Draining: m.draining, WronglyRevoked: time.Now().Before(m.exemptUntil),
	})
}

func (m *Member) onLeaseLost(early bool) {
	m.config.Logger.Warn("this broker was taken for dead; it is giving up its topics and joining again", "revoked", early)
	m.update(func(v *view) {
		if v.self = ""; early {
			m.exemptUntil = time.Now().Add(exemptFor)
		}
	})
}

// update changes the view, ends the grants that are over, and wakes whoever waits.
func (m *Member) update(change func(*view)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(m.view)
	for bundle, g := range m.grants {
		if !m.view.holds(bundle, g.revision) {
			g.end()
			delete(m.grants, bundle)
		}
	}
	close(m.changed)
	m.changed = make(chan struct{})
}

// Ready reports whether the cluster would give this broker topics.
func (m *Member) Ready() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.draining && m.view.brokers[m.view.self] != nil
}

// Owner implements Locator.
func (m *Member) Owner(ctx context.Context, topic names.Topic) (Owner, error) {
	ctx, cancel := context.WithTimeout(ctx, maxHold)
	defer cancel()
	for bundle := bundleOf(topic); ; {
		owner, found, heir, changed := m.consider(bundle)
		if found {
			return owner, nil
		}
		if heir != "" {
			m.assign(ctx, bundle, heir)
		}
		select {
		case <-changed:
		case <-time.After(heartbeatEvery):
		case <-ctx.Done():
			return Owner{}, fmt.Errorf("no broker can serve %v now: %w", topic, ctx.Err())
		}
	}
}

// consider finds a bundle's owner, or a broker that the caller must assign it to, or else
// something to wait for.
func (m *Member) consider(bundle string) (owner Owner, found bool, heir string, changed <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	stored, owned := m.view.bundles[bundle]
	if id := stored.Record.GetBroker(); owned && m.view.usable(id, now) && (id != m.view.self || !m.draining) {
		broker := m.view.brokers[id]
		return Owner{Pulsar: broker.GetPulsarAddress(), HTTP: broker.GetHttpAddress()}, true, "", nil
	}
	if !owned && m.view.assigning[bundle] == "" {
		if heir = m.view.heir(now); heir != "" {
			m.view.assigning[bundle] = heir
		}
	}
	return Owner{}, false, heir, m.changed
}

// assign may find that another broker got there first.
func (m *Member) assign(ctx context.Context, bundle, heir string) {
	var stored metastore.Stored[metapb.Bundle]
	lease, err := metastore.ParseLease(heir)
	if err == nil {
		stored, _, err = metastore.EnsureUnder(ctx, m.config.KV, lease, metastore.Bundles.Of(bundle), &metapb.Bundle{Broker: heir})
	}
	if err != nil {
		m.config.Logger.Debug("cannot assign a bundle", "bundle", bundle, "error", err)
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.view.assigning, bundle)
		return
	}
	m.update(func(v *view) {
		v.onBundle(bundle, stored)
		delete(v.assigning, bundle)
	})
}

// Grant implements Locator.
func (m *Member) Grant(ctx context.Context, topic names.Topic) (Grant, error) {
	bundle := bundleOf(topic)
	key := metastore.Bundles.Of(bundle)
	// The client may have heard from a broker that knows more than we do yet.
	stored, err := metastore.Get(ctx, m.config.KV, key)
	if errors.Is(err, metastore.ErrNotFound) {
		if _, err = m.Owner(ctx, topic); err == nil {
			stored, err = metastore.Get(ctx, m.config.KV, key)
		}
	}
	if err != nil {
		return Grant{}, err
	}
	var g grant
	m.update(func(v *view) {
		if v.onBundle(bundle, stored); !v.holds(bundle, stored.Revision) {
			return
		}
		if g = m.grants[bundle]; g.revision != stored.Revision {
			if g.end != nil {
				g.end()
			}
			g.ended, g.end = context.WithCancel(context.Background())
			g.revision = stored.Revision
			m.grants[bundle] = g
		}
	})
	if g.ended == nil {
		return Grant{}, ErrNotOwner
	}
	return Grant{While: []metastore.Condition{{Key: string(key), Revision: stored.Revision}}, Ended: g.ended}, nil
}

// IsOther implements Locator. Only members are ever dialled on a client's word.
func (m *Member) IsOther(ctx context.Context, address string) (bool, error) {
	if address == m.config.Pulsar {
		return false, nil
	}
	// The client may have heard of a new broker before we have.
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	for {
		m.mu.Lock()
		brokers, changed := m.view.brokers, m.changed
		m.mu.Unlock()
		for _, broker := range brokers {
			if broker.GetPulsarAddress() == address {
				return true, nil
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false, fmt.Errorf("%s is not a broker of this cluster", names.Quote(address))
		}
	}
}

// HandOver stops this broker being named or given bundles, and frees each of its own as soon
// as closeTopics has returned for it. So a topic that is slow to close holds up only its bundle.
func (m *Member) HandOver(ctx context.Context, closeTopics func(inBundle func(names.Topic) bool) error) error {
	var owned map[string]metastore.Stored[metapb.Bundle]
	m.update(func(v *view) {
		m.draining, owned = true, maps.Clone(v.bundles)
		maps.DeleteFunc(owned, func(bundle string, stored metastore.Stored[metapb.Bundle]) bool {
			return !v.holds(bundle, stored.Revision)
		})
	})
	// Others must know before the first bundle is free, or they would give it back.
	m.announceDraining(ctx)

	var handovers errgroup.Group
	for bundle, stored := range owned {
		handovers.Go(func() error {
			err := closeTopics(func(topic names.Topic) bool { return bundleOf(topic) == bundle })
			key := metastore.Bundles.Of(bundle)
			// Failing that, it goes with the lease.
			_, _ = m.config.KV.Txn(ctx, metastore.Txn{
				If: []metastore.Condition{{Key: string(key), Revision: stored.Revision}}, Writes: []metastore.Write{metastore.Delete(key)},
			})
			return err
		})
	}
	return handovers.Wait()
}

func (m *Member) announceDraining(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	for {
		m.mu.Lock()
		self, changed := m.view.brokers[m.view.self], m.changed
		m.mu.Unlock()
		if self == nil || self.GetDraining() {
			return
		}
		select {
		case m.refresh <- struct{}{}:
		default:
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// Leave frees this broker's bundles at once.
func (m *Member) Leave() {
	m.stop()
	m.workers.Wait()
}
