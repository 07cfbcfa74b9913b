package index

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// interleaved is a log in which each ledger has one entry in each group.
func interleaved(t testing.TB, ledgers, groups int) (files segment.Files, manifest *segment.Manifest, written []segment.Group) {
	files, err := segment.Create(crashfs.New(), segment.Identity{}, segment.Limbo{})
	must(t, err)
	manifest, err = files.ReadManifest()
	must(t, err)
	resumed, err := files.Resume(segment.Replay{Manifest: manifest, From: segment.Start, SegmentBytes: 1 << 30})
	must(t, err)
	for id := range int64(groups) {
		records := make([]segment.Record, ledgers)
		for i := range records {
			records[i] = segment.Record{Kind: segment.KindEntry, Entry: ledger.Entry{Ledger: entry.LedgerID(i + 1), ID: id, LastConfirmed: id - 1}}
			records[i].Seal()
		}
		group, err := resumed.Writer.Append(records)
		must(t, err)
		written = append(written, group)
	}
	return files, manifest, written
}

func TestABatchThatWasHalfStoredIsFinishedAtTheNextStart(t *testing.T) {
	const ledgers, groups, stored = 1500, 4, 700
	for _, logIsCut := range []bool{false, true} {
		files, manifest, written := interleaved(t, ledgers, groups)
		end, rebuilt := written[groups-1].End, false
		config := Config{Dir: t.TempDir(), Log: files, Logger: slog.New(slog.DiscardHandler), OnRebuild: func() { rebuilt = true }}
		x, err := Open(config, manifest)
		must(t, err)
		x.Add(written[0])
		must(t, x.Flush())
		for _, group := range written[1:] {
			x.Add(group)
		}
		// This is what a crash leaves after the first of its transactions.
		next := x.store.saved
		next.begun, next.weight = begun{end: end, below: stored + 1}, next.weight+stored*(groups-1)
		must(t, x.store.update(next, func(txn *badger.Txn) error {
			for id := entry.LedgerID(1); id <= stored; id++ {
				must(t, setChange(txn, id, x.memory.batches[0].changes[id]))
			}
			return nil
		}))
		must(t, x.Close())
		if logIsCut {
			file, err := files.Dir().Open(segment.FileName(1))
			must(t, err)
			must(t, file.Truncate(written[1].End.Offset))
		}

		x, err = Open(config, manifest)
		must(t, err)
		if x.Reached() != end || rebuilt != logIsCut {
			t.Errorf("it reaches %v of %v, and was rebuilt: %v", x.Reached(), end, rebuilt)
		}
		for id := entry.LedgerID(1); id <= ledgers && !logIsCut; id++ {
			runs, err := x.RunsIn(id, 1)
			if err != nil || rebuilt || len(runs) != groups || x.Stored() != end || !slices.ContainsFunc(runs, func(r segment.Run) bool { return r.At == written[2].Records[id-1].At }) {
				t.Fatalf("ledger %d has %v, %v", id, runs, err)
			}
		}
		must(t, x.Close())
	}
}

func TestABatchOfManyLedgersTakesFewKeys(t *testing.T) {
	const ledgers, groups = 2000, 20
	files, manifest, written := interleaved(t, ledgers, groups)
	config := Config{Dir: t.TempDir(), Log: files, Logger: slog.New(slog.DiscardHandler), OnRebuild: func() { t.Fatal("the index fails its own checks") }}
	x, err := Open(config, manifest)
	must(t, err)
	for _, group := range written {
		x.Add(group)
	}
	must(t, x.Flush())
	must(t, x.Close())
	x, err = Open(config, manifest)
	must(t, err)
	keys := 0
	must(t, x.store.each(nil, func([]byte, []int64) error { keys++; return nil }))
	if runs, err := x.RunsIn(ledgers, 1); keys != 2*ledgers+1 || len(runs) != groups || err != nil || x.Stored() != written[groups-1].End {
		t.Errorf("it has %d keys, and %d runs of the last ledger, %v", keys, len(runs), err)
	}
	must(t, x.Close())
}

// An operation is one entry, of 10,000 ledgers that take turns.
func BenchmarkIndexInterleaved(b *testing.B) {
	const ledgers, perGroup = 10_000, 1000
	files, manifest, _ := interleaved(b, 1, 1)
	x, err := Open(Config{Dir: b.TempDir(), Log: files, Logger: slog.New(slog.DiscardHandler)}, manifest)
	must(b, err)
	b.ReportAllocs()
	group := segment.Group{End: segment.Start}
	for i := int64(0); b.Loop(); i++ {
		group.Records = append(group.Records, segment.Placed{Kind: segment.KindEntry, Ledger: entry.LedgerID(i%ledgers + 1), ID: i / ledgers, At: group.End, Bytes: 1100})
		if group.End.Offset += 1100; len(group.Records) == perGroup {
			x.Add(group)
			if group.Records = group.Records[:0]; x.Unflushed() > 1 {
				must(b, x.Flush())
			}
		}
	}
	must(b, x.Close())
}
