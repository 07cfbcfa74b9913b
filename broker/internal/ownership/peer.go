package ownership

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// ErrRefused means that nothing listens at a broker's address.
var ErrRefused = errors.New("the connection was refused")

// Report is a broker's answer to a heartbeat.
type Report struct {
	Broker string `json:"broker"`
	Load   int64  `json:"load"`
	Topics int    `json:"topics"`
	// LoadAge is how long ago the round began in which Load was measured.
	LoadAge time.Duration `json:"loadAge"`
	// Served is true once a client has asked it for a topic, and so is known to reach it.
	Served   bool `json:"served"`
	InDoubt  bool `json:"inDoubt"`
	Draining bool `json:"draining"`
	// Unreached is the peers that it gave a busy bundle, whose clients never came to them.
	// Shunned means that it is one of those itself.
	Unreached []string `json:"unreached,omitempty"`
	Shunned   bool     `json:"shunned"`
	// Leaving has the revision of each bundle that it is giving away, or just has.
	Leaving map[string]int64 `json:"leaving,omitempty"`
	Gossip  json.RawMessage  `json:"gossip,omitempty"`
}

// Gossip is what else brokers tell each other with their heartbeats. It is safe for concurrent use.
type Gossip interface {
	Say() json.RawMessage
	Hear(broker string, said json.RawMessage)
}

// Report is what this broker tells its peers.
func (m *Member) Report() Report {
	report := Report{
		Broker: m.id, Load: m.load.total, Topics: m.load.topics, Served: m.config.Topics.Served(), InDoubt: m.InDoubt(), Draining: m.draining,
		LoadAge: m.loop.Now().Sub(m.load.from), Shunned: m.isShunned(), Leaving: map[string]int64{},
	}
	for _, p := range m.sortedPeers() {
		if !p.triedAt.IsZero() && !p.report.Served && m.loop.Now().Sub(p.triedAt) > m.trialTime() {
			report.Unreached = append(report.Unreached, p.id)
		}
	}
	for name, h := range m.handovers {
		report.Leaving[name] = h.revision
	}
	return report
}

// peer is another broker that holds a lease.
type peer struct {
	id     string
	record *metapb.Broker
	// report is the last, and answered the number of the heartbeat that brought it; zero for none.
	report          Report
	asked, answered uint64
	asking          bool
	next            loop.Timer
	// loadFrom is no later than the start of the round that the report's load is of.
	loadFrom time.Time
	// troubles counts the heartbeats in a row that were not answered, or answered in doubt.
	troubles int
	// silentSince is when the first unanswered heartbeat was sent; zero if the last was answered.
	silentSince time.Time
	revoking    bool
	// triedAt is when it was given a bundle to balance the load, if it has been.
	triedAt time.Time
	// listedAfter counts the heartbeats that had been sent when it was first listed.
	listedAfter uint64
}

func (p *peer) isAnswering() bool { return p.answered > 0 && p.silentSince.IsZero() }

// canTake reports whether it should be given bundles.
func (p *peer) canTake() bool {
	return p.isAnswering() && !p.report.Draining && !p.report.InDoubt && !p.report.Shunned
}

// onHeartbeat reports whether the broker is certainly dead, so that its lease may be revoked.
// Silence is never certain, and nor is anything from an address at which it has never answered.
// newcomer says that whoever answered has started since the broker last did.
func (p *peer) onHeartbeat(number uint64, sent time.Time, report Report, err error, newcomer bool) (dead bool) {
	if p.troubles++; err == nil && report.Broker == p.id {
		p.report, p.answered, p.silentSince, p.loadFrom = report, number, time.Time{}, sent.Add(-report.LoadAge)
		if !report.InDoubt {
			p.troubles = 0
		}
		return false
	}
	if p.silentSince.IsZero() {
		p.silentSince = sent
	}
	restarted := err == nil && report.Broker != "" && newcomer
	return p.answered > 0 && (errors.Is(err, ErrRefused) || restarted) && !p.record.GetWronglyRevoked()
}

// isVouchedFor reports whether a silent broker has kept its lease for so long that the fault
// must lie between us and it. Only the time in which etcd renewed ours without a break counts:
// an election there prolongs every lease.
func (p *peer) isVouchedFor(unbrokenSince, renewed time.Time, ttl time.Duration) bool {
	return !p.silentSince.IsZero() && min(renewed.Sub(p.silentSince), renewed.Sub(unbrokenSince)) >= 2*ttl
}

// isShunned reports whether clients seem unable to reach this broker, as with a wrong advertised address.
func (m *Member) isShunned() bool {
	for _, p := range m.peers {
		if !m.config.Topics.Served() && slices.Contains(p.report.Unreached, m.id) {
			return true
		}
	}
	return false
}

func (m *Member) sortedPeers() (peers []*peer) {
	for _, id := range slices.Sorted(maps.Keys(m.peers)) {
		peers = append(peers, m.peers[id])
	}
	return peers
}

func (m *Member) onBrokers(listing metastore.Listing[metapb.Broker]) {
	maps.DeleteFunc(m.peers, func(id string, p *peer) bool { return listing.Records[id].Record.GetLease() != p.record.GetLease() })
	for _, id := range slices.Sorted(maps.Keys(listing.Records)) {
		if known := m.peers[id]; known != nil {
			known.record = listing.Records[id].Record
		} else if id != m.id {
			m.peers[id] = &peer{id: id, record: listing.Records[id].Record, listedAfter: m.heartbeats}
			m.ask(m.peers[id])
		}
	}
	m.brokersAt = listing.Revision
	m.reconsider()
}

// ask sends a heartbeat, unless one is under way.
func (m *Member) ask(p *peer) {
	if p.asking || m.left || m.peers[p.id] != p {
		return
	}
	if p.next != nil {
		p.next.Stop()
	}
	m.heartbeats++
	p.asking, p.asked = true, m.heartbeats
	sent := m.loop.Now()
	m.config.Heartbeat(p.record.GetHttpAddress(), func(report Report, err error) {
		if m.config.Gossip != nil && err == nil && report.Broker == p.id {
			m.config.Gossip.Hear(p.id, report.Gossip)
		}
		m.loop.Post(func() {
			// Brokers that share an advertised address answer for each other, and are all alive.
			other := m.peers[report.Broker]
			if p.onHeartbeat(p.asked, sent, report, err, report.Broker != m.id && (other == nil || other.listedAfter >= p.answered)) {
				m.revoke(p)
			}
			wait := m.pulse()
			if p.troubles > 0 {
				wait = min(wait, loop.Backoff(p.troubles-1))
			}
			p.asking, p.next = false, m.loop.After(wait, func() { m.ask(p) })
			m.reconsider()
		})
	})
}

// revoke ends only the lease that was seen to fail, never a later one.
func (m *Member) revoke(p *peer) {
	if p.revoking || m.peers[p.id] != p {
		return
	}
	p.revoking = true
	lease := metastore.Lease(p.record.GetLease())
	var err error
	m.loop.Go(func(ctx context.Context) { err = m.config.KV.Revoke(ctx, lease) }, func() {
		if p.revoking = err == nil; p.revoking {
			m.metrics.revocations.Inc()
			m.config.Logger.Warn("a broker has died, and its topics are free for others", "broker", p.record.GetPulsarAddress())
			m.refreshBrokers()
		}
	})
}
