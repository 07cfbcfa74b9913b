package dedup

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/testkit/sectiontest"
)

func FuzzMarks(f *testing.F) {
	sectiontest.Subject[*Table]{New: New, Stored: &statepb.Marks{}, Use: func(t testing.TB, table *Table, round int) {
		table.Enable(0)
		for _, producer := range append(slices.Sorted(maps.Keys(table.stored)), 1, 3) {
			last := min(max(table.LastSequence(producer), 0), math.MaxInt64-100)
			for _, e := range []entry.Envelope{
				{Sequence: last + 9, Highest: last + 10, Messages: 2, Unordered: true},
				{Sequence: last + 3, Highest: last + 3, Messages: 1, Unordered: true, Txn: entry.TxnID(round % 2)},
				{Sequence: last + 11, Highest: last + 11, ChunkOf: uint64(2*round + 1)},
			} {
				if e.Producer, e.UnixMillis = producer, 1000; table.Admit(&e) {
					table.Observe([]entry.Entry{{Number: table.Through(), Envelope: e}})
				}
				if producer != 0 && table.Admit(&e) {
					t.Fatalf("%+v is admitted twice", e)
				}
			}
		}
		table.Checkpoint(time.UnixMilli(2000), nil, func(entry.TxnID) bool { return round < 3 })
	}}.Fuzz(f)
}
