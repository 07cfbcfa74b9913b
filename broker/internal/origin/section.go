package origin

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

// Checkpoint puts all that has been observed in the next Delta.
func (t *Table) Checkpoint() { t.due = t.enabled }

// Tag implements state.Section.
func (*Table) Tag() int { return 4 }

// Snapshot implements state.Section.
func (t *Table) Snapshot() []byte {
	return t.encode(t.enabled, 0, slices.Sorted(maps.Keys(t.early)))
}

// Delta implements state.Section.
func (t *Table) Delta() []byte {
	delta := t.encode(t.due, t.savedThrough, slices.Sorted(maps.Keys(t.changedEarly)))
	if clear(t.changedEarly); t.due {
		t.due, t.savedThrough = false, t.through
	}
	return delta
}

func (t *Table) encode(index bool, from entry.Number, subscriptions []string) []byte {
	var section statepb.Origins
	if index {
		section.Through, section.Base, section.ForeignBefore = int64(t.through)+1, int64(t.base), t.foreignBefore
		section.Foreign = encodeFrom(&t.foreign, int64(from))
		for _, r := range t.runs {
			stored := &statepb.Run{Cluster: uint64(r.cluster), Era: r.era, Passed: r.passed, Next: r.next}
			if saved := below(&r.entries, int64(from)); saved < r.entries.GetCardinality() {
				stored.Entries, stored.Sequences = encodeFrom(&r.entries, int64(from)), encodeFrom(&r.sequences, nth(&r.sequences, saved))
			}
			section.Runs = append(section.Runs, stored)
		}
	}
	for _, subscription := range subscriptions {
		early := &statepb.EarlyAcks{Subscription: subscription}
		for _, s := range t.early[subscription] {
			early.Stretches = append(early.Stretches, &statepb.Stretch{Cluster: uint64(s.Cluster), Era: s.Era, Start: s.Start, End: s.End})
		}
		section.Early = append(section.Early, early)
	}
	encoded, _ := section.MarshalVT() // It cannot fail.
	return encoded
}

// encodeFrom also compacts the set, which adding single members does not.
func encodeFrom(set *roaring64.Bitmap, first int64) []byte {
	set.RunOptimize()
	rest := set.Clone()
	rest.RemoveRange(0, uint64(first))
	return cursor.EncodeSet(rest)
}

// Apply implements state.Section.
func (t *Table) Apply(data []byte) error {
	var section statepb.Origins
	err := section.UnmarshalVT(data)
	if err == nil && section.GetThrough() > 0 {
		err = t.applyIndex(&section)
	}
	if err != nil {
		return fmt.Errorf("cannot decode where the entries came from: %w", err)
	}
	for _, early := range section.GetEarly() {
		var stretches []entry.Stretch
		for _, s := range early.GetStretches() {
			stretches = append(stretches, entry.Stretch{Cluster: entry.ClusterID(s.GetCluster()), Era: s.GetEra(), Start: s.GetStart(), End: s.GetEnd()})
		}
		t.setEarly(early.GetSubscription(), stretches)
	}
	clear(t.changedEarly)
	return nil
}

func (t *Table) applyIndex(section *statepb.Origins) error {
	t.Enable(0)
	t.through, t.base, t.foreignBefore = entry.Number(section.GetThrough()-1), entry.Number(section.GetBase()), section.GetForeignBefore()
	t.savedThrough, t.due = t.through, false
	if err := cmp.Or(cursor.CheckNumbers(int64(t.through), int64(t.base)), cursor.DecodeEntriesInto(&t.foreign, section.GetForeign())); err != nil {
		return err
	}
	t.foreign.RemoveRange(0, uint64(t.base))
	known := map[entry.Position]*run{}
	for _, r := range t.runs {
		known[entry.Position{Cluster: r.cluster, Era: r.era}] = r
	}
	t.runs = nil
	clear(t.latest)
	for _, stored := range section.GetRuns() {
		id := entry.Position{Cluster: entry.ClusterID(stored.GetCluster()), Era: stored.GetEra()}
		r := cmp.Or(known[id], &run{cluster: id.Cluster, era: id.Era})
		if err := cmp.Or(cursor.DecodeInto(&r.entries, stored.GetEntries()), cursor.DecodeInto(&r.sequences, stored.GetSequences())); err != nil {
			return err
		}
		r.passed, r.next = stored.GetPassed(), stored.GetNext()
		r.entries.RemoveRange(0, uint64(t.base))
		r.sequences.RemoveRange(0, uint64(r.passed))
		if err := r.check(t.through); err != nil {
			return err
		}
		t.runs, t.latest[r.cluster] = append(t.runs, r), r
	}
	if len(t.latest) >= maxRuns {
		return fmt.Errorf("it names %d clusters", len(t.latest))
	}
	return nil
}

// check reports pairs that are out of step, or that the next entry would put so.
func (r *run) check(through entry.Number) error {
	switch entries, sequences := r.entries.GetCardinality(), r.sequences.GetCardinality(); {
	case entries != sequences:
		return fmt.Errorf("era %d has %d entries and %d sequence numbers", r.era, entries, sequences)
	case r.passed < 0 || r.next < r.passed || entries > 0 && (r.entries.Maximum() >= uint64(through) || r.sequences.Maximum() >= uint64(r.next)):
		return fmt.Errorf("era %d goes beyond its end", r.era)
	}
	return nil
}
