package bookie

import (
	"cmp"
	"slices"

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
	fenced map[entry.LedgerID]bool // Includes fences still in the queue.
	queue  []call
}

type call struct {
	entries []ledger.Entry
	fence   entry.LedgerID // Zero unless a fence record is to be written.
	refusal error
	done    func(error)
}

// group is the work of one fsync. It needs none if it has no records.
type group struct {
	records []segment.Record
	calls   []call
}

func newCore(fenced []entry.LedgerID) *core {
	c := &core{fenced: map[entry.LedgerID]bool{}}
	for _, id := range fenced {
		c.fenced[id] = true
	}
	return c
}

func (c *core) add(id entry.LedgerID, entries []ledger.Entry, recovery bool, done func(error)) {
	if c.fenced[id] && !recovery {
		c.queue = append(c.queue, call{refusal: ledger.ErrFenced, done: done})
		return
	}
	c.queue = append(c.queue, call{entries: entries, done: done})
}

func (c *core) fence(id entry.LedgerID, done func(error)) {
	next := call{done: done}
	if !c.fenced[id] {
		c.fenced[id], next.fence = true, id
	}
	c.queue = append(c.queue, next)
}

// nextGroup takes whatever queued while the last group was syncing.
func (c *core) nextGroup() group {
	taken, records, bytes := 0, 0, 0
	for ; taken < len(c.queue) && records < groupRecords && bytes < groupBytes; taken++ {
		records += max(len(c.queue[taken].entries), 1)
		for i := range c.queue[taken].entries {
			bytes += len(c.queue[taken].entries[i].Data)
		}
	}
	g := group{calls: slices.Clone(c.queue[:taken]), records: make([]segment.Record, 0, records)}
	c.queue = slices.Delete(c.queue, 0, taken)

	// Side by side, a ledger's entries make one run: one index key, and one read.
	slices.SortStableFunc(g.calls, func(a, b call) int { return cmp.Compare(a.ledger(), b.ledger()) })
	for _, next := range g.calls {
		for _, e := range next.entries {
			g.records = append(g.records, segment.Record{Kind: segment.KindEntry, Entry: e})
		}
		if next.fence != 0 {
			g.records = append(g.records, segment.Record{Kind: segment.KindFence, Entry: ledger.Entry{Ledger: next.fence}})
		}
	}
	return g
}

func (c call) ledger() entry.LedgerID {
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
