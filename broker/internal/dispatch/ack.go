package dispatch

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

// FitsABatch reports whether an ack set could belong to one of the subscription's
// entries. Ack sets are stored, so their size must follow from what was published.
func (s *Subscription) FitsABatch(unacked []uint64) bool {
	// Acks may come for what an earlier load sent. This allows the clients' default batches.
	const usualBatch = 1024
	return len(unacked) <= int(max(s.largestBatch, usualBatch)+63)/64
}

// Ack acknowledges an entry, whoever holds it. With unacked, it acknowledges only
// the batch's other members.
func (s *Subscription) Ack(by *Consumer, n entry.Number, unacked []uint64) {
	if len(unacked) == 0 {
		s.cursor.Ack(n)
	} else {
		s.cursor.AckMembers(n, unacked)
	}
	if s.pardon(by); !s.kind.IsShared() || s.settle(by, n) {
		return
	}
	for _, c := range s.consumers {
		s.settle(c, n)
	}
	s.settle(s.absent, n)
}

// settle brings what a consumer holds of an entry into line with the cursor, if it holds any.
func (s *Subscription) settle(c *Consumer, n entry.Number) (held bool) {
	h, held := c.holds()[n]
	switch {
	case !held:
	case s.cursor.IsAcked(n):
		s.release(c, n, h)
	default:
		var left uint32
		if open, withheld := s.open(n, h.of); !withheld {
			left = open.UnackedOf(h.messages)
		}
		c.unacked, s.unacked = c.unacked-int64(h.messages-left), s.unacked-int64(h.messages-left)
		h.messages = left
		c.held[n] = h
	}
	return held
}

// Reconcile follows a change to the cursor that no consumer made.
func (s *Subscription) Reconcile() {
	for n := range s.absent.holds() {
		s.settle(s.absent, n)
	}
	for _, c := range s.consumers {
		for n := range c.held {
			s.settle(c, n)
		}
	}
	forget := func(parked *roaring64.Bitmap) {
		before := parked.GetCardinality()
		parked.RemoveRange(0, uint64(s.cursor.Mark()))
		s.parked -= int64(before - parked.GetCardinality())
	}
	for _, c := range s.consumers {
		forget(&c.queue)
	}
	for slot, blocked := range s.keys.blocked {
		if forget(blocked); blocked.IsEmpty() {
			delete(s.keys.blocked, slot)
		}
	}
	s.replay.RemoveRange(0, uint64(s.cursor.Mark()))
}

// AckBefore acknowledges all entries below n. A shared subscription ignores it, since
// it would cover entries that others hold.
func (s *Subscription) AckBefore(n entry.Number) (applied bool) {
	if s.kind.IsShared() {
		return false
	}
	s.cursor.AckBefore(n)
	return true
}
