package dedup

import (
	"fmt"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
)

const (
	// lateIDs is how far below the highest an id may be and still come for the first time.
	lateIDs = 1 << 17
	// maxUnfinished is how many chunked messages a producer may have under way at once.
	maxUnfinished = 64
)

// mark is which sequence ids one producer has used.
//
// To Pulsar, any id up to the highest is a repeat. But the Go client sends ids out of order: when
// goroutines share a producer, when a delayed message passes an open batch, and when it batches
// by key. So for such a client the ids that were passed over are remembered too.
type mark struct {
	highest int64
	// skipped is recent ids that are not known to be stored. Those inside a batch whose ids are not
	// consecutive stay here: a repeat of that batch is known by its two ends.
	skipped           *roaring64.Bitmap // Nil if there are none.
	unfinished        []unfinished      // Oldest first.
	activeMillis      int64
	idempotent, mover bool
	// txn is set if it covers only that.
	txn entry.TxnID
}

// unfinished is the last chunk stored of a message that is not yet whole.
type unfinished struct {
	of    uint64
	chunk uint32
}

func newMark(txn entry.TxnID) *mark { return &mark{highest: None, txn: txn} }

func (m *mark) clone() *mark {
	copied := *m
	if copied.unfinished = slices.Clone(m.unfinished); m.skipped != nil {
		copied.skipped = m.skipped.Clone()
	}
	return &copied
}

func (m *mark) keptUntil() time.Time {
	if m.mover {
		return time.UnixMilli(m.activeMillis).Add(forgetMoverAfter)
	}
	return time.UnixMilli(m.activeMillis).Add(ForgetAfter)
}

func isConsecutive(e *entry.Envelope) bool { return e.Highest-e.Sequence+1 == int64(e.Messages) }

// sharesItsID is true of a chunk from a client. One that was moved has a number of its own, and the same
// message may be moved again from its start, by a subscription that has the name of a deleted one.
func sharesItsID(e *entry.Envelope) bool { return e.ChunkOf != 0 && !e.Moved }

func (m *mark) has(e *entry.Envelope) bool {
	if sharesItsID(e) && slices.ContainsFunc(m.unfinished, func(u unfinished) bool { return u.of == e.ChunkOf && e.Chunk <= u.chunk }) {
		return true
	}
	first, last := uint64(e.Sequence), uint64(e.Highest)
	switch {
	case e.Highest > m.highest:
		return false
	case !e.Unordered || m.skipped == nil:
		return true
	case isConsecutive(e):
		return !m.skipped.Contains(first) && m.skipped.Rank(last) == m.skipped.Rank(first)
	}
	return !m.skipped.Contains(first) && !m.skipped.Contains(last)
}

func (m *mark) add(e *entry.Envelope) {
	if m.activeMillis, m.idempotent, m.mover = e.UnixMillis, e.Idempotent, e.Moved; sharesItsID(e) {
		m.unfinished = slices.DeleteFunc(m.unfinished, func(u unfinished) bool { return u.of == e.ChunkOf })
		if e.Messages == 0 {
			m.unfinished = append(m.unfinished[max(len(m.unfinished)-maxUnfinished+1, 0):], unfinished{e.ChunkOf, e.Chunk})
			return
		}
	}
	before := m.highest
	if m.highest = max(before, e.Highest); m.skipped == nil && (!e.Unordered || e.Sequence-1 <= before && isConsecutive(e)) {
		return
	}
	if m.skipped == nil {
		m.skipped = roaring64.New()
	}
	oldest := uint64(max(m.highest-lateIDs, 0))
	if m.highest > before && e.Unordered {
		m.skipped.AddRange(max(uint64(before+1), oldest), uint64(m.highest))
	}
	if m.skipped.Remove(uint64(e.Sequence)); isConsecutive(e) {
		m.skipped.RemoveRange(uint64(e.Sequence), uint64(e.Highest)+1)
	} else {
		m.skipped.Remove(uint64(e.Highest))
	}
	if !m.skipped.IsEmpty() && m.skipped.Minimum() < oldest {
		m.skipped.RemoveRange(m.skipped.Minimum(), oldest)
	}
	if m.skipped.IsEmpty() {
		m.skipped = nil
	}
}

func (m *mark) encode(producer uint64) *statepb.Mark {
	stored := &statepb.Mark{Producer: producer, Highest: m.highest, ActiveUnixMillis: m.activeMillis, Idempotent: m.idempotent, Mover: m.mover, Transaction: uint64(m.txn)}
	if m.skipped != nil {
		stored.Skipped = cursor.EncodeSet(m.skipped)
	}
	for _, u := range m.unfinished {
		stored.Unfinished = append(stored.Unfinished, &statepb.Unfinished{ChunkOf: u.of, Chunk: u.chunk})
	}
	return stored
}

func decodeMark(stored *statepb.Mark) (*mark, error) {
	m := &mark{highest: stored.GetHighest(), activeMillis: stored.GetActiveUnixMillis(), idempotent: stored.GetIdempotent(), mover: stored.GetMover(), txn: entry.TxnID(stored.GetTransaction())}
	for _, u := range stored.GetUnfinished() {
		m.unfinished = append(m.unfinished, unfinished{u.GetChunkOf(), u.GetChunk()})
	}
	if len(stored.GetSkipped()) > 0 {
		m.skipped = roaring64.New()
		if err := cursor.DecodeInto(m.skipped, stored.GetSkipped()); err != nil {
			return nil, fmt.Errorf("cannot decode a deduplication mark: %w", err)
		}
	}
	return m, nil
}
