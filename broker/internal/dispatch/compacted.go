package dispatch

import (
	"sort"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
)

// compactedReadBytes is about what a read of the compacted view takes.
const compactedReadBytes = 256 << 10

// Compacted is the last value of each key among the entries before a horizon.
type Compacted interface {
	// InUse reports whether the topic is ever compacted.
	InUse() bool
	Horizon() entry.Number
	// Read gives a stretch that starts at from. It has no tombstone from before tombstonesFrom.
	Read(from, tombstonesFrom entry.Number, done func(entry.Sparse, error))
	// Save calls done once a subscription's cursor is as durable as it ever gets.
	Save(subscription string, done func(error))
}

func (s *Subscription) readCompacted(w work) {
	s.reserve(compactedReadBytes, func(release func()) {
		s.waiting = true
		s.config.Compacted.Read(w.n, w.to.TombstonesFrom, func(read entry.Sparse, err error) {
			defer release()
			if err != nil {
				s.retryRead(err)
				return
			}
			s.waiting, s.readError, s.retries = false, nil, 0
			s.pump(atHand{compacted: read, compactedFor: w.to}, compactedReadBytes)
		})
	})
}

// mustSaveSeen holds a consumer back until its cursor is known to have been sent something. After a
// failover it would otherwise pass for new, and be spared the tombstones of values that it has.
func (s *Subscription) mustSaveSeen(c *Consumer, n entry.Number) bool {
	// On a topic that is not compacted, the next save is soon enough. A link has no view.
	if view := s.config.Compacted; !s.noteSeen(c, n) || view == nil || !c.Compacted && !view.InUse() {
		return false
	}
	s.waiting = true
	s.config.Compacted.Save(s.name, func(err error) {
		s.config.Loop.Post(func() {
			if s.waiting = err != nil; err == nil { // Otherwise the topic is ending.
				s.Wake(nil)
			}
		})
	})
	return true
}

// noteSeen keeps TombstonesFrom at or before whatever is sent from the log. The horizon moves back if the view is
// dropped or loses a piece, and the log has values that the view had removed.
func (s *Subscription) noteSeen(c *Consumer, n entry.Number) (edited bool) {
	from := c.TombstonesFrom
	if n < from && n >= s.config.Compacted.Horizon() {
		from = n
	}
	d := s.cursor.Details()
	if edited = !d.Seen || from < d.TombstonesFrom; edited {
		s.cursor.Edit(func(d *cursor.Details) { d.Seen, d.TombstonesFrom = true, from })
	} else if from == c.TombstonesFrom {
		return false
	}
	for _, each := range s.consumers {
		each.TombstonesFrom = min(each.TombstonesFrom, from)
	}
	return edited
}

// thinned is what compaction has left of an entry, or nil. What it has removed is acknowledged, so the batch's ack set hides it from the client.
func (s *Subscription) thinned(n entry.Number, from *entry.Sparse) *entry.Entry {
	i := sort.Search(len(from.Entries), func(i int) bool { return from.Entries[i].Number >= n })
	if i == len(from.Entries) {
		s.cursor.DropRange(n, from.End)
		return nil
	}
	next := &from.Entries[i]
	if next.Number > n {
		s.cursor.DropRange(n, next.Number)
		return nil
	}
	if next.Left != nil {
		s.cursor.AckMembers(n, next.Left)
	}
	if s.cursor.IsAcked(n) {
		return nil
	}
	return &next.Entry
}
