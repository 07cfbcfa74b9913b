package topic

import (
	"cmp"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/uncommitted"
	"github.com/varve-io/varve/internal/entry"
)

// Ack names an entry, or part of a batch.
type Ack struct {
	ID entry.ID
	// Unacked, if not empty, has a bit set for each member that is not acknowledged.
	Unacked []uint64
	// End is as in uncommitted.Ack.
	End uint32
	// alone means that it means all that it names, whatever its client accumulates.
	alone bool
}

// Acks is one acknowledgement from a consumer.
type Acks struct {
	Entries []Ack
	// Cumulative also acknowledges everything before each entry.
	Cumulative bool
	// Durable holds done back until the acknowledgement is stored.
	Durable bool
	// Txn, if set, makes it count only once that commits. It is then always durable, and is refused if any of it has been acknowledged otherwise.
	Txn entry.TxnID
	// Accumulated means that it also names the members of a batch that its client has acknowledged before.
	Accumulated bool
}

// Ack acknowledges what it can, and reports the rest.
func (c *Consumer) Ack(acks Acks, done func(error)) {
	c.do(done, func(s *subscription) {
		var refused error
		if acks.Entries, refused = c.asStored(acks); acks.Txn != 0 && refused != nil {
			done(refused)
			return
		} else if s.lastAck = s.topic.loop.Now(); acks.Txn != 0 {
			s.topic.whenCurrent(func() { c.claim(acks, done) })
			return
		}
		for _, ack := range acks.Entries {
			refused = cmp.Or(c.ack(ack, acks.Cumulative, acks.Accumulated && !ack.alone), refused)
		}
		s.topic.config.Metrics.acks.Add(float64(len(acks.Entries)))
		if !s.durable {
			s.topic.noteActivity() // A stored cursor says so itself.
		}
		// It may have been held back by a limit, or have held a key that another waits for.
		if s.tellIfEnded(); s.dispatch.Type().IsShared() || s.topic.queues != nil {
			s.wake()
		}
		if acks.Durable && refused == nil {
			s.sync(done)
		} else {
			done(refused)
		}
	})
}

func (c *Consumer) ack(ack Ack, cumulative, accumulated bool) error {
	s := c.subscription
	n, exact := s.topic.find(ack.ID, c.attachment.Compacted)
	if !exact && s.topic.log.WasTrimmed(ack.ID) || s.topic.name.Volatile {
		return nil
	}
	// Clients acknowledge "the entry before this one", which at a ledger's start is entry -1.
	if !exact && (!cumulative || n == s.topic.log.End() && ack.ID.Entry >= 0) {
		return refusal.New(refusal.Invalid, "%v has no entry %v to acknowledge", s.topic.name, ack.ID)
	}
	if cumulative && !s.dispatch.AckBefore(n) {
		return s.errNotCumulative()
	}
	if !exact {
		return nil
	}
	doubted := false
	if accumulated && !cumulative {
		c.accumulated.Note(n, ack.Unacked)
		if open := s.cursor.Open(n); open.Freed != nil {
			ack.Unacked, doubted = uncommitted.Spare(ack.Unacked, open)
		}
	}
	if s.dispatch.Ack(c.attachment, n, ack.Unacked); doubted {
		s.dispatch.Free(roaring64.BitmapOf(uint64(n)))
		s.topic.loop.Post(s.wake)
	}
	return nil
}

func (s *subscription) errNotCumulative() error {
	return refusal.New(refusal.Invalid, "a %v subscription takes no cumulative acknowledgement", s.dispatch.Type())
}
