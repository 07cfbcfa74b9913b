package cursor

import (
	"iter"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

// NoSieve is the Sieved of a cursor that has no bindings.
const NoSieve entry.Number = math.MaxInt64

// Sieved is the first entry that its bindings have yet to be applied to. None from there on may be delivered.
func (c *Cursor) Sieved() entry.Number {
	if c.sieved == 0 {
		return NoSieve
	}
	return max(c.sieved-1, c.mark)
}

// SieveFrom sets that.
func (c *Cursor) SieveFrom(n entry.Number) {
	if c.sieved = 0; n != NoSieve {
		c.sieved = n + 1
	}
	c.journal.note()
}

// AckRange acknowledges the entries from start, up to and not including end.
func (c *Cursor) AckRange(start, end entry.Number) {
	switch {
	case start >= end:
	case start <= c.mark:
		c.AckBefore(end)
	case start+1 == end:
		c.Ack(start)
	default:
		var entries roaring64.Bitmap
		entries.AddRange(uint64(start), uint64(end))
		c.AckAll(&entries)
	}
}

// Bind acknowledges all but some members of a batch, and remembers which those were.
func (c *Cursor) Bind(n entry.Number, members entry.Members, of uint32) {
	if c.IsAcked(n) {
		return
	}
	open := c.open[n]
	if open.Bound, open.BatchSize = members, of; open.Unacked != nil {
		members = members.Within(open.Unacked)
	}
	if open.Unacked = members; len(members) == 0 {
		c.Ack(n)
		return
	}
	c.setOpen(n, open)
	c.tell(n, n+1)
}

// NoteSize remembers how many members a batch has.
func (c *Cursor) NoteSize(n entry.Number, of uint32) {
	if open := c.open[n]; open.BatchSize != of && !c.IsAcked(n) {
		open.BatchSize = of
		c.setOpen(n, open)
	}
}

// OpenCount is how many entries it knows more of than that they are not acknowledged.
func (c *Cursor) OpenCount() int { return len(c.open) }

// FailuresOf is how many deliveries of a member have failed, where those are counted apart.
func (o OpenEntry) FailuresOf(member int) uint32 {
	if member < len(o.Failures) {
		return o.Failures[member]
	}
	return 0
}

// ByFailures cuts some members into runs that have failed equally often, and so keeps their order. Each run is a
// bitmap from the batch's start, so past a bound on those the rest is one run, under its highest count.
func (o OpenEntry) ByFailures(members entry.Members) iter.Seq2[uint32, entry.Members] {
	return func(yield func(uint32, entry.Members) bool) {
		if len(o.Failures) == 0 {
			yield(0, members)
			return
		}
		const mostWords = 1 << 17
		var run entry.Members
		failures, words := o.FailuresOf(members.First()), 0
		for i := range members.All() {
			if words >= mostWords {
				failures = max(failures, o.FailuresOf(i))
			} else if o.FailuresOf(i) != failures {
				if !yield(failures, run) {
					return
				}
				run, failures, words = nil, o.FailuresOf(i), words+len(run)
			}
			run.Add(i)
		}
		yield(failures, run)
	}
}

// CountFailure returns the most that any of the members has had now.
func (c *Cursor) CountFailure(n entry.Number, members entry.Members) (most uint32) {
	if c.IsAcked(n) {
		return 0
	}
	open := c.open[n]
	open.Failures = slices.Concat(open.Failures, make([]uint32, max(members.End()-len(open.Failures), 0)))
	for i := range members.All() {
		open.Failures[i]++
		most = max(most, open.Failures[i])
	}
	c.setOpen(n, open)
	return most
}

// Failing gives the entries of which a member has failed so often.
func (c *Cursor) Failing(times uint32) *roaring64.Bitmap {
	failing := roaring64.New()
	for n, open := range c.open {
		if len(open.Failures) > 0 && slices.Max(open.Failures) >= times {
			failing.Add(uint64(n))
		}
	}
	return failing
}

// BackOff keeps an entry from being delivered before a time.
func (c *Cursor) BackOff(n entry.Number, untilMillis int64) {
	if open := c.open[n]; !c.IsAcked(n) {
		open.NotBeforeMillis = untilMillis
		c.setOpen(n, open)
	}
}
