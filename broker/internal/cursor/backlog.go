package cursor

import (
	"math/bits"
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

// Backlog is how many entries before end are not wholly acknowledged.
func (c *Cursor) Backlog(end entry.Number) int64 {
	return int64(end-c.mark) - int64(c.acked.GetCardinality())
}

// AfterUnacked is the entry that follows the first count unacknowledged ones, or end.
func (c *Cursor) AfterUnacked(count int64, end entry.Number) entry.Number {
	return c.mark + entry.Number(sort.Search(int(end-c.mark), func(ahead int) bool {
		return ahead > 0 && int64(ahead)-int64(c.acked.Rank(uint64(c.mark)+uint64(ahead)-1)) >= count || count <= 0
	}))
}

// AckedSpans lists the runs of acknowledged entries after the mark, and whether that is all of them.
func (c *Cursor) AckedSpans(most int) (spans []Span, all bool) {
	for span := range Spans(&c.acked) {
		if len(spans) == most {
			return spans, false
		}
		spans = append(spans, span)
	}
	return spans, true
}

// Unsettled gives the entries before end of which nothing is acknowledged, and counts the messages that are left of the others.
func (c *Cursor) Unsettled(end entry.Number) (whole *roaring64.Bitmap, parts int64) {
	whole = c.UnackedBefore(end)
	for n, open := range c.open {
		if open.Unacked != nil && n < end {
			whole.Remove(uint64(n))
			parts += int64(entry.Members(open.Unacked).Count())
		}
	}
	return whole, parts
}

// UnackedOf is how many of an entry's messages are not acknowledged.
func (o OpenEntry) UnackedOf(messages uint32) uint32 {
	if o.Unacked == nil {
		return messages
	}
	unacked := 0
	for _, word := range o.Unacked {
		unacked += bits.OnesCount64(word)
	}
	return min(messages, uint32(unacked))
}

// MembersOf is those messages. A chunk counts as one.
func (o OpenEntry) MembersOf(messages uint32) entry.Members {
	all := entry.AllMembers(max(messages, 1))
	if o.Unacked == nil {
		return all
	}
	return all.Within(o.Unacked)
}

// UnackedAmong counts the entries of a set that are not wholly acknowledged.
func (c *Cursor) UnackedAmong(set *roaring64.Bitmap) int64 {
	count := set.GetCardinality() - set.AndCardinality(&c.acked)
	if c.mark > 0 {
		count -= set.Rank(uint64(c.mark - 1))
	}
	return int64(count)
}
