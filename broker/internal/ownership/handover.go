package ownership

import (
	"github.com/varve-io/varve/metastore"
)

// handover is a bundle on its way to another broker. Lookups for it are held throughout.
type handover struct {
	revision int64
	to       string
	// closing holds requests to load its topics as well. Until then, those who were sent here
	// by an earlier lookup are let in: a client that is refused at its first try gives up.
	closing bool
	// done is set once etcd has answered. It is still reported for a while, to peers that have yet to hear.
	done bool
}

func (m *Member) isHandingOver() bool {
	for _, h := range m.handovers {
		if !h.done {
			return true
		}
	}
	return false
}

// handOver closes the bundle's topics first, so that their next loads have nothing to recover.
func (m *Member) handOver(given move) {
	name, h := given.from.name(), &handover{revision: given.from.revision, to: given.to}
	m.handovers[name] = h
	onLoop := func(f func()) func() { return func() { m.loop.Post(f) } }
	closeTopics := func() {
		if h.closing = true; m.bundles.at(place{given.from.namespace, given.from.start}) != given.from {
			m.endHandover(name, h)
			return
		}
		heir := ""
		if to := m.peers[given.to]; to != nil && given.part == given.from.Range {
			heir = to.record.GetPulsarAddress()
		}
		m.config.Topics.Close(given.from.Range, heir, onLoop(func() { m.storeMove(given, func() { m.endHandover(name, h) }) }))
	}
	m.loop.After(m.pulse()/5, func() { m.config.Topics.AwaitArrivals(given.from.Range, onLoop(closeTopics)) })
}

func (m *Member) storeMove(given move, done func()) {
	records := given.records()
	swap := metastore.Swap{Write: records[0].write(), Revision: given.from.revision}
	for _, b := range records[1:] {
		swap.Also = append(swap.Also, b.write())
	}
	swap.Settle(m.loop, m.config.KV, m.config.Logger, func(_ int64, err error) {
		// A conflict means that it had been taken already.
		if err == nil {
			m.metrics.handovers.Inc()
			m.metrics.splits.Add(float64(len(records) - 1))
		}
		// After a repeated swap, the revision says nothing of a split's second half. A listing does.
		m.refreshBundles()
		done()
	})
}

func (m *Member) endHandover(name string, h *handover) {
	h.done = true
	m.loop.After(m.config.LeaseTTL, func() {
		if m.handovers[name] == h {
			delete(m.handovers, name)
		}
	})
	m.reconsider()
}

// Drain hands every bundle over, and takes no more. Each goes as soon as its own topics are
// closed, so one that is slow to close holds up no other. done waits for etcd.
func (m *Member) Drain(done func()) {
	m.draining, m.onDrained = true, done
	m.ready.Store(false)
	m.reconsider()
}

// drain also passes on the bundles that peers assigned before they heard.
func (m *Member) drain() {
	if m.bundles.counts[m.id] > 0 && !m.left {
		for _, b := range m.bundles.all() {
			if h := m.handovers[b.name()]; b.broker == m.id && (h == nil || h.done && h.revision < b.revision) {
				m.handOver(move{from: b, part: b.Range, to: m.heir()})
			}
		}
	}
	if done := m.onDrained; done != nil && !m.isHandingOver() {
		m.onDrained = nil
		done()
	}
}
