package index

import (
	"slices"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
)

const (
	// txnItems of runs and shares, plus one ledger's in a batch, must fit a Badger transaction.
	txnItems = 2048
	// A batch takes no further group once it has batchItems, or txnItems of one ledger. It is large so that
	// each of many busy ledgers has several runs to share a key.
	batchItems = 128 << 10
)

// batch is what a stretch of one segment adds to the index.
type batch struct {
	changes map[entry.LedgerID]*change
	end     segment.Position

	items int
	// closed takes no further group.
	closed bool
}

// change is one ledger's part of a batch. It goes to disk as a whole.
type change struct {
	share
	addedWeight int64
	runs        []segment.Run // In the order of the log.
}

func (b *batch) changeOf(id entry.LedgerID) *change {
	c := b.changes[id]
	if c == nil {
		c = &change{}
		b.changes[id], b.items = c, b.items+1
	}
	return c
}

func (b *batch) addRun(c *change, run segment.Run) {
	c.runs, b.items = append(c.runs, run), b.items+1
	b.closed = b.closed || len(c.runs) >= txnItems
}

func (m *memory) openBatch(number uint32) *batch {
	if n := len(m.batches); n > 0 {
		if last := m.batches[n-1]; !last.closed && last.end.Segment == number && last.items < batchItems {
			return last
		}
	}
	b := &batch{changes: map[entry.LedgerID]*change{}}
	m.batches = append(m.batches, b)
	return b
}

// seal returns the batches, to which nothing will be added.
func (m *memory) seal() []*batch {
	for _, b := range m.batches {
		b.closed = true
	}
	return slices.Clone(m.batches)
}

func (m *memory) dropOldest() { m.batches = slices.Delete(m.batches, 0, 1) }

// unflushedRuns returns those of a ledger's that are wanted, oldest first.
func (m *memory) unflushedRuns(id entry.LedgerID, wanted func(segment.Run) bool) (runs []segment.Run) {
	for _, b := range m.batches {
		if c := b.changes[id]; c != nil {
			for _, run := range c.runs {
				if wanted(run) {
					runs = append(runs, run)
				}
			}
		}
	}
	return runs
}
