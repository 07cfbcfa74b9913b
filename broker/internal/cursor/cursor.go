// Package cursor records what each subscription has acknowledged. It does no I/O.
package cursor

import (
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

// Cursor is one subscription's progress. There is no cap on its holes.
type Cursor struct {
	// Every entry below mark is acknowledged, and mark itself is not.
	mark  entry.Number
	acked roaring64.Bitmap           // Only entries above mark.
	open  map[entry.Number]OpenEntry // Only entries that are not acknowledged.
	// dropped is the entries that were acknowledged by none of its consumers, nor at anybody's request.
	dropped roaring64.Bitmap

	details Details
	// sieved is one more than Sieved, or zero.
	sieved entry.Number

	// OnAck, if set, is told that some of the entries from start, and before end, may have been acknowledged in whole or part.
	OnAck func(start, end entry.Number)

	journal *journal // Nil for a cursor that is not stored.
}

// Details is what a subscription keeps besides its progress.
type Details struct {
	// Properties is never changed in place.
	Properties map[string]string
	// UnusedSinceMillis is when its last consumer left; zero while it has one.
	UnusedSinceMillis int64
	// Replicated means that its acknowledgements go to the topic's other clusters.
	Replicated bool
	// Start is where it was created, or the earliest place that it has been reset to.
	Start entry.Number
	// Unsent is for a link, and means that no entry from Start on has ever been sent.
	Unsent bool
	// Compacted means that its last consumer read so. Once any has been sent anything, Seen is set, and TombstonesFrom is that one's.
	Compacted, Seen bool
	TombstonesFrom  entry.Number
	// EarliestAt is where the log started, if it has been put at the earliest entry.
	EarliestAt entry.Number
	// Declared means that it has had the settings of a queue, and Role was the last to change them.
	Declared bool
	Role     string
	// Apart means that Pulsar's clients are sent each message alone, under an id of its own. It is
	// for good: they would take the stored ids, which are lower, for those of repeats.
	Apart bool
	// Former is the bindings that it had, oldest first, while a sieve may still need them. It is never changed in place.
	Former []Former
}

// Former is bindings that apply from where the ones before end. With no Properties, everything was taken.
type Former struct {
	Until      entry.Number
	Properties map[string]string
}

// OpenEntry is what is known of an entry that is not wholly acknowledged.
type OpenEntry struct {
	// Unacked has a bit set for each member of a batch that is not acknowledged.
	// It is nil if none is, and is never changed in place.
	Unacked      []uint64
	Redeliveries uint32
	// Freed is the members whose acknowledgement a transaction has aborted. With any, BatchSize is how many the batch has.
	BatchSize uint32
	Freed     entry.Members
	// Bound is the members that its bindings matched, unless all did. With any, BatchSize is set too.
	Bound entry.Members
	// Failures counts each member's, as far as any has one. It is never changed in place.
	Failures []uint32
	// NotBeforeMillis is when its backoff ends.
	NotBeforeMillis int64
}

// New returns a cursor that is not stored, with everything before mark acknowledged.
func New(mark entry.Number) *Cursor { return &Cursor{mark: mark} }

// Mark is the first entry that is not acknowledged.
func (c *Cursor) Mark() entry.Number { return c.mark }

// IsAcked reports whether the whole entry is acknowledged.
func (c *Cursor) IsAcked(n entry.Number) bool { return n < c.mark || c.acked.Contains(uint64(n)) }

// NextUnacked is the first entry at or after n that is not acknowledged.
func (c *Cursor) NextUnacked(n entry.Number) entry.Number {
	return NextAbsent(&c.acked, max(n, c.mark))
}

// Details returns a copy.
func (c *Cursor) Details() Details { return c.details }

// Edit changes them.
func (c *Cursor) Edit(change func(*Details)) {
	change(&c.details)
	c.journal.noteDetails()
}

// Open returns what is known of an entry that is not acknowledged.
func (c *Cursor) Open(n entry.Number) OpenEntry { return c.open[n] }

// Ack acknowledges a whole entry.
func (c *Cursor) Ack(n entry.Number) {
	switch {
	case n == c.mark:
		c.AckBefore(n + 1)
	case n > c.mark && c.acked.CheckedAdd(uint64(n)):
		delete(c.open, n)
		c.journal.noteAck(n)
		c.tell(n, n+1)
	}
}

// AckBefore acknowledges every entry below n.
func (c *Cursor) AckBefore(n entry.Number) {
	if n <= c.mark {
		return
	}
	n = c.NextUnacked(n)
	if !c.acked.IsEmpty() {
		c.acked.RemoveRange(0, uint64(n))
	}
	if int(n-c.mark) <= len(c.open) {
		for passed := c.mark; passed < n; passed++ {
			delete(c.open, passed)
		}
	} else if len(c.open) > 0 {
		maps.DeleteFunc(c.open, func(passed entry.Number, _ OpenEntry) bool { return passed < n })
	}
	from := c.mark
	c.mark = n
	c.journal.note()
	c.tell(from, n)
}

func (c *Cursor) tell(start, end entry.Number) {
	if c.OnAck != nil {
		c.OnAck(start, end)
	}
}

// AckAll acknowledges a set of entries, and returns those for which that is new.
func (c *Cursor) AckAll(entries *roaring64.Bitmap) *roaring64.Bitmap {
	fresh := roaring64.AndNot(entries, &c.acked)
	if fresh.RemoveRange(0, uint64(c.mark)); fresh.IsEmpty() {
		return fresh
	}
	c.acked.Or(fresh)
	if fresh.GetCardinality() < uint64(len(c.open)) {
		for n := range Numbers(fresh) {
			delete(c.open, n)
		}
	} else {
		maps.DeleteFunc(c.open, func(open entry.Number, _ OpenEntry) bool { return fresh.Contains(uint64(open)) })
	}
	if c.journal.noteAcks(fresh); c.OnAck != nil {
		for span := range Spans(fresh) {
			c.OnAck(span.Start, span.End)
		}
	}
	c.AckBefore(c.NextUnacked(c.mark))
	return fresh
}

// AckMembers acknowledges the members of a batch whose bits are clear or absent.
func (c *Cursor) AckMembers(n entry.Number, unacked []uint64) {
	if c.IsAcked(n) {
		return
	}
	open := c.open[n]
	left := slices.Clone(unacked)
	if open.Unacked != nil {
		left = left[:min(len(left), len(open.Unacked))]
		for i := range left {
			left[i] &= open.Unacked[i]
		}
	}
	for len(left) > 0 && left[len(left)-1] == 0 {
		left = left[:len(left)-1]
	}
	if len(left) == 0 {
		c.Ack(n)
		return
	}
	open.Unacked = left
	c.setOpen(n, open)
	c.tell(n, n+1)
}

// CountRedelivery notes that a consumer gave an entry back.
func (c *Cursor) CountRedelivery(n entry.Number) {
	if !c.IsAcked(n) {
		open := c.open[n]
		open.Redeliveries++
		c.setOpen(n, open)
	}
}

func (c *Cursor) setOpen(n entry.Number, open OpenEntry) {
	if c.open == nil {
		c.open = map[entry.Number]OpenEntry{}
	}
	c.open[n] = open
	c.journal.noteOpen(n)
}

// Reset makes n the next entry, and forgets all that was known of later ones, and which bindings it had for them.
func (c *Cursor) Reset(n entry.Number) {
	removeFrom(&c.dropped, n)
	*c = Cursor{mark: n, dropped: c.dropped, details: c.details, sieved: min(c.sieved, 1) * (n + 1), OnAck: c.OnAck, journal: c.journal}
	c.details.Former = slices.Clone(c.details.Former)
	for i := range c.details.Former {
		c.details.Former[i].Until = min(c.details.Former[i].Until, n)
	}
	c.details.Start, c.details.EarliestAt = min(c.details.Start, n), 0
	c.journal.noteReplaced()
}
