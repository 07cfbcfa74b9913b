package dispatch

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
)

// open is what the cursor knows of an entry, less the members that open transactions have claimed. If
// that leaves none, the entry is passed over until Free.
func (s *Subscription) open(n entry.Number, messages uint32) (open cursor.OpenEntry, withheld bool) {
	open = s.cursor.Open(n)
	claim := s.config.Claimed(s.name)
	switch {
	case claim == nil:
		return open, false
	case claim.Entries.Contains(uint64(n)):
		return open, true
	case claim.Members[n] == nil:
		return open, false
	}
	open.Unacked = s.cursor.Unacked(n, messages).Without(claim.Members[n])
	return open, len(open.Unacked) == 0
}

// withhold keeps a key's later entries from passing one that may yet be delivered again.
func (s *Subscription) withhold(e *entry.Entry) {
	if _, held := s.absent.holds()[e.Number]; s.kind != KeyShared || held {
		return
	} else if s.absent == nil {
		s.absent = &Consumer{Attach: Attach{Name: "of an open transaction, or a backoff"}, held: map[entry.Number]hold{}}
	}
	s.hold(s.absent, e.Number, hold{of: e.Messages, slot: slotOf(e)})
}

// Settle follows a transaction's claim of some entries or of their members, or its commit.
func (s *Subscription) Settle(entries *roaring64.Bitmap) {
	if !s.kind.IsShared() {
		return
	}
	for n := range cursor.Numbers(entries) {
		s.SettleOne(n)
	}
}

// SettleOne follows an acknowledgement that no consumer made.
func (s *Subscription) SettleOne(n entry.Number) {
	for _, c := range s.consumers {
		if s.settle(c, n) {
			break
		}
	}
	s.settle(s.absent, n)
}

// Free has entries delivered again whose acknowledgement has been aborted.
func (s *Subscription) Free(entries *roaring64.Bitmap) {
	if len(s.consumers) == 0 {
		return
	}
	s.unpark()
	for n := range cursor.Numbers(entries) {
		if n >= s.next {
			return
		}
		for _, c := range s.consumers {
			if h, held := c.held[n]; held {
				failed := s.cursor.Unacked(n, h.of)
				if freed := s.cursor.Open(n).Freed; freed != nil && s.settings != nil {
					failed = failed.Within(freed)
				}
				s.takeBack(c, n, h, failed)
			}
		}
		s.releaseAbsent(n)
		s.replay.Add(uint64(n))
	}
}

func (s *Subscription) releaseAbsent(n entry.Number) {
	if h, held := s.absent.holds()[n]; held {
		s.release(s.absent, n, h)
	}
}
