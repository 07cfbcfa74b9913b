package topic

import (
	"math"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/entry"
)

const (
	never = math.MaxInt64
	// lookEvery is how often a queue whose consumers keep taking its oldest message looks at the next.
	lookEvery = 100 * time.Millisecond
)

// oldestWaiting is the entry that a queue last found to have nothing expired in it.
type oldestWaiting struct {
	n             entry.Number
	expiresMillis int64
	lookedAt      time.Time
}

// deadLettering gives the cursors whose queues apply the topic's own time to live, by making dead letters.
func (t *Topic) deadLettering() map[*cursor.Cursor]bool {
	if t.queues == nil {
		return nil
	}
	cursors := map[*cursor.Cursor]bool{}
	for _, q := range t.queues.all() {
		cursors[q.cursor] = q.settings.DeadLetter != ""
	}
	return cursors
}

// lifetimeMillis is that of a message which has none of its own.
func (q *activeQueue) lifetimeMillis() int64 {
	lifetime := int64(never)
	if ttl := q.settings.TTL; ttl > 0 {
		lifetime = ttl.Milliseconds()
	}
	if ttl := q.topic.upkeep.lifetime; ttl > 0 && q.settings.DeadLetter != "" {
		lifetime = min(lifetime, ttl.Milliseconds())
	}
	return lifetime
}

// expiredAmong also gives the time at which the first of the others expires.
func (q *activeQueue) expiredAmong(e *entry.Entry, among entry.Members) (expired entry.Members, nextMillis int64) {
	born, now, usual := max(e.UnixMillis, e.DueMillis), q.topic.loop.Now().UnixMilli(), q.lifetimeMillis()
	endOf := func(lifetime int64) int64 { return born + min(lifetime, never-born) }
	if nextMillis = endOf(usual); nextMillis <= now {
		return among, never
	} else if !e.HasTTL && !e.Batch {
		return nil, nextMillis
	}
	opened := q.topic.open(e)
	if !opened.HasTTL {
		return nil, nextMillis
	}
	for i := range among.All() {
		text, has := opened.Head(i).Property(queue.PropertyTTL)
		if !has {
			continue
		}
		// One that cannot be read loses nothing. One of zero gives a consumer that is waiting no chance, so it is none too.
		if own, err := queue.ParseDuration(string(text)); err != nil || own <= 0 {
			continue
		} else if end := endOf(own.Milliseconds()); end <= now {
			expired.Add(i)
		} else {
			nextMillis = min(nextMillis, end)
		}
	}
	return expired, nextMillis
}

// firstWaiting passes over what is not yet due.
func (q *activeQueue) firstWaiting() entry.Number {
	n, pending := q.cursor.NextUnacked(q.front()), &q.topic.delays.Pending
	for !pending.IsEmpty() && pending.Contains(uint64(n)) {
		n = q.cursor.NextUnacked(cursor.NextAbsent(pending, n))
	}
	return n
}

// expire works from the front of the queue. A message behind one that lives longer goes once it gets there.
func (q *activeQueue) expire(h *hand) {
	t, o, now := q.topic, &q.oldest, q.topic.loop.Now()
	if again := o.lookedAt.Add(lookEvery); now.Before(again) && now.UnixMilli() < o.expiresMillis {
		if q.cursor.Mark() < q.end() {
			t.tendAt(time.UnixMilli(min(again.UnixMilli()+1, o.expiresMillis)))
		}
		return
	}
	for n := q.firstWaiting(); n < q.end() && q.canShed(); n = q.firstWaiting() {
		if n != o.n || now.UnixMilli() >= o.expiresMillis {
			e := h.get(n)
			if e == nil {
				return
			} else if q.vet(e, q.unclaimed(e)); q.cursor.IsAcked(n) {
				continue
			}
			expired, next := q.expiredAmong(e, q.unclaimed(e))
			if *o = (oldestWaiting{n, next, now}); len(expired) > 0 {
				o.expiresMillis = now.Add(lookEvery).UnixMilli() // It is being gathered, or has just expired.
			}
		}
		if o.expiresMillis != never {
			t.tendAt(time.UnixMilli(min(o.expiresMillis, now.Add(clockCheckEvery).UnixMilli())))
		}
		return
	}
}

// relearnExpiry follows a change of the topic's time to live.
func (t *Topic) relearnExpiry() {
	if t.queues == nil {
		return
	}
	for _, q := range t.queues.all() {
		q.oldest = oldestWaiting{n: -1}
	}
	t.tendSoon()
}
