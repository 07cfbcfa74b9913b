package uncommitted

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
)

// journal is what has changed since the last Delta.
type journal struct {
	added        shares
	ended        []entry.TxnID
	unsubscribed []string
	aborted      roaring64.Bitmap
}

// Tag implements state.Section.
func (*Table) Tag() int { return 6 }

// Snapshot implements state.Section.
func (t *Table) Snapshot() []byte {
	if t.through == 0 && len(t.open) == 0 {
		return nil
	}
	return t.encode(&journal{added: t.open}, &t.Aborted)
}

// Delta implements state.Section. While it is empty, no entry since the last was in a transaction.
func (t *Table) Delta() []byte {
	j := &t.unsaved
	if len(j.added)+len(j.ended)+len(j.unsubscribed) == 0 {
		return nil
	}
	delta := t.encode(j, &j.aborted)
	*j = journal{}
	return delta
}

func (t *Table) encode(j *journal, aborted *roaring64.Bitmap) []byte {
	section := statepb.Uncommitted{Through: int64(t.through), Unsubscribed: j.unsubscribed, Aborted: cursor.EncodeSet(aborted)}
	for _, id := range j.ended {
		section.Ended = append(section.Ended, uint64(id))
	}
	for _, id := range slices.Sorted(maps.Keys(j.added)) {
		share := j.added[id]
		stored := &statepb.Share{Transaction: uint64(id), Entries: cursor.EncodeSet(&share.Entries)}
		for _, subscription := range slices.Sorted(maps.Keys(share.Claims)) {
			stored.Claims = append(stored.Claims, share.Claims[subscription].encode(subscription))
		}
		section.Shares = append(section.Shares, stored)
	}
	encoded, _ := section.MarshalVT() // It cannot fail.
	return encoded
}

func (c *Claim) encode(subscription string) *statepb.Claim {
	stored := &statepb.Claim{Subscription: subscription, Entries: cursor.EncodeSet(&c.Entries)}
	for _, n := range slices.Sorted(maps.Keys(c.Members)) {
		stored.Batches = append(stored.Batches, &statepb.Claim_Batch{Number: int64(n), Members: c.Members[n], Messages: c.Sizes[n]})
	}
	return stored
}

// Apply implements state.Section.
func (t *Table) Apply(data []byte) error {
	if err := t.apply(data); err != nil {
		return fmt.Errorf("cannot decode the open transactions: %w", err)
	}
	return nil
}

func (t *Table) apply(data []byte) error {
	var section statepb.Uncommitted
	if err := section.UnmarshalVT(data); err != nil {
		return err
	}
	if err := cursor.CheckNumbers(section.GetThrough()); err != nil {
		return err
	}
	t.through = max(t.through, entry.Number(section.GetThrough()))
	for _, id := range section.GetEnded() {
		t.remove(entry.TxnID(id))
	}
	for _, subscription := range section.GetUnsubscribed() {
		t.unsubscribe(subscription)
	}
	for _, stored := range section.GetShares() {
		if err := t.applyShare(stored); err != nil {
			return err
		}
	}
	return cursor.DecodeEntriesInto(&t.Aborted, section.GetAborted())
}

func (t *Table) applyShare(stored *statepb.Share) error {
	id := entry.TxnID(stored.GetTransaction())
	entries := &t.open.of(id).Entries
	if !entries.IsEmpty() {
		t.firsts.Remove(entries.Minimum())
	}
	if err := cursor.DecodeEntriesInto(entries, stored.GetEntries()); err != nil {
		return err
	} else if !entries.IsEmpty() && (entries.Maximum() >= uint64(t.through) || !t.firsts.CheckedAdd(entries.Minimum())) {
		return fmt.Errorf("transaction %v has an entry that is another's, or has not been observed", id)
	}
	for _, claimed := range stored.GetClaims() {
		more := &Claim{Claim: cursor.Claim{Members: map[entry.Number]entry.Members{}}, Sizes: map[entry.Number]uint32{}}
		if err := cursor.DecodeEntriesInto(&more.Entries, claimed.GetEntries()); err != nil {
			return err
		}
		for _, batch := range claimed.GetBatches() {
			if err := cmp.Or(cursor.CheckNumbers(batch.GetNumber()), cursor.CheckBatchSize(batch.GetMessages())); err != nil {
				return err
			}
			n := entry.Number(batch.GetNumber())
			more.Members[n], more.Sizes[n] = batch.GetMembers(), batch.GetMessages()
		}
		t.claim(id, claimed.GetSubscription(), more)
	}
	return nil
}
