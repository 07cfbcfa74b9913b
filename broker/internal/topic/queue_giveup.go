package topic

import (
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/entry"
)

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
	if reason == queue.Rejected {
		open.Redeliveries++
	}
	move := outbox.Move{Number: e.Number, Members: members, Reason: string(reason), Deliveries: open.Redeliveries + open.FailuresOf(failed)}
	switch {
	case e.ChunkOf != 0 && t.queueOf(q.name) == q && q.isStored():
		q.startGathering(e, move)
		return
	case q.fateOf(reason) == fateDropped:
	case !divisible:
		q.addDeadLetters(move)
	default:
		for failures, alike := range open.ByFailures(members) {
			move.Members, move.Deliveries = alike, open.Redeliveries+failures
			q.addDeadLetters(move)
		}
	}
	t.config.Metrics.shed.WithLabelValues(string(reason), q.fateOf(reason)).Add(float64(min(members.Count(), int(e.Messages))))
	q.remove(e, members, holdsOnlyHere(reason))
}

func (q *activeQueue) fateOf(reason queue.Reason) string {
	if q.settings.DeadLetter == "" || reason == queue.Overflowed && q.settings.Overflow == queue.DropOldest {
		return fateDropped
	}
	return fateDeadLettered
}

func holdsOnlyHere(reason queue.Reason) bool {
	return reason == queue.Expired || reason == queue.Overflowed
}

func (q *activeQueue) addDeadLetters(move outbox.Move) {
	q.topic.addMove(q.deadLetters(), q.settings.DeadLetter, q.cursor.Details().Role, move)
}

// remove acknowledges members behind the consumers' backs. With onlyHere, the topic's other clusters are not told.
func (q *activeQueue) remove(e *entry.Entry, members entry.Members, onlyHere bool) {
	switch left := q.cursor.Unacked(e.Number, e.Messages).Without(members); {
	case len(left) > 0:
		q.cursor.AckMembers(e.Number, left)
		q.topic.sendApart(q.name, q.cursor)
	case onlyHere:
		q.cursor.Drop(e.Number)
	default:
		q.cursor.Ack(e.Number)
	}
	q.settle(e.Number)
}

func (q *activeQueue) settle(n entry.Number) {
	if s := q.topic.subscriptions.named(q.name); s != nil {
		s.dispatch.SettleOne(n)
		s.wakeSoon()
	}
}
