// Package origin knows which cluster each of a topic's entries was published in, and its position there.
// With that a repeat from a link is recognised, and a set of entries is named in terms that mean the
// same in every cluster, however each has interleaved them. It does no I/O.
package origin

import (
	"slices"
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

const (
	// MaxClusters bounds those that have ever sent to one topic.
	MaxClusters = 256
	// maxRuns bounds the eras that are indexed. Acknowledgements of older ones no longer travel.
	maxRuns = 10_000
)

// run is what has come of one era of one cluster. Links keep order, so the nth of entries has the nth of sequences.
// Both are a few bytes while one cluster publishes, and entries takes a bit for each while several do.
type run struct {
	cluster            entry.ClusterID
	era                int64
	entries, sequences roaring64.Bitmap
	// passed follows the last sequence number that has been pruned, and next the last that was stored.
	passed, next int64
}

func (r *run) last() entry.Position {
	return entry.Position{Cluster: r.cluster, Era: r.era, Sequence: r.next - 1}
}

// Table is one topic's, and a section of its state.
type Table struct {
	own entry.Position // With no sequence.

	// Until it is enabled every entry is this cluster's, and none need be observed.
	enabled bool
	// Entries from base, up to and not including through, are indexed.
	base, through entry.Number
	foreign       roaring64.Bitmap
	foreignBefore int64
	runs          []*run // Oldest first.
	latest        map[entry.ClusterID]*run
	// admitted also covers the entries being written, and is never saved: if one of them fails, the topic ends.
	admitted map[entry.ClusterID]entry.Position
	early    map[string][]entry.Stretch

	savedThrough entry.Number
	due          bool
	changedEarly map[string]bool
}

// New takes the cluster and the era of the topic's own entries.
func New(cluster entry.ClusterID, era int64) *Table {
	return &Table{own: entry.Position{Cluster: cluster, Era: era}}
}

// Enabled reports whether any other cluster has been let in.
func (t *Table) Enabled() bool { return t.enabled }

// Enable must be saved before an entry of another cluster is written.
func (t *Table) Enable(end entry.Number) {
	if !t.enabled {
		t.enabled, t.through, t.savedThrough, t.due = true, end, end, true
		t.latest, t.admitted = map[entry.ClusterID]*run{}, map[entry.ClusterID]entry.Position{}
	}
}

// Through is the first entry that has yet to be observed.
func (t *Table) Through() entry.Number { return t.through }

// Base is the first entry whose position is known.
func (t *Table) Base() entry.Number { return t.base }

// Foreign is the entries from Base on that came from other clusters. Callers only read it.
func (t *Table) Foreign() *roaring64.Bitmap { return &t.foreign }

// HasRoomFor reports whether a cluster is known, or may be.
func (t *Table) HasRoomFor(cluster entry.ClusterID) bool {
	return t.latest[cluster] != nil || len(t.latest) < MaxClusters
}

// Reached is the last position that is stored of a cluster, or zero.
func (t *Table) Reached(cluster entry.ClusterID) entry.Position {
	if r := t.latest[cluster]; r != nil {
		return r.last()
	}
	return entry.Position{}
}

// Admit reports whether a position is new, and if so counts on its entry's being appended.
func (t *Table) Admit(at entry.Position) bool {
	last, known := t.admitted[at.Cluster]
	if r := t.latest[at.Cluster]; !known && r != nil {
		last, known = r.last(), true
	}
	if known && at.Compare(last) <= 0 {
		return false
	}
	t.admitted[at.Cluster] = at
	return true
}

// Observe takes consecutive confirmed entries, and ignores those that it has seen.
func (t *Table) Observe(entries []entry.Entry) {
	for i := range entries {
		n, at := entries[i].Number, entries[i].Origin
		if n < t.through {
			continue
		}
		if t.through = n + 1; at.Cluster == 0 {
			continue
		}
		if t.foreign.Add(uint64(n)); at.Era == entry.NoEra {
			continue
		}
		r := t.latest[at.Cluster]
		if r == nil || r.era != at.Era {
			r = &run{cluster: at.Cluster, era: at.Era}
			if t.runs, t.latest[at.Cluster] = append(t.runs, r), r; len(t.runs) > maxRuns {
				oldest := slices.IndexFunc(t.runs, func(r *run) bool { return t.latest[r.cluster] != r })
				t.runs = slices.Delete(t.runs, oldest, oldest+1)
			}
		}
		// Only a state that is older than a Forget meets an earlier one, and to index that would put the pairs out of step.
		if at.Sequence >= r.next {
			r.entries.Add(uint64(n))
			r.sequences.Add(uint64(at.Sequence))
			r.next = at.Sequence + 1
		}
	}
}

// Forget takes whatever a cluster sends next for new. None of its entries may be being written,
// and this must be saved before another is.
func (t *Table) Forget(cluster entry.ClusterID) (known bool) {
	known = t.latest[cluster] != nil
	t.runs = slices.DeleteFunc(t.runs, func(r *run) bool { return r.cluster == cluster })
	delete(t.latest, cluster)
	delete(t.admitted, cluster)
	for subscription, stretches := range t.early {
		t.setEarly(subscription, slices.DeleteFunc(stretches, func(s entry.Stretch) bool { return s.Cluster == cluster }))
	}
	t.Checkpoint()
	return known
}

// Prune frees what is known of the entries before one that has been observed.
func (t *Table) Prune(base entry.Number) {
	if base <= t.base {
		return
	}
	t.base, t.foreignBefore = base, t.foreignBefore+int64(below(&t.foreign, int64(base)))
	t.foreign.RemoveRange(0, uint64(base))
	t.runs = slices.DeleteFunc(t.runs, func(r *run) bool {
		if count := below(&r.entries, int64(base)); count > 0 {
			r.passed = nth(&r.sequences, count-1) + 1
			r.entries.RemoveRange(0, uint64(base))
			r.sequences.RemoveRange(0, uint64(r.passed))
		}
		return r.entries.IsEmpty() && t.latest[r.cluster] != r
	})
}

// Own is the position of an entry that was published here. Of any other, it is that of the next which was.
func (t *Table) Own(n entry.Number) entry.Position {
	at := t.own
	at.Sequence = int64(n) - t.foreignBefore - int64(below(&t.foreign, int64(n)))
	return at
}

// Reaching is the first indexed entry whose Own has at least a sequence number, or end.
func (t *Table) Reaching(sequence int64, end entry.Number) entry.Number {
	return t.base + entry.Number(sort.Search(int(end-t.base), func(ahead int) bool { return t.Own(t.base+entry.Number(ahead)).Sequence >= sequence }))
}

// below counts the members that are less than n.
func below(set *roaring64.Bitmap, n int64) uint64 {
	if n <= 0 {
		return 0
	}
	return set.Rank(uint64(n - 1))
}

// nth counts from 0, and takes only a member that there is.
func nth(set *roaring64.Bitmap, n uint64) int64 {
	member, err := set.Select(n)
	if err != nil {
		panic("origin: a run's entries and sequences differ in number: " + err.Error())
	}
	return int64(member)
}
