package uncommitted

import (
	"errors"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
)

// These keep two transactions from both acting on one message.
var (
	errAcked   = errors.New("it has been acknowledged already")
	errClaimed = errors.New("another transaction has acknowledged it, and is still open")
)

// Ack is one acknowledgement in a transaction.
type Ack struct {
	Number entry.Number
	// Messages is how many the entry has. It is needed only if Unacked is not empty, or IsSplit.
	Messages uint32
	// Unacked, if not empty, is the members that it leaves out.
	Unacked entry.Members
	// End is one more than the last member that it names, or zero if its client does not say.
	End uint32
	// Cumulative also takes everything earlier.
	Cumulative bool
}

// IsSplit reports whether an entry's members differ in being acknowledged or claimed.
func (t *Table) IsSplit(subscription string, c *cursor.Cursor, n entry.Number) bool {
	claimed := t.Claimed[subscription]
	return c.Open(n).Unacked != nil || c.Open(n).Freed != nil || claimed != nil && claimed.Members[n] != nil
}

// Weigh returns what an acknowledgement adds to its transaction's claim, or why it must not. A repeat adds nothing.
func (t *Table) Weigh(id entry.TxnID, subscription string, c *cursor.Cursor, ack Ack) (*Claim, error) {
	all, own, more := &cursor.Claim{}, &cursor.Claim{}, &Claim{}
	if claimed := t.Claimed[subscription]; claimed != nil {
		all = claimed
	}
	if share := t.open[id]; share != nil && share.Claims[subscription] != nil {
		own = &share.Claims[subscription].Claim
	}
	n := ack.Number
	if ack.Cumulative {
		earlier := c.UnackedBefore(n)
		if earlier.AndNot(&own.Entries); earlier.Intersects(&all.Entries) || sharesABatch(earlier, all, own) {
			return nil, errClaimed
		}
		more.Entries.Or(earlier)
	}
	switch {
	case own.Entries.Contains(uint64(n)):
		return more, nil
	case all.Entries.Contains(uint64(n)):
		return nil, errClaimed
	case c.IsAcked(n):
		return nil, errAcked
	case len(ack.Unacked) == 0 && !t.IsSplit(subscription, c, n):
		more.Entries.Add(uint64(n))
		return more, nil
	}
	named := entry.AllMembers(max(ack.Messages, 1)).Without(ack.Unacked)
	wanted, others := named.Within(c.Unacked(n, ack.Messages)), all.Members[n].Without(own.Members[n])
	switch {
	case len(wanted.Within(others)) > 0:
		return nil, errClaimed
	case len(wanted) == 0 && len(named) > 0 || !ack.Cumulative && len(named.Without(wanted).Without(own.Members[n])) > 0:
		return nil, errAcked
	case len(named) == 0 && !ack.Cumulative || ack.End > max(ack.Messages, 1): // Compaction has cut a member off since.
		return nil, errAcked
	case len(wanted) > 0:
		more.Members, more.Sizes = map[entry.Number]entry.Members{n: wanted}, map[entry.Number]uint32{n: ack.Messages}
	}
	return more, nil
}

func sharesABatch(entries *roaring64.Bitmap, all, own *cursor.Claim) bool {
	for n, members := range all.Members {
		if entries.Contains(uint64(n)) && len(members.Without(own.Members[n])) > 0 {
			return true
		}
	}
	return false
}

// Abort notes which members were claimed.
func (c *Claim) Abort(in *cursor.Cursor) {
	for n, members := range c.Members {
		in.Free(n, members, c.Sizes[n])
	}
}

// Commit acknowledges what was claimed.
func (c *Claim) Commit(in *cursor.Cursor) {
	in.AckAll(&c.Entries)
	if len(c.Members) == 0 {
		return
	}
	// In order, since the cursor tells of each.
	for _, n := range slices.Sorted(maps.Keys(c.Members)) {
		if left := in.Unacked(n, c.Sizes[n]).Without(c.Members[n]); len(left) > 0 {
			in.AckMembers(n, left)
		} else {
			in.Ack(n)
		}
	}
}
