package ownership

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// roundsBeforeMoving is how long an imbalance must last.
	roundsBeforeMoving = 3
	// retryUnreachedAfter is when a broker that clients did not reach is tried again.
	retryUnreachedAfter = time.Hour
)

// trialTime is how long a broker has to see a client of the first busy bundle that it is given.
func (m *Member) trialTime() time.Duration { return 2 * m.config.LeaseTTL }

// measurement is this broker's load over the last round.
type measurement struct {
	// from is when the last round began, and since when this one did.
	from, since time.Time
	total       int64
	topics      int
	// disturbed means that a bundle has changed hands, anywhere, during this round.
	disturbed bool
	// uneven counts the undisturbed rounds in a row that have called for a move. The first ended at unevenAt.
	uneven   int
	unevenAt time.Time
	// still counts the rounds in a row in which nothing has happened.
	still int
	own   []loadedBundle
}

// startMeasuring begins at a random moment, so that the first broker to move something
// restarts the others' counts before they give the same taker more.
func (m *Member) startMeasuring() {
	m.load.from, m.load.since = m.loop.Now(), m.loop.Now()
	m.loop.After(m.config.BalanceEvery/2+time.Duration(m.config.Random()%uint64(m.config.BalanceEvery)), m.endRound)
}

func (m *Member) endRound() {
	if m.left {
		return
	}
	m.loop.After(m.config.BalanceEvery, m.endRound)
	own := m.measureUnlessStill()
	// A broker that clients may not reach would look idle for ever, and be given everything.
	takers := slices.DeleteFunc(m.takers(), func(t taker) bool { return t.unproven && !m.peers[t.id].triedAt.IsZero() })
	moves := planMoves(own, takers)
	if m.load.uneven++; len(moves) == 0 || m.load.disturbed || m.draining || m.InDoubt() || m.isHandingOver() {
		m.load.uneven, m.load.disturbed = 0, false
	} else if m.load.uneven == 1 {
		m.load.unevenAt = m.loop.Now()
	}
	// A report can be two rounds behind. One from before the imbalance may be of a pause that every broker had, as after a move.
	isStale := func(next move) bool { return m.peers[next.to].loadFrom.Before(m.load.unevenAt) }
	if m.load.uneven >= roundsBeforeMoving && !slices.ContainsFunc(moves, isStale) {
		for _, next := range moves {
			to := m.peers[next.to]
			to.triedAt = m.loop.Now()
			m.config.Logger.Info("moving a bundle to a broker with less load",
				"bundle", next.part.String(), "split", next.part != next.from.Range, "to", to.record.GetPulsarAddress())
			m.handOver(next)
		}
	}
	for _, p := range m.sortedPeers() {
		if m.ask(p); m.loop.Now().Sub(p.triedAt) > retryUnreachedAfter {
			p.triedAt = time.Time{}
		}
	}
}

// measureUnlessStill keeps very many idle topics from each costing a little, every round.
func (m *Member) measureUnlessStill() []loadedBundle {
	if m.load.still++; !m.config.Topics.IsStill() || m.load.disturbed || m.load.uneven > 0 {
		m.load.still = 0
	}
	m.load.from = m.load.since
	// The first round that is still finds what the last traffic left.
	if m.load.still <= 1 {
		m.load.own = m.measure()
	}
	m.load.since = m.loop.Now()
	return m.load.own
}

func (m *Member) measure() (own []loadedBundle) {
	now, work := m.loop.Now(), m.config.Topics.TakeWork()
	seconds := max(now.Sub(m.load.since), time.Millisecond).Seconds()
	m.load.since, m.load.total, m.load.topics = now, 0, len(work)
	byBundle := map[bundle][]loadedTopic{}
	for topic, done := range work {
		at := placeOf(topic)
		if b := m.bundles.at(at); b.broker == m.id {
			byBundle[b] = append(byBundle[b], loadedTopic{at.hash, topicLoad + int64(float64(done)/seconds)})
		}
	}
	for _, b := range slices.SortedFunc(maps.Keys(byBundle), func(a, b bundle) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.start, b.start))
	}) {
		loaded := loadedBundle{bundle: b, topics: byBundle[b], splittable: m.bundles.splitsLeft(b.namespace) > 0}
		slices.SortFunc(loaded.topics, func(a, b loadedTopic) int { return cmp.Compare(a.hash, b.hash) })
		for _, topic := range loaded.topics {
			loaded.load += topic.load
		}
		own, m.load.total = append(own, loaded), m.load.total+loaded.load
	}
	return own
}
