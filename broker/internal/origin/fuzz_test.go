package origin

import (
	"maps"
	"slices"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/testkit/sectiontest"
)

func FuzzOrigins(f *testing.F) {
	sectiontest.Subject[*Table]{New: func() *Table { return New(1, 1) }, Stored: &statepb.Origins{}, Use: func(_ testing.TB, table *Table, round int) {
		// A topic replays its log from there, and so does not load with more than that has.
		if table.Enable(0); table.Through() > 1<<24 {
			return
		}
		for _, cluster := range append(slices.Sorted(maps.Keys(table.latest)), 2, 0, 3) {
			at := table.Reached(cluster)
			if at.Cluster, at.Era, at.Sequence = cluster, max(at.Era, int64(round/2+1)), min(at.Sequence, 1<<62)+2; table.Admit(at) {
				table.Observe([]entry.Entry{{Number: table.Through(), Envelope: entry.Envelope{Origin: at}}})
			}
		}
		end := table.Through()
		acked := table.Acked("s", append(table.WithEarlierEras(table.Before(end)), entry.Stretch{Cluster: 2, Era: 2, Start: 1, End: 99}), end)
		acked.RemoveRange(1000, 1<<32)
		table.Positions(acked)
		for _, entries := range table.Arrived() {
			acked.Or(entries)
		}
		table.Prune(end / 2)
		table.Checkpoint()
	}}.Fuzz(f)
}

func TestAnEarlierPositionIsNotIndexed(t *testing.T) {
	table := New(1, 1)
	table.Enable(0)
	for n, sequence := range []int64{4, 5, 4, 6} {
		table.Observe([]entry.Entry{{Number: entry.Number(n), Envelope: entry.Envelope{Origin: entry.Position{Cluster: 2, Era: 1, Sequence: sequence}}}})
	}
	if got := table.Acked("s", []entry.Stretch{{Cluster: 2, Era: 1, Start: 6, End: 7}}, 4).ToArray(); !slices.Equal(got, []uint64{3}) {
		t.Fatalf("position 6 is taken for entries %v", got)
	}
}
