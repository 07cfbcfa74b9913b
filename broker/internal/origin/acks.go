package origin

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
)

// maxEarly bounds the stretches that wait for their entries, in each subscription. Those past it are delivered again.
const maxEarly = 10_000

// Positions names a set of indexed entries. It takes time for each of them.
func (t *Table) Positions(entries *roaring64.Bitmap) (stretches []entry.Stretch) {
	add := func(cluster entry.ClusterID, era, start, end int64) {
		if last := len(stretches) - 1; last >= 0 && stretches[last] == (entry.Stretch{Cluster: cluster, Era: era, Start: stretches[last].Start, End: start}) {
			stretches[last].End = end
		} else if start < end {
			stretches = append(stretches, entry.Stretch{Cluster: cluster, Era: era, Start: start, End: end})
		}
	}
	for span := range cursor.Spans(entries) {
		add(t.own.Cluster, t.own.Era, t.Own(span.Start).Sequence, t.Own(span.End).Sequence)
	}
	for _, r := range t.runs {
		if !r.entries.Intersects(entries) {
			continue
		}
		sequences := r.sequences.Iterator()
		for span := range cursor.Spans(entries) {
			first, end := below(&r.entries, int64(span.Start)), below(&r.entries, int64(span.End))
			if first < end {
				sequences.AdvanceIfNeeded(uint64(nth(&r.sequences, first)))
			}
			for range end - first {
				sequence := int64(sequences.Next())
				add(r.cluster, r.era, sequence, sequence+1)
			}
		}
	}
	return stretches
}

// Before is, for each cluster, the last era to have begun before an entry, as far as it had got.
func (t *Table) Before(n entry.Number) []entry.Stretch {
	reached := map[entry.ClusterID]entry.Stretch{t.own.Cluster: {Cluster: t.own.Cluster, Era: t.own.Era, End: t.Own(n).Sequence}}
	for _, r := range t.runs {
		end := r.passed
		if count := below(&r.entries, int64(n)); count > 0 {
			end = nth(&r.sequences, count-1) + 1
		}
		if end > 0 {
			reached[r.cluster] = entry.Stretch{Cluster: r.cluster, Era: r.era, End: end}
		}
	}
	return slices.SortedFunc(maps.Values(reached), compareStretches)
}

// WithEarlierEras adds to what another cluster's Before gave.
func (t *Table) WithEarlierEras(before []entry.Stretch) []entry.Stretch {
	eras := map[entry.ClusterID]int64{}
	for _, s := range before {
		eras[s.Cluster] = s.Era
	}
	for _, r := range t.runs {
		if r.era < eras[r.cluster] {
			before = append(slices.Clip(before), entry.Stretch{Cluster: r.cluster, Era: r.era, End: r.next})
		}
	}
	return before
}

// Acked returns the entries before end that a subscription has acknowledged elsewhere. Those that have yet to come are kept for Arrived.
func (t *Table) Acked(subscription string, stretches []entry.Stretch, end entry.Number) *roaring64.Bitmap {
	entries, early := roaring64.New(), []entry.Stretch(nil)
	var r *run
	for _, s := range merged(slices.Concat(stretches, t.early[subscription])) {
		if s.Cluster == t.own.Cluster {
			if s.Era == t.own.Era {
				t.addOwn(entries, s, end)
			}
			continue
		}
		if r == nil || r.cluster != s.Cluster || r.era != s.Era {
			r = t.find(s.Cluster, s.Era)
		}
		if r != nil {
			r.addEntries(entries, s)
		}
		latest := t.latest[s.Cluster]
		if latest != nil && latest.era == s.Era {
			s.Start = max(s.Start, latest.next)
		}
		if s.Start < s.End && (latest == nil || latest.era <= s.Era) && len(early) < maxEarly {
			early = append(early, s)
		}
	}
	if !slices.Equal(early, t.early[subscription]) {
		t.setEarly(subscription, early)
	}
	return entries
}

// Arrived yields each subscription's entries whose acknowledgements came ahead of them, in order of name.
func (t *Table) Arrived() iter.Seq2[string, *roaring64.Bitmap] {
	return func(yield func(string, *roaring64.Bitmap) bool) {
		if len(t.early) == 0 {
			return
		}
		for _, subscription := range slices.Sorted(maps.Keys(t.early)) {
			came := slices.ContainsFunc(t.early[subscription], func(s entry.Stretch) bool {
				latest := t.latest[s.Cluster]
				return latest != nil && latest.last().Compare(entry.Position{Era: s.Era, Sequence: s.Start}) >= 0
			})
			if came && !yield(subscription, t.Acked(subscription, nil, t.through)) {
				return
			}
		}
	}
}

// Unsubscribe forgets what was kept for Arrived.
func (t *Table) Unsubscribe(subscription string) {
	if t.early[subscription] != nil {
		t.setEarly(subscription, nil)
	}
}

func (t *Table) setEarly(subscription string, stretches []entry.Stretch) {
	if t.early == nil {
		t.early, t.changedEarly = map[string][]entry.Stretch{}, map[string]bool{}
	}
	if t.early[subscription], t.changedEarly[subscription] = stretches, true; len(stretches) == 0 {
		delete(t.early, subscription)
	}
}

func (t *Table) find(cluster entry.ClusterID, era int64) *run {
	for _, r := range slices.Backward(t.runs) {
		if r.cluster == cluster && r.era == era {
			return r
		}
	}
	return nil
}

func (t *Table) addOwn(to *roaring64.Bitmap, s entry.Stretch, end entry.Number) {
	var span roaring64.Bitmap
	span.AddRange(uint64(t.Reaching(s.Start, end)), uint64(t.Reaching(s.End, end)))
	span.AndNot(&t.foreign)
	to.Or(&span)
}

func (r *run) addEntries(to *roaring64.Bitmap, s entry.Stretch) {
	if first, end := below(&r.sequences, s.Start), below(&r.sequences, s.End); first < end {
		var span roaring64.Bitmap
		span.AddRange(uint64(nth(&r.entries, first)), uint64(nth(&r.entries, end-1))+1)
		span.And(&r.entries)
		to.Or(&span)
	}
}

func compareStretches(a, b entry.Stretch) int {
	return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Era, b.Era), cmp.Compare(a.Start, b.Start))
}

// merged sorts stretches in place, joins those that touch, and leaves out those that name nothing.
func merged(stretches []entry.Stretch) []entry.Stretch {
	slices.SortFunc(stretches, compareStretches)
	joined := stretches[:0]
	for _, s := range stretches {
		switch last := len(joined) - 1; {
		case s.Start < 0 || s.End <= s.Start:
		case last >= 0 && joined[last].Cluster == s.Cluster && joined[last].Era == s.Era && s.Start <= joined[last].End:
			joined[last].End = max(joined[last].End, s.End)
		default:
			joined = append(joined, s)
		}
	}
	return joined
}
