package topic

import (
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/queue"
)

// orphanedAfter is how long a dead letter that is in chunks waits for its next.
const orphanedAfter = time.Minute

func (q *activeQueue) deadLetters() outbox.Key {
	return outbox.Key{Subscription: q.name, Purpose: outbox.DeadLetter}
}

// canShed holds back what can wait, while the outbox is long or a message's chunks are being looked for.
func (q *activeQueue) canShed() bool {
	return q.topic.outbox.Len(q.deadLetters()) < laneMoves && len(q.gathering) == 0
}

// unclaimed is the members that are neither acknowledged nor in an open transaction.
func (q *activeQueue) unclaimed(e *entry.Entry) entry.Members {
	members := q.cursor.Unacked(e.Number, e.Messages)
	if claim := q.topic.claimed(q.name); claim != nil && claim.Entries.Contains(uint64(e.Number)) {
		return nil
	} else if claim != nil {
		return members.Without(claim.Members[e.Number])
	}
	return members
}

// vet gives up on those of some members that have had their last delivery, or have expired. With pass, nothing of the entry is to be sent.
func (q *activeQueue) vet(e *entry.Entry, among entry.Members) (pass bool) {
	t := q.topic
	if isNeverDelivered(e, &t.uncommitted.Aborted) || !q.isMeant(e) {
		q.cursor.Drop(e.Number)
		return true
	} else if !q.isStored() {
		return false
	}
	q.shed(e, q.exhaustedAmong(e, among), queue.DeliveryLimit)
	expired, _ := q.expiredAmong(e, among)
	q.shed(e, expired, queue.Expired)
	return q.gatheringOf(e) != nil
}

func (q *activeQueue) exhaustedAmong(e *entry.Entry, among entry.Members) (exhausted entry.Members) {
	if open := q.cursor.Open(e.Number); q.settings.MaxDeliveries > 0 && len(open.Failures) > 0 {
		for i := range among.All() {
			if open.FailuresOf(i) >= uint32(q.settings.MaxDeliveries) {
				exhausted.Add(i)
			}
		}
	}
	return exhausted
}

func (q *activeQueue) shedExhausted(h *hand) {
	for !q.exhausted.IsEmpty() {
		n := entry.Number(q.exhausted.Minimum())
		if !q.cursor.IsAcked(n) {
			e := h.get(n)
			if e == nil {
				return
			}
			q.shed(e, q.exhaustedAmong(e, q.unclaimed(e)), queue.DeliveryLimit)
		}
		q.exhausted.Remove(uint64(n))
	}
}

// shed gives up on some members. Those of an entry that cannot be divided go together.
func (q *activeQueue) shed(e *entry.Entry, members entry.Members, reason queue.Reason) {
	if len(members) == 0 {
		return
	}
	t, unclaimed := q.topic, q.unclaimed(e)
	if members = members.Within(unclaimed); len(members) == 0 {
		return
	}
	divisible := e.Messages > 1 && t.open(e).IsDivisible()
	open, failed := q.cursor.Open(e.Number), members.First()
	if !divisible {
		members = unclaimed
	}
	fate := fateDropped
	if q.settings.DeadLetter != "" && (reason != queue.Overflowed || q.settings.Overflow != queue.DropOldest) {
		move := outbox.Move{Number: e.Number, Members: members, Reason: string(reason)}
		if fate = fateDeadLettered; reason == queue.Rejected {
			open.Redeliveries++
		}
		switch move.Deliveries = open.Redeliveries + open.FailuresOf(failed); {
		case e.ChunkOf != 0:
			q.startGathering(e, move)
			return
		case !divisible:
			q.addDeadLetters(move)
		default:
			for failures, alike := range open.ByFailures(members) {
				move.Members, move.Deliveries = alike, open.Redeliveries+failures
				q.addDeadLetters(move)
			}
		}
	}
	t.config.Metrics.shed.WithLabelValues(string(reason), fate).Add(float64(min(members.Count(), int(e.Messages))))
	q.remove(e, members, reason == queue.Expired || reason == queue.Overflowed)
}

