package topic

import (
	"math"
	"time"

	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// lookupsPerTurn keeps a long backlog that is cached from holding up the loop.
const lookupsPerTurn = 4

// tending does what queues need done whether or not they have consumers. Each job goes as far as entries are at
// hand, and says which it needs next. The topic reads those in turn, one at a time.
type tending struct {
	alarm           alarm
	posted, reading bool
	needs           []entry.Number
	turn, retries   int
	readError       error
	// counted is the producers that wait to learn whether a queue is full.
	counted []func()
}

// hand is the entries that one job has without a read.
type hand struct {
	topic          *Topic
	fresh, current []entry.Entry
	lookups        int
}

func (t *Topic) handOf(fresh []entry.Entry) *hand { return &hand{topic: t, fresh: fresh} }

func entryAmong(entries []entry.Entry, n entry.Number) *entry.Entry {
	if len(entries) == 0 || n < entries[0].Number || n > entries[len(entries)-1].Number {
		return nil
	}
	return &entries[n-entries[0].Number]
}

// get gives nil if the job must stop. It is then run again.
func (h *hand) get(n entry.Number) *entry.Entry {
	if e := entryAmong(h.fresh, n); e != nil {
		return e
	} else if e := entryAmong(h.current, n); e != nil {
		return e
	} else if h.lookups++; h.lookups > lookupsPerTurn {
		h.topic.tendSoon()
		return nil
	}
	if h.current = h.topic.log.Cached(n); len(h.current) == 0 {
		h.topic.queues.tending.needs = append(h.topic.queues.tending.needs, n)
	}
	return entryAmong(h.current, n)
}

func (t *Topic) tendSoon() {
	if t.queues == nil || t.queues.tending.posted || !t.started {
		return
	}
	t.queues.tending.posted = true
	t.loop.Post(func() {
		t.queues.tending.posted = false
		t.tendAll(nil)
	})
}

func (t *Topic) tendAt(at time.Time) {
	// Times are by the wall clock, which may be set while a long timer runs.
	if soon := t.loop.Now().Add(clockCheckEvery); at.After(soon) {
		at = soon
	}
	if a := &t.queues.tending.alarm; !a.ringsBy(at) && !t.closing {
		a.setBy(t.loop, at, t.tendSoon)
	}
}

func (t *Topic) tendAll(read []entry.Entry) {
	if t.closing {
		return
	}
	if t.sieveAll(read) {
		for s := range t.subscriptions.all {
			s.dispatch.Wake(read)
			s.tellIfEnded()
		}
	}
	if t.tend(read); t.upkeep.unwanted && !t.hasClients() {
		t.advanceOffload()
	}
}

// tend follows the sieve and the consumers, so that a limit counts only what nobody could take.
func (t *Topic) tend(fresh []entry.Entry) {
	qs := t.queues
	for _, q := range qs.all() {
		if h := (hand{topic: t, fresh: fresh}); q.isStored() {
			q.dropTrimmed()
			q.shedExhausted(&h)
			q.gather(&h)
			q.forward(&h)
			q.expire(&h)
			q.limit(&h)
		}
	}
	t.checkFull()
	t.startMoves()
	if w := &qs.tending; len(w.needs) > 0 && !w.reading {
		w.turn++
		t.readToTend(w.needs[w.turn%len(w.needs)])
	}
	if qs.tending.needs = qs.tending.needs[:0]; t.isCounted() {
		qs.tending.answerCounted()
	}
}

func (t *Topic) readToTend(n entry.Number) {
	w, memory, cost := &t.queues.tending, t.config.Memory.Deliveries, t.log.ReadCost(n)
	w.reading = true
	taken := func(entries []entry.Entry, err error) {
		defer memory.Release(cost)
		if w.readError = err; err == nil || t.closing {
			w.reading, w.retries = false, 0
			t.tendAll(entries)
			return
		}
		w.answerCounted()
		w.retries++
		t.loop.After(loop.Backoff(w.retries), func() {
			w.reading = false
			t.tendSoon()
		})
	}
	memory.AcquireThen(cost, func() {
		t.loop.Post(func() {
			if t.closing || n < t.log.Start() {
				taken(nil, nil)
			} else {
				t.log.Read(n, math.MaxInt64, taken)
			}
		})
	})
}

// dropTrimmed is for a cursor that was moved back while its entries were being deleted.
func (q *activeQueue) dropTrimmed() { q.cursor.DropBefore(q.topic.log.Start(), nil) }

// end is the first entry that is not yet in the queue.
func (q *activeQueue) end() entry.Number { return min(q.topic.visibleEnd(), q.cursor.Sieved()) }

// front is where the entries begin that no consumer has been offered.
func (q *activeQueue) front() entry.Number {
	if s := q.topic.subscriptions.named(q.name); s != nil && q.settings.Forward == "" {
		return max(s.dispatch.Unsent(), q.cursor.Mark())
	}
	return q.cursor.Mark()
}

// forward hands the queue's messages to the outbox.
func (q *activeQueue) forward(h *hand) {
	t, key := q.topic, outbox.Key{Subscription: q.name, Purpose: outbox.Forward}
	for n := q.cursor.Mark(); q.settings.Forward != "" && n < q.end() && t.outbox.Len(key) < laneMoves && q.canShed(); n = q.cursor.NextUnacked(n + 1) {
		e := h.get(n)
		if e == nil {
			return
		} else if q.vet(e, q.unclaimed(e)) {
			continue
		}
		if members := q.unclaimed(e); len(members) > 0 {
			t.addMove(key, q.settings.Forward, q.cursor.Details().Role, outbox.Move{Number: n, Members: members})
			q.remove(e, members, false)
		}
	}
}

// queuesWant is the earliest entry that tending is about to need.
func (t *Topic) queuesWant() entry.Number {
	wanted := t.outbox.Oldest()
	for _, q := range t.queues.all() {
		if q.canSieve() {
			wanted = min(wanted, q.cursor.Sieved())
		}
		if q.settings.Forward != "" {
			wanted = min(wanted, q.cursor.Mark())
		}
	}
	return wanted
}

func (t *Topic) isTending() bool {
	return t.queues != nil && (t.queues.tending.reading || t.queues.tending.posted || !t.outbox.IsEmpty())
}

// queuesDue is when a topic at rest must be loaded for its queues, in Unix milliseconds, or zero.
func (t *Topic) queuesDue() int64 {
	if t.queues == nil {
		return 0
	}
	const now = 1
	due := int64(never)
	for _, q := range t.queues.all() {
		if !q.isStored() {
			continue
		} else if q.canSieve() || !q.exhausted.IsEmpty() || len(q.gathering) > 0 || q.settings.Forward != "" && q.cursor.Mark() < q.end() {
			return now
		}
		if n := q.firstWaiting(); n < q.end() && n != q.oldest.n {
			return now
		} else if n < q.end() {
			due = min(due, q.oldest.expiresMillis)
		}
		if at, pending := t.delays.NextDue(); pending && q.settings.DeadLetter != "" {
			due = min(due, at.UnixMilli())
		}
	}
	if !t.outbox.IsEmpty() {
		return now
	}
	return due % never
}
