package cursor

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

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
