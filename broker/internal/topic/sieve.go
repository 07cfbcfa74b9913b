package topic

import (
	"maps"
	"slices"

	"github.com/varve-io/varve/broker/internal/route"
	"github.com/varve-io/varve/internal/entry"
)

// A topic's queues share a bound on the batches of which they have only a part, since each takes about 200 bytes.
// A queue that has its share leaves later entries unsieved until it has room.
const (
	mostPartBatches  = 500_000
	leastPartBatches = 1000
)

// sieve applies all of a topic's bindings to an entry at once, and acknowledges for each queue what it does not match.
type sieve struct {
	table route.Table
	// bound is numbered as the table has them.
	bound, alternates []*activeQueue
	matches           []int
	touched           []*activeQueue
}

// sieving is a queue's part in one pass.
type sieving struct {
	takesPart, isDurable bool
	// The entries from passed on have not matched.
	passed  entry.Number
	matched entry.Members
}

func (t *Topic) currentSieve() *sieve {
	qs := t.queues
	if qs.sieve != nil {
		return qs.sieve
	}
	s := &sieve{}
	for _, q := range qs.all() {
		for _, b := range q.settings.Bindings {
			s.table.Add(len(s.bound), b)
		}
		if q.sieving.isDurable = t.cursors.Get(q.name) != nil; q.settings.Binds() {
			s.bound = append(s.bound, q)
		}
		if q.settings.Unmatched {
			s.alternates = append(s.alternates, q)
		}
	}
	qs.sieve = s
	return s
}

// canSieve reports whether it has entries to apply its bindings to, and room. A length limit is a bound in itself.
func (q *activeQueue) canSieve() bool {
	t := q.topic
	return q.cursor.Sieved() < t.visibleEnd() && (q.tally != nil && !q.isFull() || q.cursor.OpenCount() < max(mostPartBatches/len(t.currentSieve().bound), leastPartBatches))
}

// sieveAll goes as far as entries are at hand.
func (t *Topic) sieveAll(fresh []entry.Entry) (advanced bool) {
	s := t.currentSieve()
	if len(s.bound) == 0 || t.queues.unsaved > 0 && !t.name.Volatile {
		return false
	}
	groups := map[entry.Number][]*activeQueue{}
	for _, q := range s.bound {
		if q.dropTrimmed(); q.canSieve() {
			groups[q.cursor.Sieved()] = append(groups[q.cursor.Sieved()], q)
		}
	}
	for _, from := range slices.Sorted(maps.Keys(groups)) {
		advanced = t.sieveFrom(from, groups[from], t.handOf(fresh)) > from || advanced
	}
	return advanced
}

func (t *Topic) sieveFrom(n entry.Number, group []*activeQueue, h *hand) (reached entry.Number) {
	s := t.queues.sieve
	for _, q := range group {
		q.sieving.takesPart, q.sieving.passed = true, n
	}
	from := n
	for end := t.visibleEnd(); n < end; n++ {
		e := h.get(n)
		if e == nil {
			break
		}
		members := t.match(e, group)
		for _, q := range s.touched {
			if q.cursor.AckRange(q.sieving.passed, n); q.sieving.matched.Count() < members {
				q.cursor.Bind(n, q.sieving.matched, e.Messages)
			}
			q.sieving.passed, q.sieving.matched = n+1, nil
		}
		s.touched = s.touched[:0]
	}
	for _, q := range group {
		if q.sieving.takesPart = false; n > from {
			q.cursor.AckRange(q.sieving.passed, n)
			q.cursor.SieveFrom(n)
		}
	}
	return n
}

func (s *sieve) give(q *activeQueue, member int) {
	if !q.sieving.takesPart {
		return
	} else if q.sieving.matched == nil {
		s.touched = append(s.touched, q)
	}
	q.sieving.matched.Add(member)
}

// match returns how many messages it could tell apart.
func (t *Topic) match(e *entry.Entry, group []*activeQueue) (members int) {
	s := t.queues.sieve
	if isNeverDelivered(e, &t.uncommitted.Aborted) {
		return 0
	}
	opened := t.open(e)
	if opened.Sealed || e.For != 0 {
		for _, q := range group {
			if q.isMeant(e) {
				s.give(q, 0)
			}
		}
		return 1
	}
	for i := range opened.Len() {
		routed := false
		s.matches = route.Match(&s.table, s.matches[:0], opened.Head(i))
		for _, index := range s.matches {
			s.give(s.bound[index], i)
			routed = routed || s.bound[index].sieving.isDurable
		}
		for j := 0; !routed && j < len(s.alternates); j++ {
			s.give(s.alternates[j], i)
		}
	}
	return opened.Len()
}

func (q *activeQueue) isMeant(e *entry.Entry) bool {
	return e.For == 0 || e.For == entry.Addressee(q.name)
}
