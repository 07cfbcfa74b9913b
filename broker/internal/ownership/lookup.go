package ownership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

// maxHold is how long a request waits out a takeover. Clients give one up after 30 s.
const maxHold = 25 * time.Second

// request is a lookup, or a wish to load a topic, that is being held. Connections bound how many there are.
type request struct {
	topic names.Topic
	place place
	since time.Time
	// after counts the heartbeats sent before it came. A broker is named only once it has
	// answered a later one: a client that is sent to a frozen broker waits for a long time.
	after uint64
	load  func(while []metastore.Condition) // Nil for a lookup.
	done  func(Owner, error)
}

// Lookup finds a topic's owner, and chooses one if it has none.
func (m *Member) Lookup(topic names.Topic, done func(Owner, error)) {
	m.hold(&request{topic: topic, done: done})
}

// Grant calls load if the topic is this broker's, and otherwise fails with ErrNotOwner. By the
// time that load returns, the topic must be among the Topics.
func (m *Member) Grant(topic names.Topic, load func(while []metastore.Condition), done func(error)) {
	m.hold(&request{topic: topic, load: load, done: func(_ Owner, err error) { done(err) }})
}

func (m *Member) hold(r *request) { m.holdAt(placeOf(r.topic), r) }

func (m *Member) holdAt(at place, r *request) {
	r.place, r.since, r.after = at, m.loop.Now(), m.heartbeats
	if !m.answer(r) {
		m.requests = append(m.requests, r)
	}
}

// answer answers a request if it can, and otherwise sets going whatever that waits for.
func (m *Member) answer(r *request) (answered bool) {
	if m.left {
		r.done(Owner{}, ErrStopping)
		return true
	}
	waitingFor := m.tryAnswer(r)
	if waitingFor != "" && m.loop.Now().Sub(r.since) >= maxHold {
		r.done(Owner{}, fmt.Errorf("no broker can serve %v now: %s", r.topic, waitingFor))
		return true
	}
	return waitingFor == ""
}

func (m *Member) tryAnswer(r *request) (waitingFor string) {
	b, inDoubt := m.bundles.at(r.place), m.InDoubt()
	// Without etcd, a topic that is loaded can still be served, and no other can.
	if b.broker == m.id && (!inDoubt || r.load == nil && m.config.Topics.Has(r.topic)) {
		return m.answerForSelf(r, b)
	}
	if inDoubt && r.load == nil {
		for _, p := range m.sortedPeers() {
			if p.canTake() && m.hasAnswered(p, r) {
				r.done(Owner{Pulsar: p.record.GetPulsarAddress(), HTTP: p.record.GetHttpAddress(), GRPC: p.record.GetGrpcAddress(), Ask: true}, nil)
				return ""
			}
		}
	}
	switch p := m.peers[b.broker]; {
	case p != nil:
		return m.answerForPeer(r, b, p)
	case inDoubt:
		return "this broker cannot reach etcd"
	case r.load != nil && !m.draining:
		m.assign(b, m.id) // The client is here already.
	default:
		m.assign(b, m.heir())
	}
	return "no broker has taken its bundle"
}

func (m *Member) answerForSelf(r *request, b bundle) (waitingFor string) {
	if h := m.handovers[b.name()]; h != nil && h.revision >= b.revision && (r.load == nil || h.closing) {
		return "its bundle is being handed over"
	}
	if r.load != nil {
		r.load([]metastore.Condition{b.guard()})
	}
	r.done(Owner{Pulsar: m.config.Pulsar, HTTP: m.config.HTTP, GRPC: m.config.GRPC, Self: true}, nil)
	return ""
}

func (m *Member) answerForPeer(r *request, b bundle, p *peer) (waitingFor string) {
	switch {
	case p.isVouchedFor(m.unbrokenSince, m.renewed, m.config.LeaseTTL):
	case !m.hasAnswered(p, r):
		return "its owner does not answer"
	case p.report.InDoubt && !m.InDoubt():
		return "its owner has lost etcd" // Its lease is about to end, or to be renewed.
	case p.report.Draining || p.report.Leaving[b.name()] >= b.revision:
		return "its bundle is being handed over"
	}
	if r.load != nil {
		r.done(Owner{}, ErrNotOwner)
	} else {
		r.done(Owner{Pulsar: p.record.GetPulsarAddress(), HTTP: p.record.GetHttpAddress(), GRPC: p.record.GetGrpcAddress()}, nil)
	}
	return ""
}

// hasAnswered reports whether a peer has been heard from since a request came, and asks it if not.
func (m *Member) hasAnswered(p *peer, r *request) bool {
	if p.asked <= r.after {
		m.ask(p)
	}
	return p.isAnswering() && p.answered > r.after
}

// heir is the broker that should have the next bundle, or empty. Reported load lags behind a
// run of assignments, so each bundle also counts for the cluster's average.
func (m *Member) heir() (heir string) {
	takers := m.takers()
	if !m.draining && (len(takers) == 0 || !m.isShunned()) {
		takers = append(takers, taker{id: m.id, load: m.load.total})
	}
	counts := map[string]int64{}
	for _, id := range m.assigning {
		counts[id]++
	}
	for _, h := range m.handovers {
		if !h.done {
			counts[h.to]++
		}
	}
	var load, bundles int64
	for _, t := range takers {
		counts[t.id] += int64(m.bundles.counts[t.id])
		load, bundles = load+t.load, bundles+counts[t.id]
	}
	perBundle, least := max(load/max(bundles, 1), leastImbalance), int64(0)
	for _, t := range takers {
		if score := t.load + counts[t.id]*perBundle; heir == "" || score < least {
			heir, least = t.id, score
		}
	}
	return heir
}

func (m *Member) takers() (takers []taker) {
	for _, p := range m.sortedPeers() {
		if p.canTake() {
			takers = append(takers, taker{id: p.id, load: p.report.Load, unproven: !p.report.Served})
		}
	}
	return takers
}

// assign may find that another broker got there first, or that the owner is there after all.
func (m *Member) assign(orphan bundle, heir string) {
	name := orphan.name()
	if heir == "" || m.assigning[name] != "" {
		return
	}
	m.assigning[name] = heir
	assigned := bundle{Range: orphan.Range, broker: heir}
	swap := metastore.Swap{
		Write: assigned.write(), Revision: orphan.revision,
		While: []metastore.Condition{{Key: string(metastore.Brokers.Of(orphan.broker))}},
	}
	finish := func() {
		delete(m.assigning, name)
		m.reconsider()
	}
	loop.Call(m.loop, func(ctx context.Context) (int64, error) { return swap.Commit(ctx, m.config.KV) }, func(revision int64, err error) {
		if assigned.revision = revision; err == nil {
			m.learn(assigned)
			finish()
			return
		}
		if errors.Is(err, metastore.ErrConflict) {
			m.refresh()
		}
		m.loop.After(m.pulse()/10, finish)
	})
}
