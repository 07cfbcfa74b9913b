package dispatch

import (
	"maps"

	"github.com/varve-io/varve/internal/entry"
)

// assembly is a chunked message whose last chunk is yet to be given a consumer.
type assembly struct {
	by     *Consumer
	latest entry.Number
}

func (s *Subscription) noteChunk(chunk *entry.Entry, by *Consumer) {
	if chunk.Messages > 0 {
		delete(s.assembling, chunk.ChunkOf)
		return
	}
	if s.assembling == nil {
		s.assembling = map[uint64]assembly{}
	}
	if s.assembling[chunk.ChunkOf] = (assembly{by, chunk.Number}); len(s.assembling) > maxAssembling {
		// Each has a number of its own, so this drops at least half: those longest without a chunk.
		maps.DeleteFunc(s.assembling, func(_ uint64, a assembly) bool {
			return max(a.latest-chunk.Number, chunk.Number-a.latest) > maxAssembling/4
		})
	}
}

// movedAwayFrom returns the consumer that has a chunked message's start, if its key has gone to
// another since. The rest goes to it at once, ahead of the key's later messages.
func (s *Subscription) movedAwayFrom(e *entry.Entry) *Consumer {
	if s.kind != KeyShared || e.ChunkOf == 0 {
		return nil
	}
	if began := s.assembling[e.ChunkOf].by; e.Chunk > 0 && began != s.keys.receiver(slotOf(e)) {
		return began
	}
	return nil
}
