package delay

import (
	"fmt"
	"slices"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
)

// Checkpoint puts all that has been observed in the next Delta.
func (x *Index) Checkpoint() { x.due = x.active }

// Tag implements state.Section.
func (*Index) Tag() int { return 3 }

// Snapshot implements state.Section.
func (x *Index) Snapshot() []byte {
	if !x.active {
		return nil
	}
	return x.encode(slices.Concat(x.ripe.packed(), x.waiting.packed()))
}

// Delta implements state.Section. It only ever adds: what a load brings back needlessly is released and aged again.
func (x *Index) Delta() []byte {
	if !x.due {
		return nil
	}
	slices.SortFunc(x.unsaved, compare)
	delta := x.encode([][]byte{pack(nil, slices.Values(x.unsaved))})
	x.unsaved, x.due = nil, false
	return delta
}

func (x *Index) encode(runs [][]byte) []byte {
	encoded, _ := (&statepb.Delays{Through: int64(x.through), Runs: runs}).MarshalVT() // It cannot fail.
	return encoded
}

// Apply implements state.Section.
func (x *Index) Apply(data []byte) error {
	var section statepb.Delays
	if err := section.UnmarshalVTUnsafe(data); err != nil {
		return fmt.Errorf("cannot decode the index of delayed messages: %w", err)
	}
	if err := cursor.CheckNumbers(section.GetThrough()); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	x.through, x.active = entry.Number(section.GetThrough()), true
	var numbers []uint64
	for _, packed := range section.GetRuns() {
		r := run{rest: packed}
		for numbers = numbers[:0]; r.step(); {
			if cursor.CheckNumbers(int64(r.head.n)) != nil {
				return errMalformed
			}
			numbers = append(numbers, uint64(r.head.n))
		}
		if len(r.rest) > 0 {
			return errMalformed
		}
		slices.Sort(numbers)
		x.Pending.AddMany(numbers)
		x.Young.AddMany(numbers)
		x.waiting.addRun(packed)
	}
	return nil
}
