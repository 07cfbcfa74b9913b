package dedup

import (
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
)

// maxBatches is how many batches back a producer's gaps may still be filled.
const maxBatches = 1024

// mark is which sequence ids one producer has used.
//
// An id at or below the highest is a repeat, with one exception. A client that batches by key
// sends {0, 3} before {1, 2}. Java sorts those by their highest id, and states it; Go does neither.
// So while ids are missing among batches with keys, each batch is remembered by its first id.
type mark struct {
	highest, floor int64
	missing        int64
	batches        []batch
	chunkOf        uint64
	chunk          uint32
	activeMillis   int64
}

type batch struct {
	first, highest int64
	keyed          bool
}

func newMark() *mark { return &mark{highest: None, floor: None} }

func (m *mark) clone() *mark {
	copied := *m
	copied.batches = slices.Clone(m.batches)
	return &copied
}

func (m *mark) has(e *entry.Envelope) bool {
	switch {
	case e.Highest > m.highest:
		return e.ChunkOf != 0 && e.ChunkOf == m.chunkOf && e.Chunk <= m.chunk
	case !e.Derived || e.Highest <= m.floor:
		return true
	}
	keyed := e.Keyed
	for _, b := range m.batches {
		if b.first == e.Sequence && b.highest >= e.Highest {
			return true
		}
		keyed = keyed || b.keyed
	}
	return !keyed
}

func (m *mark) add(e *entry.Envelope) {
	m.activeMillis = e.UnixMillis
	if m.chunkOf, m.chunk = 0, 0; e.ChunkOf != 0 && e.Messages == 0 {
		m.chunkOf, m.chunk = e.ChunkOf, e.Chunk
		return
	}
	highest := max(m.highest, e.Highest)
	m.missing += min(highest-m.highest, 1<<40) - int64(e.Messages)
	if m.highest = highest; m.missing <= 0 || !e.Derived && len(m.batches) == 0 {
		m.floor, m.missing, m.batches = highest, 0, nil
		return
	}
	if len(m.batches) == maxBatches {
		m.floor, m.batches = max(m.floor, m.batches[0].highest), m.batches[1:]
	}
	m.batches = append(m.batches, batch{e.Sequence, e.Highest, e.Keyed})
}

func (m *mark) encode(producer uint64) *statepb.Mark {
	stored := &statepb.Mark{
		Producer: producer, Highest: m.highest, Floor: m.floor, Missing: m.missing, ChunkOf: m.chunkOf, Chunk: m.chunk, ActiveUnixMillis: m.activeMillis,
	}
	for _, b := range m.batches {
		stored.Batches = append(stored.Batches, &statepb.Batch{First: b.first, Highest: b.highest, Keyed: b.keyed})
	}
	return stored
}

func decodeMark(stored *statepb.Mark) *mark {
	m := &mark{
		highest: stored.GetHighest(), floor: stored.GetFloor(), missing: stored.GetMissing(),
		chunkOf: stored.GetChunkOf(), chunk: stored.GetChunk(), activeMillis: stored.GetActiveUnixMillis(),
	}
	for _, b := range stored.GetBatches() {
		m.batches = append(m.batches, batch{b.GetFirst(), b.GetHighest(), b.GetKeyed()})
	}
	return m
}
