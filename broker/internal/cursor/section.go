package cursor

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
)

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
	var acked roaring64.Bitmap
	if err := cmp.Or(
		CheckNumbers(change.GetMark(), change.GetSieved()), DecodeEntriesInto(&acked, change.GetAcked()), DecodeEntriesInto(&c.dropped, change.GetDropped()),
	); err != nil {
		return err
	}
	c.AckBefore(entry.Number(change.GetMark()))
	c.AckAll(&acked)
	c.sieved = entry.Number(change.GetSieved())
	if details := change.GetDetails(); details != nil {
		c.details = decodeDetails(details)
	}
	for _, open := range change.GetOpen() {
		if err := cmp.Or(CheckNumbers(open.GetNumber()), CheckBatchSize(open.GetMessages())); err != nil {
			return err
		} else if n := entry.Number(open.GetNumber()); !c.IsAcked(n) {
			c.setOpen(n, OpenEntry{
				Unacked: open.GetUnacked(), Redeliveries: open.GetRedeliveries(), Freed: open.GetFreed(), BatchSize: open.GetMessages(),
				Bound: open.GetBound(), Failures: open.GetFailures(), NotBeforeMillis: open.GetNotBeforeUnixMillis(),
			})
		}
	}
	return nil
}

// must is for encoding into memory, which cannot fail.
func must(encoded []byte, err error) []byte {
	if err != nil {
		panic(fmt.Sprintf("cursor: cannot encode: %v", err))
	}
	return encoded
}
