package ledger

import (
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/idset"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit/frugal"
	"github.com/varve-io/varve/metastore"
)

func sampleSets() (encoded [][]byte) {
	runs, dense := roaring64.BitmapOf(1<<33), Stripes(0, 20_000, 2, func(id int64) bool { return id%2 == 0 })
	runs.AddRange(5, 70_000)
	runs.RunOptimize()
	for _, set := range []*roaring64.Bitmap{roaring64.New(), roaring64.BitmapOf(1, 3, 9), runs, dense} {
		encoded = append(encoded, idset.Encode(set))
	}
	// It claims 2^40 parts.
	return append(encoded, []byte{0, 0, 0, 0, 0, 1, 0, 0})
}

// FuzzRecord checks that a ledger's record is refused, or has a bookie for every copy of every entry.
func FuzzRecord(f *testing.F) {
	add := func(change func(*metapb.Ledger)) {
		record := &metapb.Ledger{
			State: metapb.LedgerState_LEDGER_STATE_CLOSED, WriteQuorum: 2, AckQuorum: 2, Entries: 20,
			Fragments: []*metapb.Fragment{{Bookies: []string{"a", "b", "c"}}, {FirstEntry: 7, Bookies: []string{"a", "d", "c"}}},
		}
		change(record)
		encoded, _ := record.MarshalVT() // It never fails.
		f.Add(encoded, uint16(2))
	}
	for _, lost := range sampleSets() {
		add(func(r *metapb.Ledger) { r.Lost = lost })
	}
	add(func(r *metapb.Ledger) { r.Fragments[0].FirstEntry = 3 })
	add(func(r *metapb.Ledger) { r.Fragments[0].Bookies = nil })
	add(func(r *metapb.Ledger) { r.State = 4 })
	f.Fuzz(func(t *testing.T, data []byte, entryID uint16) {
		var (
			l   Ledger
			err error
		)
		frugal.Check(t, len(data), 0, func() {
			record := &metapb.Ledger{}
			if err = record.UnmarshalVT(data); err == nil {
				l, err = Of(1, metastore.Stored[metapb.Ledger]{Record: record})
			}
		})
		if err != nil {
			return
		}
		id, copies := int64(entryID), 0
		for _, share := range l.Shares(id + 1) {
			if share.Entries.Contains(uint64(id)) {
				copies++
			}
		}
		want := l.quorum().Write
		if span, found := l.NextLost(id); found && span.First <= id {
			want = 0
		}
		if bookies, last := l.ensembleOf(id); len(bookies) != l.quorum().Ensemble || last < id || copies != want {
			t.Fatalf("entry %d of %v has %d copies, among %v", id, l.record, copies, bookies)
		}
		if l.InRecovery() != (l.record.GetState() == metapb.LedgerState_LEDGER_STATE_IN_RECOVERY) {
			t.Fatalf("state %d is taken for a recovery", l.record.GetState())
		}
	})
}
