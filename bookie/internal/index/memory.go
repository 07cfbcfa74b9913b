package index

import (
	"slices"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

const (
	// blockEntries divides a ledger's ids into blocks that no run crosses. One block's
	// runs then hold every copy of an entry, however often it was written.
	blockEntries = 256
	// maxRunBytes bounds what is read in order to reach an entry inside a run.
	maxRunBytes = 256 << 10
	// batchItems, plus one group's worth, must fit a Badger transaction.
	batchItems = 2048
)

// LedgerState is what a bookie knows of a ledger as a whole.
type LedgerState struct {
	Fenced bool
	// LastConfirmed is the highest that any entry here carries.
	LastConfirmed int64
	// entries counts entry records, repeats included.
	entries int64
}

// weight only ever grows, so a sum of weights shows whether a state is stale or missing.
func (s LedgerState) weight() int64 {
	if s.Fenced {
		return s.entries + 1
	}
	return s.entries
}

type block struct {
	ledger entry.LedgerID
	number int64
}

func blockOf(id entry.LedgerID, entryID int64) block { return block{id, entryID / blockEntries} }

// batch is what a stretch of the log adds to the index. It goes to disk as a whole.
type batch struct {
	runs    map[block][]segment.Run
	ledgers map[entry.LedgerID]LedgerState
	entries map[entry.LedgerID]int64 // Entry records within this batch.
	// end and weight describe the whole index once this batch is in it.
	end    segment.Position
	weight int64

	runCount int
	sealed   bool
}

// memory is every ledger's state, and the runs that are not on disk yet.
type memory struct {
	ledgers map[entry.LedgerID]LedgerState
	weight  int64
	end     segment.Position
	batches []*batch
}

func newMemory() *memory {
	return &memory{ledgers: map[entry.LedgerID]LedgerState{}, end: segment.Start}
}

func (m *memory) ledger(id entry.LedgerID) LedgerState {
	if state, known := m.ledgers[id]; known {
		return state
	}
	return LedgerState{LastConfirmed: ledger.None}
}

func (m *memory) add(group segment.Group) {
	b := m.openBatch()
	for records := group.Records; len(records) > 0; {
		id := records[0].Ledger
		state := m.ledger(id)
		m.weight -= state.weight()
		taken := 1
		if records[0].Kind == segment.KindFence {
			state.Fenced = true
		} else {
			run := leadingRun(records)
			taken = run.Count
			for _, r := range records[:taken] {
				state.LastConfirmed = max(state.LastConfirmed, r.LastConfirmed)
			}
			state.entries += int64(taken)
			b.entries[id] += int64(taken)
			b.runs[blockOf(id, run.First)] = append(b.runs[blockOf(id, run.First)], run)
			b.runCount++
		}
		m.weight += state.weight()
		m.ledgers[id], b.ledgers[id] = state, state
		records = records[taken:]
	}
	m.end, b.end, b.weight = group.End, group.End, m.weight
}

func leadingRun(records []segment.Placed) segment.Run {
	first := records[0]
	run := segment.Run{First: first.ID, Count: 1, At: first.At, Bytes: first.Bytes}
	for _, r := range records[1:] {
		follows := r.Kind == segment.KindEntry && r.Ledger == first.Ledger && r.ID == run.First+int64(run.Count)
		if !follows || r.ID%blockEntries == 0 || run.Bytes+r.Bytes > maxRunBytes {
			break
		}
		run.Count++
		run.Bytes += r.Bytes
	}
	return run
}

func (m *memory) openBatch() *batch {
	if n := len(m.batches); n > 0 {
		if last := m.batches[n-1]; !last.sealed && last.runCount+len(last.ledgers) < batchItems {
			return last
		}
	}
	b := &batch{runs: map[block][]segment.Run{}, ledgers: map[entry.LedgerID]LedgerState{}, entries: map[entry.LedgerID]int64{}}
	m.batches = append(m.batches, b)
	return b
}

// seal returns the batches, none of which will change again.
func (m *memory) seal() []*batch {
	for _, b := range m.batches {
		b.sealed = true
	}
	return slices.Clone(m.batches)
}

func (m *memory) dropOldest() { m.batches = slices.Delete(m.batches, 0, 1) }

func (m *memory) runs(of block) (runs []segment.Run) {
	for _, b := range m.batches {
		runs = append(runs, b.runs[of]...)
	}
	return runs
}

func (m *memory) unflushedEntries(id entry.LedgerID) (entries int64) {
	for _, b := range m.batches {
		entries += b.entries[id]
	}
	return entries
}
