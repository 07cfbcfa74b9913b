package bookie

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// A group takes no further call once it has this much.
const (
	groupBytes   = 8 << 20
	groupRecords = 2048
)

// core puts adds and fences in one order and decides what shares an fsync. It does no I/O.
//
// Every call is answered only after everything before it is durable. So nobody
// hears of a fence that a power cut could undo, and whoever fences a ledger
// finds every add that got in ahead.
type core struct {
	fenced  *roaring64.Bitmap // Includes fences still in the queue.
	deleted *roaring64.Bitmap // Durable already, and not ours to change.
	limbo   segment.Limbo
	queue   []call
}

type call struct {
	entries []ledger.Entry
	purpose ledger.Purpose
	fence   entry.LedgerID // Zero unless a fence record is to be written.
	seal    bool           // The active segment is to be left first.
	refusal error
	// offered is the entries that an add came with, though it be refused. The shell sets these two, for metrics.
	offered int
	arrived time.Time
	done    func(error)
}

// group is the work of one fsync. It needs none if it has no records and seals nothing.
type group struct {
	records []segment.Record
	seal    bool
	calls   []call
}

func (c *core) add(id entry.LedgerID, entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	next, byWriter := call{purpose: purpose, done: done}, purpose != ledger.ForRecovery
	switch deleted := c.deleted.Contains(uint64(id)); {
	case byWriter && (deleted || c.fenced.Contains(uint64(id))):
		next.refusal = ledger.ErrFenced
	case byWriter && id < c.limbo.Bound():
		next.refusal = ledger.ErrLimbo
	case deleted:
		next.refusal = ledger.ErrDeleted
	default:
		next.entries = entries
	}
	c.queue = append(c.queue, next)
}

func (c *core) fence(id entry.LedgerID, done func(error)) {
	next := call{done: done}
	if c.deleted.Contains(uint64(id)) {
		next.refusal = ledger.ErrDeleted
	} else if c.fenced.CheckedAdd(uint64(id)) {
		next.fence = id
	}
	c.queue = append(c.queue, next)
}

// rewrite queues copies of entries that the log holds already, of any ledgers.
func (c *core) rewrite(entries []ledger.Entry, done func(error)) {
	c.queue = append(c.queue, call{entries: entries, purpose: ledger.ForRecovery, done: done})
}

func (c *core) seal(done func(error)) { c.queue = append(c.queue, call{seal: true, done: done}) }

func (c *core) setDeleted(deleted *roaring64.Bitmap) {
	c.deleted = deleted
	c.fenced.AndNot(deleted)
}

// putBack has a group that was not written be the next again.
func (c *core) putBack(g group) { c.queue = slices.Insert(c.queue, 0, g.calls...) }

// nextGroup takes whatever queued while the last group was syncing. It refuses the adds that there is no room for.
func (c *core) nextGroup(room room) group {
	taken, records, bytes := 0, 0, 0
	for ; taken < len(c.queue) && records < groupRecords && bytes < groupBytes; taken++ {
		next := &c.queue[taken]
		if len(next.entries) > 0 {
			if err := room.check(next.purpose, int64(bytes)); err != nil {
				next.entries, next.refusal = nil, err
			}
		}
		records += max(len(next.entries), 1)
		for i := range next.entries {
			bytes += len(next.entries[i].Data)
		}
	}
	g := group{calls: slices.Clone(c.queue[:taken]), records: make([]segment.Record, 0, records)}
	c.queue = slices.Delete(c.queue, 0, taken)

	// Side by side, a ledger's entries make one run: one index key, and one read.
	// The calls keep their order, in case they are put back.
	sorted := make([]*call, taken)
	for i := range sorted {
		sorted[i] = &g.calls[i]
	}
	slices.SortStableFunc(sorted, func(a, b *call) int { return cmp.Compare(a.ledger(), b.ledger()) })
	for _, next := range sorted {
		g.seal = g.seal || next.seal
		for _, e := range next.entries {
			g.records = append(g.records, segment.Record{Kind: segment.KindEntry, Entry: e})
		}
		if next.fence != 0 {
			g.records = append(g.records, segment.Record{Kind: segment.KindFence, Entry: ledger.Entry{Ledger: next.fence}})
		}
	}
	return g
}

func (c *call) ledger() entry.LedgerID {
	if len(c.entries) > 0 {
		return c.entries[0].Ledger
	}
	return c.fence
}

// answer tells the callers how the group's write went.
func (g group) answer(err error) {
	for _, c := range g.calls {
		c.done(cmp.Or(err, c.refusal))
	}
}
