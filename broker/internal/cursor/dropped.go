package cursor

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

// To drop an entry is to acknowledge it for a reason that holds only in this cluster, such as expiry.
// Every cursor remembers those, since it may be replicated later.

// Drop takes one entry.
func (c *Cursor) Drop(n entry.Number) {
	if c.IsAcked(n) {
		return
	}
	if c.Ack(n); c.journal != nil {
		c.dropped.Add(uint64(n))
		c.journal.noteDropped().Add(uint64(n))
	}
}

// DropAll takes a set.
func (c *Cursor) DropAll(entries *roaring64.Bitmap) {
	if fresh := c.AckAll(entries); c.journal != nil && !fresh.IsEmpty() {
		c.dropped.Or(fresh)
		c.journal.noteDropped().Or(fresh)
	}
}

// DropRange takes the entries from start, up to and not including end. start must not be acknowledged.
func (c *Cursor) DropRange(start, end entry.Number) {
	if c.journal == nil && start == c.mark {
		c.AckBefore(end)
		return
	}
	var entries roaring64.Bitmap
	entries.AddRange(uint64(start), uint64(end))
	c.DropAll(&entries)
}

// DropBefore takes every entry below n that is not spared, which may be nil.
func (c *Cursor) DropBefore(n entry.Number, spared *roaring64.Bitmap) {
	if n <= c.mark {
		return
	}
	var entries roaring64.Bitmap
	if entries.AddRange(uint64(c.mark), uint64(n)); spared != nil {
		entries.AndNot(spared)
	}
	c.DropAll(&entries)
}

// StartPast has a stored cursor that is new start as if it had been created after a set.
func (c *Cursor) StartPast(entries *roaring64.Bitmap) {
	c.DropAll(entries)
	c.details.Start = c.mark
	c.dropped.RemoveRange(0, uint64(c.mark))
	c.journal.noteReplaced()
}

// Disown takes all that a stored cursor has acknowledged for dropped.
func (c *Cursor) Disown() {
	c.dropped.Or(&c.acked)
	c.dropped.AddRange(uint64(c.details.Start), uint64(c.mark))
	c.journal.noteReplaced()
}

// EarnedUpTo is the first entry that was ever dropped, or n if that is earlier.
func (c *Cursor) EarnedUpTo(n entry.Number) entry.Number {
	if c.dropped.IsEmpty() {
		return n
	}
	return min(n, entry.Number(c.dropped.Minimum()))
}

// ForgetDropped frees what is known of the entries below n, apart from the first. It need not be saved.
func (c *Cursor) ForgetDropped(n entry.Number) {
	if first := c.EarnedUpTo(n); first < n {
		c.dropped.RemoveRange(uint64(first)+1, uint64(n))
	}
}

// Ahead returns the first entries, up to a count, that c has acknowledged and other has not, and those of them that were not dropped.
func (c *Cursor) Ahead(other *Cursor, most uint64) (all, earned *roaring64.Bitmap) {
	all = c.acked.Clone()
	if other.mark < c.mark {
		all.AddRange(uint64(other.mark), uint64(c.mark))
	}
	all.RemoveRange(0, uint64(other.mark))
	all.AndNot(&other.acked)
	earned = roaring64.AndNot(all, &c.dropped)
	if earned.GetCardinality() > most {
		beyond, _ := earned.Select(most) // It has that many.
		removeFrom(all, entry.Number(beyond))
		removeFrom(earned, entry.Number(beyond))
	}
	return all, earned
}
