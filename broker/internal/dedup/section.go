package dedup

import (
	"fmt"
	"maps"
	"slices"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
)

// Tag implements state.Section.
func (*Table) Tag() int { return 2 }

// Snapshot implements state.Section.
func (t *Table) Snapshot() []byte {
	if !t.Observes() {
		return nil
	}
	return t.encode(slices.Sorted(maps.Keys(t.stored)))
}

// Delta implements state.Section. It is empty between checkpoints, so that acks do not carry it.
func (t *Table) Delta() []byte {
	if !t.due {
		return nil
	}
	delta := t.encode(slices.Sorted(maps.Keys(t.changed)))
	t.due = false
	clear(t.changed)
	return delta
}

func (t *Table) encode(producers []uint64) []byte {
	section := statepb.Marks{Enabled: t.enabled, OnRequest: t.onRequest, Through: int64(t.through) + 1}
	for _, producer := range producers {
		if m := t.stored[producer]; m != nil {
			section.Marks = append(section.Marks, m.encode(producer))
		} else {
			section.Forgotten = append(section.Forgotten, producer)
		}
	}
	encoded, _ := section.MarshalVT() // It cannot fail.
	return encoded
}

// Apply implements state.Section.
func (t *Table) Apply(data []byte) error {
	var section statepb.Marks
	if err := section.UnmarshalVT(data); err != nil {
		return fmt.Errorf("cannot decode the deduplication marks: %w", err)
	}
	if err := cursor.CheckNumbers(section.GetThrough()); err != nil {
		return fmt.Errorf("the deduplication marks are malformed: %w", err)
	}
	t.start(0)
	t.enabled, t.onRequest, t.through = section.GetEnabled(), section.GetOnRequest(), entry.Number(section.GetThrough()-1)
	for _, producer := range section.GetForgotten() {
		delete(t.stored, producer)
	}
	for _, stored := range section.GetMarks() {
		m, err := decodeMark(stored)
		if err != nil {
			return err
		}
		t.stored[stored.GetProducer()] = m
	}
	return nil
}
