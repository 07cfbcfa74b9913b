package dispatch

import (
	"math"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// atHand is what has just been confirmed, or read.
type atHand struct {
	entries      []entry.Entry
	compacted    entry.Sparse
	compactedFor *Consumer
}

// find gives nil for an entry that is gone, which it acknowledges, and for one that it has begun to read.
func (s *Subscription) find(w work, h *atHand) (e *entry.Entry, reading bool) {
	switch {
	case w.to.Compacted && w.n < s.config.Compacted.Horizon():
		if h.compactedFor != w.to || w.n < h.compacted.Start || w.n >= h.compacted.End {
			s.readCompacted(w)
			return nil, true
		}
		return s.thinned(w.n, &h.compacted), false
	case w.n < s.config.Log.Start():
		s.cursor.DropRange(w.n, s.config.Log.Start())
		return nil, false
	case len(h.entries) == 0 || w.n < h.entries[0].Number || w.n > h.entries[len(h.entries)-1].Number:
		if h.entries = s.config.Log.Cached(w.n); len(h.entries) == 0 {
			s.read(w)
			return nil, true
		}
		s.noteTakenUp(w, h.entries)
	}
	return &h.entries[w.n-h.entries[0].Number], false
}

// reserve runs then once the bytes are held. Nothing is held while waiting for a
// consumer, so one that never reads cannot tie up a read's memory.
func (s *Subscription) reserve(bytes int64, then func(release func())) {
	s.waiting = true
	s.config.Memory.AcquireThen(bytes, func() {
		s.config.Loop.Post(func() {
			s.waiting = false
			then(func() { s.config.Memory.Release(bytes) })
		})
	})
}

// lastToRead keeps a few redeliveries, or delayed entries, from each costing a whole read.
func lastToRead(w work) entry.Number {
	if w.from == nil {
		return math.MaxInt64
	}
	last := w.n
	for members := w.from.Iterator(); members.HasNext() && last < w.n+4*scatteredRead; {
		following := entry.Number(members.Next())
		if following > last+scatteredRead {
			break
		}
		last = following
	}
	return last
}

func (s *Subscription) read(w work) {
	cost, last := s.config.Log.ReadCost(w.n), lastToRead(w)
	s.reserve(cost, func(release func()) {
		s.waiting = true
		takeUp := func(entries []entry.Entry, err error) {
			defer release()
			// An entry that was acknowledged meanwhile may be gone, and is not needed.
			if err != nil && !s.cursor.IsAcked(w.n) {
				s.retryRead(err)
				return
			}
			s.waiting, s.readError, s.retries = false, nil, 0
			s.noteTakenUp(w, entries)
			s.pump(atHand{entries: entries}, cost)
		}
		// A read ahead, or another subscription's, may have come in while this one waited for memory.
		if cached := s.config.Log.Cached(w.n); len(cached) > 0 {
			takeUp(cached, nil)
			return
		}
		s.config.Log.Read(w.n, last, takeUp)
	})
}

// noteTakenUp reads ahead for a subscription that goes through its backlog quickly. What was read for a slow one would be evicted unused.
func (s *Subscription) noteTakenUp(w work, entries []entry.Entry) {
	if w.from != nil || len(entries) == 0 {
		return
	}
	end, now := entries[len(entries)-1].Number+1, s.config.Loop.Now().UnixMilli()
	if end == s.tookUpUntil {
		return
	}
	if w.n == s.tookUpUntil && now-s.tookUpAt < quickMillis && end < s.config.Log.End() {
		s.config.Log.ReadAhead(end, s.config.Memory)
	}
	s.tookUpUntil, s.tookUpAt = end, now
}

// retryRead never skips: an entry that cannot be read is not one that is absent.
func (s *Subscription) retryRead(err error) {
	if s.readError == nil {
		s.config.Logger.Error("a subscription is waiting for an entry that cannot be read", "subscription", s.name, "error", err)
	}
	s.config.Loop.After(loop.Backoff(s.retries), func() {
		s.waiting = false
		s.Wake(nil)
	})
	s.readError, s.retries = err, s.retries+1
}
