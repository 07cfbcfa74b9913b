// Package delay knows when a topic's delayed entries are due. A topic has one Index, however
// many subscriptions it has. It does no I/O.
package delay

import (
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

// tickMillis is what due times are rounded up to. It is part of the stored format.
const tickMillis = 20

// Index is a topic's delayed entries, and their section of its state.
type Index struct {
	// Pending is the entries that are not yet due. Young also has those that are due, and whose
	// time to live, which counts from then, may not have run out. Callers only read them.
	Pending, Young roaring64.Bitmap

	waiting, ripe queue
	through       entry.Number
	active        bool

	unsaved []item
	due     bool
}

// Through is the first entry that has yet to be observed. It means nothing unless Active.
func (x *Index) Through() entry.Number { return x.through }

// Active reports whether the topic has ever had a delayed entry, as far as the index has seen.
func (x *Index) Active() bool { return x.active }

// Observe takes consecutive confirmed entries, and ignores those that it has seen.
func (x *Index) Observe(entries []entry.Entry) {
	if !entries[len(entries)-1].Tracked {
		return
	}
	x.active = true
	for i := range entries {
		e := &entries[i]
		if e.Number < x.through {
			continue
		}
		// A chunk that is stored just after its time must not pass those before it.
		if x.through = e.Number + 1; e.Delayed() || e.ChunkOf != 0 && e.DueMillis != 0 {
			next := item{(e.DueMillis-1)/tickMillis + 1, e.Number}
			x.Pending.Add(uint64(e.Number))
			x.Young.Add(uint64(e.Number))
			x.waiting.push(next)
			x.unsaved = append(x.unsaved, next)
		}
	}
}

func (i item) time() time.Time {
	// No timer is set for longer than centuries.
	return time.UnixMilli(min(i.tick, 1<<43/tickMillis) * tickMillis)
}

// NextDue is when the next entry is, if any is pending.
func (x *Index) NextDue() (time.Time, bool) {
	next, _, found := x.waiting.first()
	return next.time(), found
}

// Release returns entries that have become due, and at most so many.
func (x *Index) Release(now time.Time, most int) (due []entry.Number) {
	for len(due) < most {
		next, found := x.waiting.popIf(func(i item) bool { return !i.time().After(now) })
		if !found {
			break
		}
		// A load may have found it in both a snapshot and a delta.
		if x.Pending.CheckedRemove(uint64(next.n)) {
			x.ripe.push(next)
			due = append(due, next.n)
		}
	}
	return due
}

// OldestYoung is when the earliest of Young is, or was, due.
func (x *Index) OldestYoung() (time.Time, bool) {
	if oldest, _, found := x.ripe.first(); found {
		return oldest.time(), true
	}
	return x.NextDue()
}

// Age takes entries out of Young that were due by a time, or that nobody wants any more.
func (x *Index) Age(dueBy time.Time, wantedFrom entry.Number) {
	for {
		old, found := x.ripe.popIf(func(i item) bool { return i.n < wantedFrom || !i.time().After(dueBy) })
		if !found {
			return
		}
		x.Young.Remove(uint64(old.n))
	}
}