func (q *activeQueue) addDeadLetters(move outbox.Move) {
	q.topic.addMove(q.deadLetters(), q.settings.DeadLetter, q.cursor.Details().Role, move)
}

// remove acknowledges members behind the consumers' backs. With onlyHere, the topic's other clusters are not told.
func (q *activeQueue) remove(e *entry.Entry, members entry.Members, onlyHere bool) {
	switch left := q.cursor.Unacked(e.Number, e.Messages).Without(members); {
	case len(left) > 0:
		q.cursor.AckMembers(e.Number, left)
		if !q.cursor.Details().Apart && q.isStored() {
			q.cursor.Edit(func(d *cursor.Details) { d.Apart = true })
			q.topic.holdUntilSaved()
		}
	case onlyHere:
		q.cursor.Drop(e.Number)
	default:
		q.cursor.Ack(e.Number)
	}
	q.settle(e.Number)
}

func (q *activeQueue) settle(n entry.Number) {
	if s := q.topic.subscriptions[q.name]; s != nil {
		s.dispatch.SettleOne(n)
		s.wakeSoon()
	}
}

// gathering is a dead letter whose chunks are being looked for, so that they all go.
type gathering struct {
	chunkOf uint64
	move    outbox.Move
	next    entry.Number
	found   []entry.Number
	// lastMillis is when the latest chunk so far was stored.
	lastMillis int64
	waiters    []func(error)
}

func (q *activeQueue) gatheringOf(e *entry.Entry) *gathering {
	if i := slices.IndexFunc(q.gathering, func(g *gathering) bool { return g.chunkOf == e.ChunkOf }); i >= 0 {
		return q.gathering[i]
	}
	return nil
}

func (q *activeQueue) startGathering(e *entry.Entry, move outbox.Move) {
	if q.gatheringOf(e) == nil {
		q.gathering = append(q.gathering, &gathering{chunkOf: e.ChunkOf, move: move, lastMillis: e.UnixMillis})
		q.topic.tendSoon()
	}
}

func (q *activeQueue) gather(h *hand) {
	q.gathering = slices.DeleteFunc(q.gathering, func(g *gathering) bool {
		if !q.findChunks(g, h) {
			return false
		}
		for _, g.move.Number = range g.found {
			q.addDeadLetters(g.move)
			q.cursor.Drop(g.move.Number)
			q.settle(g.move.Number)
		}
		q.topic.config.Metrics.shed.WithLabelValues(g.move.Reason, fateDeadLettered).Add(float64(min(len(g.found), 1)))
		g.answer(q.topic, nil)
		return true
	})
}

func (q *activeQueue) findChunks(g *gathering, h *hand) (all bool) {
	for g.next = q.cursor.NextUnacked(g.next); g.next < q.end(); g.next = q.cursor.NextUnacked(g.next + 1) {
		switch e := h.get(g.next); {
		case e == nil:
			return false
		case e.ChunkOf == g.chunkOf:
			if g.found, g.lastMillis = append(g.found, e.Number), max(g.lastMillis, e.UnixMillis); e.Messages > 0 {
				return true
			}
		case e.UnixMillis > g.lastMillis+orphanedAfter.Milliseconds():
			return true
		}
	}
	giveUp := time.UnixMilli(g.lastMillis).Add(orphanedAfter)
	if len(g.found) == 0 || !q.topic.loop.Now().Before(giveUp) {
		return true
	}
	q.topic.tendAt(giveUp)
	return false
}

func (g *gathering) answer(t *Topic, err error) {
	for _, done := range g.waiters {
		t.loop.Post(func() { done(err) })
	}
}

func (q *activeQueue) stopGathering(cause error) {
	for _, g := range q.gathering {
		g.answer(q.topic, cause)
	}
	q.gathering = nil
}
