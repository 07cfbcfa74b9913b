package topic

import (
	"maps"
	"slices"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/route"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/queuerule"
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
	// eras is numbered as the table has them. alternates has those that take what is unmatched, or everything.
	eras, alternates []era
	bound            []*activeQueue
	matches          []int
	touched          []*activeQueue
}

// era is one set of a queue's bindings, with the entries that were stored while it had them.
type era struct {
	*activeQueue
	from, until entry.Number
	takesAll    bool
}

func (e *era) has(n entry.Number) bool { return e.from <= n && n < e.until }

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
		q.sieving.isDurable = t.cursors.Get(q.name) != nil
		from := q.cursor.Details().Start
		for _, former := range q.cursor.Details().Former {
			settings, _ := queue.Parse(former.Properties) // What cannot be read takes everything.
			s.add(era{q, from, former.Until, settings == nil}, settings)
			from = max(from, former.Until)
		}
		if q.cursor.Sieved() != cursor.NoSieve {
			s.add(era{q, from, cursor.NoSieve, !queuerule.Binds(q.settings)}, q.settings)
			s.bound = append(s.bound, q)
		}
	}
	qs.sieve = s
	return s
}

func (s *sieve) add(e era, settings *queue.Settings) {
	if e.takesAll || settings.Unmatched {
		s.alternates = append(s.alternates, e)
	}
	if !e.takesAll {
		for _, b := range settings.Bindings {
			s.table.Add(len(s.eras), b)
		}
		s.eras = append(s.eras, e)
	}
}

// keepFormerBindings comes before a subscription's are changed. They go on applying to what is stored by now, for
// as long as its own sieve, or that of a queue which takes what is unmatched, has yet to get there.
func (t *Topic) keepFormerBindings(name string, c *cursor.Cursor, next *queue.Settings) {
	const mostFormer = 16
	needed := c.Sieved()
	for _, q := range t.ensureQueues().all() {
		if q.settings.Unmatched || len(q.cursor.Details().Former) > 0 {
			needed = min(needed, q.cursor.Sieved())
		}
	}
	former := slices.DeleteFunc(slices.Clone(c.Details().Former), func(f cursor.Former) bool { return f.Until <= needed })
	if had := bindingsOf(t.settingsOf(name)); needed < t.log.End() && !maps.Equal(had, bindingsOf(next)) {
		former = append(former, cursor.Former{Until: t.log.End(), Properties: had})
	}
	if len(former) > mostFormer {
		// To take too much loses nothing.
		former = former[1:]
		former[0].Properties = nil
	}
	c.Edit(func(d *cursor.Details) { d.Former = former })
}

// endSieveIfDone is for a subscription that has no bindings any more, and reports whether those it had are done with.
func endSieveIfDone(c *cursor.Cursor) bool {
	former := c.Details().Former
	done := len(former) == 0 || c.Sieved() >= former[len(former)-1].Until
	if done {
		c.SieveFrom(cursor.NoSieve)
	}
	return done
}

// bindingsOf gives them as properties, or nil for none.
func bindingsOf(settings *queue.Settings) map[string]string {
	if settings == nil || !queuerule.Binds(settings) {
		return nil
	}
	return queue.Settings{Bindings: settings.Bindings, Unmatched: settings.Unmatched}.Properties()
}

// canSieve reports whether it has entries to apply its bindings to, and room. A length limit is a bound in itself.
func (q *activeQueue) canSieve() bool {
	t := q.topic
	return q.cursor.Sieved() < t.visibleEnd() && (q.tally != nil && !q.isFull() || q.cursor.OpenCount() < max(mostPartBatches/len(t.currentSieve().bound), leastPartBatches))
}

// sieveAll goes as far as entries are at hand.
func (t *Topic) sieveAll(fresh []entry.Entry) (advanced bool) {
	for _, q := range t.currentSieve().bound {
		if !queuerule.Binds(q.settings) && endSieveIfDone(q.cursor) {
			t.queues.sieve, advanced = nil, true
		}
	}
	s := t.currentSieve()
	if len(s.bound) == 0 || t.queues.unsaved > 0 && !t.name.Volatile {
		return advanced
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
	from, enough := n, t.decodedBytes()+strideBytes
	for end := t.visibleEnd(); n < end; n++ {
		if t.decodedBytes() >= enough && !t.name.Volatile {
			t.tendSoon()
			break
		}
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
			if era := &s.eras[index]; era.has(e.Number) {
				s.give(era.activeQueue, i)
				routed = routed || era.sieving.isDurable
			}
		}
		for j := range s.alternates {
			if era := &s.alternates[j]; (!routed || era.takesAll) && era.has(e.Number) {
				s.give(era.activeQueue, i)
			}
		}
	}
	return opened.Len()
}

func (q *activeQueue) isMeant(e *entry.Entry) bool {
	return e.For == 0 || e.For == entry.Addressee(q.name)
}
