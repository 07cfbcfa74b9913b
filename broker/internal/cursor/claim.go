package cursor

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

// Claim is what a subscription has acknowledged in transactions that are still open. None of it is delivered meanwhile.
type Claim struct {
	Entries roaring64.Bitmap
	// Members is of batches that are not among Entries.
	Members map[entry.Number]entry.Members
}

// IsEmpty reports whether nothing is claimed.
func (c *Claim) IsEmpty() bool { return c.Entries.IsEmpty() && len(c.Members) == 0 }

// Add takes in another.
func (c *Claim) Add(other *Claim) {
	if c.Entries.Or(&other.Entries); c.Members == nil && len(other.Members) > 0 {
		c.Members = map[entry.Number]entry.Members{}
	}
	for n, members := range other.Members {
		c.Members[n] = c.Members[n].With(members)
	}
}

// Remove takes out one that was added.
func (c *Claim) Remove(other *Claim) {
	c.Entries.AndNot(&other.Entries)
	for n, members := range other.Members {
		if c.Members[n] = c.Members[n].Without(members); len(c.Members[n]) == 0 {
			delete(c.Members, n)
		}
	}
}

// Touched is the entries of which it has anything.
func (c *Claim) Touched() *roaring64.Bitmap {
	touched := c.Entries.Clone()
	for n := range c.Members {
		touched.Add(uint64(n))
	}
	return touched
}

// Unacked is the members that are not acknowledged, of an entry that has so many.
func (c *Cursor) Unacked(n entry.Number, messages uint32) entry.Members {
	if c.IsAcked(n) {
		return nil
	}
	return c.open[n].MembersOf(messages)
}

// UnackedSet is Unacked, of a batch whose Messages are known.
func (o OpenEntry) UnackedSet() entry.Members {
	if o.Unacked == nil {
		return entry.AllMembers(o.BatchSize)
	}
	return o.Unacked
}

// Free notes that a transaction which had acknowledged some members of a batch has aborted.
func (c *Cursor) Free(n entry.Number, members entry.Members, messages uint32) {
	if !c.IsAcked(n) {
		open := c.open[n]
		open.Freed, open.BatchSize = open.Freed.With(members), messages
		c.setOpen(n, open)
	}
}

// UnackedBefore is the entries below n that are not wholly acknowledged.
func (c *Cursor) UnackedBefore(n entry.Number) *roaring64.Bitmap {
	unacked := roaring64.New()
	if n > c.mark {
		unacked.AddRange(uint64(c.mark), uint64(n))
		unacked.AndNot(&c.acked)
	}
	return unacked
}
