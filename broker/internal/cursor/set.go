package cursor

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/varve-io/varve/internal/entry"
)

// Set is a topic's durable cursors, and their section of its state.
type Set struct {
	// OnEach, if set, is called for every change to a cursor.
	OnEach func()

	tag      int
	cursors  map[string]*Cursor
	onChange func()

	// Since the last Delta.
	changed map[string]*Cursor
	deleted []string
}

// NewSet returns an empty set, which calls onChange when it has a new Delta.
func NewSet(tag int, onChange func()) *Set {
	return &Set{tag: tag, cursors: map[string]*Cursor{}, onChange: onChange}
}

// Get returns nil if there is no such cursor.
func (s *Set) Get(name string) *Cursor { return s.cursors[name] }

// Len is the number of cursors.
func (s *Set) Len() int { return len(s.cursors) }

// All yields the cursors in order of name.
func (s *Set) All() iter.Seq2[string, *Cursor] {
	return func(yield func(string, *Cursor) bool) {
		for _, name := range slices.Sorted(maps.Keys(s.cursors)) {
			if !yield(name, s.cursors[name]) {
				return
			}
		}
	}
}

// SlowestMark is the first entry that any cursor has not acknowledged, or else end.
// With exceptCompacted it leaves out those that read so.
func (s *Set) SlowestMark(end entry.Number, exceptCompacted bool) entry.Number {
	for _, c := range s.cursors {
		if !exceptCompacted || !c.details.Compacted {
			end = min(end, c.mark)
		}
	}
	return end
}

// Create adds a cursor with everything before mark acknowledged.
func (s *Set) Create(name string, mark entry.Number) *Cursor {
	c := &Cursor{mark: mark, details: Details{Start: mark}, journal: &journal{set: s, name: name}}
	s.cursors[name] = c
	c.journal.noteReplaced()
	return c
}

// Delete removes a cursor.
func (s *Set) Delete(name string) {
	if c := s.cursors[name]; c != nil {
		c.journal = nil
		delete(s.cursors, name)
		delete(s.changed, name)
		s.deleted = append(s.deleted, name)
		s.onChange()
	}
}

// Reach is the end of the shortest log that has all that the cursors have acknowledged.
func (s *Set) Reach() (end entry.Number) {
	for _, c := range s.cursors {
		if end = max(end, c.mark); !c.acked.IsEmpty() {
			end = max(end, entry.Number(c.acked.Maximum())+1)
		}
		end = max(end, c.sieved-1)
		for n := range c.open {
			end = max(end, n+1)
		}
	}
	return end
}

// CheckWithin reports a cursor that has acknowledged entries which the log lacks.
// It would silently skip the ones that are given those numbers next.
func (s *Set) CheckWithin(end entry.Number) error {
	for name, c := range s.All() {
		if c.mark > end || !c.acked.IsEmpty() && entry.Number(c.acked.Maximum()) >= end {
			return fmt.Errorf("subscription %q has acknowledged entries beyond the %d that the topic holds", name, end)
		}
	}
	return nil
}
