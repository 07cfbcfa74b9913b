package topic

import (
	"cmp"
	"slices"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/units"
)

// maxWaitingEntries is a limit of every queue that has any, since its tally takes memory for each.
const maxWaitingEntries = 1_000_000

type length struct{ entries, messages, bytes int64 }

func (l *length) add(w weight, sign int64) {
	if !w.gone {
		l.entries, l.messages, l.bytes = l.entries+sign, l.messages+sign*int64(w.messages), l.bytes+sign*int64(w.bytes)
	}
}

type weight struct {
	n               entry.Number
	messages, bytes uint32
	gone            bool
}

// tally is the length of a queue. It is only in memory, and is counted again at each load.
type tally struct {
	cursor *cursor.Cursor
	// weights has the entries before next that were not acknowledged when they were counted.
	weights []weight
	next    entry.Number
	gone    int
	// waiting is the sum of the weights from front on.
	front   int
	waiting length
}

func (y *tally) indexOf(n entry.Number) int {
	i, _ := slices.BinarySearchFunc(y.weights, n, func(w weight, n entry.Number) int { return cmp.Compare(w.n, n) })
	return i
}

func (y *tally) set(i int, w weight) {
	if i >= y.front {
		y.waiting.add(y.weights[i], -1)
		y.waiting.add(w, 1)
	}
	y.weights[i] = w
}

// reweigh follows the cursor. It takes the members of a batch to be alike.
func (y *tally) reweigh(start, end entry.Number) {
	for i := y.indexOf(start); i < len(y.weights) && y.weights[i].n < end; i++ {
		w := y.weights[i]
		if w.gone {
			continue
		} else if w.gone = y.cursor.IsAcked(w.n); w.gone {
			y.gone++
		} else if left := y.cursor.Open(w.n).UnackedOf(w.messages); left < w.messages {
			w.messages, w.bytes = left, uint32(uint64(w.bytes)*uint64(left)/uint64(w.messages))
		}
		y.set(i, w)
	}
}

// startAt leaves out the entries before n.
func (y *tally) startAt(n entry.Number) {
	if y.gone > len(y.weights)/2 {
		y.weights = slices.Clone(slices.DeleteFunc(y.weights, func(w weight) bool { return w.gone }))
		y.gone, y.front, y.waiting = 0, len(y.weights), length{}
	}
	for ; y.front > 0 && y.weights[y.front-1].n >= n; y.front-- {
		y.waiting.add(y.weights[y.front-1], 1)
	}
	for ; y.front < len(y.weights) && y.weights[y.front].n < n; y.front++ {
		y.waiting.add(y.weights[y.front], -1)
	}
}

// sizes gives the bytes of each of an entry's messages.
func (q *activeQueue) sizes(e *entry.Entry) func(member int) int {
	if q.settings.MaxBytes == 0 {
		return func(int) int { return 0 }
	}
	opened := q.topic.open(e)
	if !opened.IsDivisible() {
		return func(int) int { return len(opened.Payload(0)) / int(max(e.Messages, 1)) }
	}
	return func(member int) int { return len(opened.Payload(member)) }
}

func (q *activeQueue) weigh(e *entry.Entry) weight {
	members, size := q.cursor.Unacked(e.Number, e.Messages), q.sizes(e)
	w := weight{n: e.Number, messages: min(uint32(members.Count()), e.Messages)}
	for i := range members.All() {
		w.bytes += uint32(size(i))
	}
	return w
}

// exceeds takes 1 to ask whether the limit is reached, and 0 whether it is passed.
func (q *activeQueue) exceeds(l length, more int64) bool {
	s := q.settings
	return s.MaxMessages > 0 && l.messages+more > s.MaxMessages || s.MaxBytes > 0 && l.bytes+more > s.MaxBytes || l.entries+more > maxWaitingEntries
}

// isFull is true while it refuses publishers, or cannot shed as fast as it must.
func (q *activeQueue) isFull() bool {
	if q.settings.Overflow == queue.RefusePublishers {
		return q.exceeds(q.tally.waiting, 1)
	}
	return q.exceeds(q.tally.waiting, 0)
}

// limit counts on for as long as the queue has room, or can make it.
func (q *activeQueue) limit(h *hand) {
	y := q.tally
	if y == nil {
		return
	}
	for {
		if y.startAt(q.cursor.NextUnacked(q.front())); q.isFull() {
			if q.settings.Overflow == queue.RefusePublishers || !q.shedOldest(h) {
				return
			}
			continue
		}
		if y.next = q.cursor.NextUnacked(y.next); y.next >= q.end() {
			return
		}
		e := h.get(y.next)
		if e == nil {
			return
		}
		y.weights, y.next = append(y.weights, q.weigh(e)), y.next+1
		y.waiting.add(y.weights[len(y.weights)-1], 1)
	}
}

func (q *activeQueue) shedOldest(h *hand) (progress bool) {
	y := q.tally
	if len(q.gathering) > 0 || !q.canShed() && q.fateOf(queue.Overflowed) == fateDeadLettered {
		return false
	}
	e := h.get(y.weights[y.front].n)
	if e == nil {
		return false
	}
	y.set(y.front, q.weigh(e))
	if q.vet(e, q.unclaimed(e)); q.cursor.IsAcked(e.Number) || !q.isFull() {
		return true
	}
	var oldest entry.Members
	left, size, before := y.waiting, q.sizes(e), y.waiting
	for i := range q.unclaimed(e).All() {
		oldest.Add(i)
		if left.messages, left.bytes = left.messages-1, left.bytes-int64(size(i)); !q.exceeds(left, 0) {
			break
		}
	}
	if q.shed(e, oldest, queue.Overflowed); !q.cursor.IsAcked(e.Number) {
		y.set(y.front, q.weigh(e))
	}
	return y.waiting != before
}

func (t *Topic) checkFull() {
	qs := t.queues
	i := slices.IndexFunc(qs.all(), func(q *activeQueue) bool { return q.settings.Overflow == queue.RefusePublishers && q.isFull() })
	if (i >= 0) == (qs.full != nil) {
		return
	}
	if qs.full = nil; i >= 0 {
		q := qs.all()[i]
		qs.full = refusal.New(refusal.QuotaRejects, "subscription %q of %v is full, with %d messages waiting%s, and refuses publishers until its consumers catch up",
			q.name, t.name, q.tally.waiting.messages, map[bool]string{true: " in " + units.Size(q.tally.waiting.bytes).String()}[q.settings.MaxBytes > 0])
	}
	t.checkQuotas(func() {})
}

func (t *Topic) isCounted() bool {
	return !slices.ContainsFunc(t.queues.all(), func(q *activeQueue) bool {
		return q.settings.Overflow == queue.RefusePublishers && !q.isFull() && (q.cursor.NextUnacked(q.tally.next) < q.end() || q.canSieve())
	})
}

// whenCounted keeps a producer out of a topic that has just loaded until it is known whether a queue is full.
func (t *Topic) whenCounted(then func()) {
	if t.queues == nil || t.closing || t.queues.tending.readError != nil || t.isCounted() {
		then()
		return
	}
	t.queues.tending.counted = append(t.queues.tending.counted, then)
	t.tendSoon()
}

func (w *tending) answerCounted() {
	counted := w.counted
	w.counted = nil
	for _, then := range counted {
		then()
	}
}
