package index

import (
	"log/slog"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
)

func TestKeysGoWithTheirLedgersAndSegments(t *testing.T) {
	config := Config{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler), OnRebuild: func() { t.Fatal("the index fails its own checks") }}
	x, err := Open(config, &segment.Manifest{Synced: segment.Start, Fenced: roaring64.New(), Deleted: roaring64.New()})
	must(t, err)
	// An entry for each block makes a key for each: more in a share than one transaction deletes.
	const keysPerShare = txnItems + 100
	for number := uint32(1); number <= 2; number++ {
		for i := range int64(keysPerShare) {
			group := segment.Group{End: segment.Position{Segment: number, Offset: 100 * (i + 1)}}
			for id := entry.LedgerID(1); id <= 2; id++ {
				at := segment.Position{Segment: number, Offset: 100*i + int64(id)}
				group.Records = append(group.Records, segment.Placed{Kind: segment.KindEntry, Ledger: id, ID: i * blockEntries, At: at, Bytes: 45})
			}
			if x.Add(group); i == keysPerShare-10 {
				must(t, x.Flush()) // The last few are still in memory when their ledger goes.
			}
		}
	}
	after := &segment.Manifest{Synced: segment.Position{Segment: 2}, Fenced: roaring64.New(), Deleted: roaring64.BitmapOf(1)}
	must(t, x.Forget(after))
	must(t, x.Flush())

	keys := 0
	must(t, x.store.each(nil, func([]byte, []int64) error { keys++; return nil }))
	if want := keysPerShare + 2; keys != want {
		t.Errorf("%d keys are left; want the %d of one share and the checkpoint", keys, want)
	}
	must(t, x.Close())
	x, err = Open(config, after)
	must(t, err)
	if runs, err := x.RunsIn(2, 2); len(runs) != keysPerShare || err != nil {
		t.Errorf("the live share has %d runs, %v", len(runs), err)
	}
	must(t, x.Close())
}
