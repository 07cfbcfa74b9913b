package cursor

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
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

// journal is what has changed in one cursor since the last Delta. A nil one notes nothing.
type journal struct {
	set  *Set
	name string
	// changes is nil unless the cursor is in set.changed.
	*changes
}

type changes struct {
	replaced, detailed     bool
	acked, opened, dropped roaring64.Bitmap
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

func (j *journal) note() {
	if j != nil && j.set.OnEach != nil {
		j.set.OnEach()
	}
	if j != nil && j.changes == nil {
		if j.changes = new(changes); j.set.changed == nil {
			j.set.changed = map[string]*Cursor{}
		}
		j.set.changed[j.name] = j.set.cursors[j.name]
		j.set.onChange()
	}
}

func (j *journal) noteAck(n entry.Number) {
	if j.note(); j != nil {
		j.acked.Add(uint64(n))
	}
}

func (j *journal) noteAcks(acked *roaring64.Bitmap) {
	if j.note(); j != nil {
		j.acked.Or(acked)
	}
}

// noteDropped gives the set to add to.
func (j *journal) noteDropped() *roaring64.Bitmap {
	j.note()
	return &j.dropped
}

func (j *journal) noteDetails() {
	if j.note(); j != nil {
		j.detailed = true
	}
}

func (j *journal) noteOpen(n entry.Number) {
	if j.note(); j != nil {
		j.opened.Add(uint64(n))
	}
}

func (j *journal) noteReplaced() {
	if j.note(); j != nil {
		j.replaced = true
	}
}

// Tag implements state.Section.
func (s *Set) Tag() int { return s.tag }

// Snapshot implements state.Section.
func (s *Set) Snapshot() []byte {
	var section statepb.Cursors
	for _, name := range slices.Sorted(maps.Keys(s.cursors)) {
		section.Changes = append(section.Changes, s.cursors[name].whole())
	}
	return must(section.MarshalVT())
}

// Delta implements state.Section.
func (s *Set) Delta() []byte {
	section := statepb.Cursors{Deleted: s.deleted}
	for _, name := range slices.Sorted(maps.Keys(s.changed)) {
		c := s.changed[name]
		section.Changes = append(section.Changes, c.sinceLastDelta())
		c.journal.changes = nil
	}
	s.changed, s.deleted = nil, nil
	return must(section.MarshalVT())
}

func (c *Cursor) whole() *statepb.CursorChange {
	change := c.encode(&c.acked, &c.dropped, slices.Values(slices.Sorted(maps.Keys(c.open))))
	change.Replace, change.Details = true, c.details.encode()
	return change
}

func (c *Cursor) sinceLastDelta() *statepb.CursorChange {
	j := c.journal
	if j.replaced {
		return c.whole()
	}
	j.acked.RemoveRange(0, uint64(c.mark))
	change := c.encode(&j.acked, &j.dropped, Numbers(&j.opened))
	if j.detailed {
		change.Details = c.details.encode()
	}
	return change
}

func (d Details) encode() *statepb.CursorDetails {
	stored := &statepb.CursorDetails{
		Properties: d.Properties, UnusedSinceUnixMillis: d.UnusedSinceMillis, Replicated: d.Replicated, Start: int64(d.Start), Unsent: d.Unsent,
		Compacted: d.Compacted, EarliestAt: int64(d.EarliestAt), Declared: d.Declared, Role: d.Role, Apart: d.Apart,
	}
	for _, f := range d.Former {
		stored.Former = append(stored.Former, &statepb.FormerBindings{Until: int64(f.Until), Properties: f.Properties})
	}
	if d.Seen {
		stored.TombstonesFrom = int64(d.TombstonesFrom) + 1
	}
	return stored
}

func decodeDetails(d *statepb.CursorDetails) Details {
	var former []Former
	for _, f := range d.GetFormer() {
		former = append(former, Former{entry.Number(f.GetUntil()), f.GetProperties()})
	}
	return Details{
		Properties: d.GetProperties(), UnusedSinceMillis: d.GetUnusedSinceUnixMillis(), Replicated: d.GetReplicated(), Start: entry.Number(d.GetStart()), Unsent: d.GetUnsent(),
		Compacted: d.GetCompacted(), Seen: d.GetTombstonesFrom() > 0, TombstonesFrom: entry.Number(max(d.GetTombstonesFrom()-1, 0)), EarliestAt: entry.Number(d.GetEarliestAt()),
		Declared: d.GetDeclared(), Role: d.GetRole(), Apart: d.GetApart(), Former: former,
	}
}

func (c *Cursor) encode(acked, dropped *roaring64.Bitmap, opened iter.Seq[entry.Number]) *statepb.CursorChange {
	change := &statepb.CursorChange{Name: c.journal.name, Mark: int64(c.mark), Acked: EncodeSet(acked), Dropped: EncodeSet(dropped), Sieved: int64(c.sieved)}
	for n := range opened {
		if open, still := c.open[n]; still {
			change.Open = append(change.Open, &statepb.OpenEntry{
				Number: int64(n), Unacked: open.Unacked, Redeliveries: open.Redeliveries, Freed: open.Freed, Messages: open.BatchSize,
				Bound: open.Bound, Failures: open.Failures, NotBeforeUnixMillis: open.NotBeforeMillis,
			})
		}
	}
	return change
}

// Apply implements state.Section.
func (s *Set) Apply(data []byte) error {
	var section statepb.Cursors
	if err := section.UnmarshalVT(data); err != nil {
		return fmt.Errorf("cannot decode the cursors: %w", err)
	}
	for _, name := range section.GetDeleted() {
		delete(s.cursors, name)
	}
	for _, change := range section.GetChanges() {
		name := change.GetName()
		c := s.cursors[name]
		if change.GetReplace() {
			c = &Cursor{}
		} else if c == nil {
			return fmt.Errorf("a change to cursor %q comes before its creation", name)
		}
		c.journal = nil // What is replayed is not new.
		if err := c.apply(change); err != nil {
			return fmt.Errorf("cannot decode cursor %q: %w", name, err)
		}
		c.journal, s.cursors[name] = &journal{set: s, name: name}, c
	}
	return nil
}

func (c *Cursor) apply(change *statepb.CursorChange) error {
	c.AckBefore(entry.Number(change.GetMark()))
	c.sieved = entry.Number(change.GetSieved())
	if details := change.GetDetails(); details != nil {
		c.details = decodeDetails(details)
	}
	if err := DecodeInto(&c.dropped, change.GetDropped()); err != nil {
		return err
	}
	if len(change.GetAcked()) > 0 {
		var acked roaring64.Bitmap
		if err := acked.UnmarshalBinary(change.GetAcked()); err != nil {
			return err
		}
		c.acked.Or(&acked)
		if len(c.open) > 0 {
			for n := range Numbers(&acked) {
				delete(c.open, n)
			}
		}
	}
	for _, open := range change.GetOpen() {
		c.setOpen(entry.Number(open.GetNumber()), OpenEntry{
			Unacked: open.GetUnacked(), Redeliveries: open.GetRedeliveries(), Freed: open.GetFreed(), BatchSize: open.GetMessages(),
			Bound: open.GetBound(), Failures: open.GetFailures(), NotBeforeMillis: open.GetNotBeforeUnixMillis(),
		})
	}
	return nil
}

// EncodeSet gives nothing for an empty one.
func EncodeSet(set *roaring64.Bitmap) []byte {
	if set.IsEmpty() {
		return nil
	}
	set.RunOptimize()
	return must(set.MarshalBinary())
}

// DecodeInto adds to a set what EncodeSet gave.
func DecodeInto(set *roaring64.Bitmap, encoded []byte) error {
	if len(encoded) == 0 {
		return nil
	}
	var more roaring64.Bitmap
	err := more.UnmarshalBinary(encoded)
	if err == nil {
		set.Or(&more)
	}
	return err
}

// Numbers yields a bitmap's members as entry numbers, in order.
func Numbers(bitmap *roaring64.Bitmap) iter.Seq[entry.Number] {
	return func(yield func(entry.Number) bool) {
		for members := bitmap.Iterator(); members.HasNext(); {
			if !yield(entry.Number(members.Next())) {
				return
			}
		}
	}
}

// must is for encoding into memory, which cannot fail.
func must(encoded []byte, err error) []byte {
	if err != nil {
		panic(fmt.Sprintf("cursor: cannot encode: %v", err))
	}
	return encoded
}
