package topic

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/uncommitted"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

var (
	errDetached   = errors.New("the consumer is no longer attached")
	errAckSetSize = refusal.New(refusal.Invalid, "the ack set is larger than any batch that the subscription has sent")
)

// Consumer is one attachment to a subscription. Its methods do not block, take effect in
// the order called, and call done on the topic's loop, where it must not block.
type Consumer struct {
	subscription *subscription
	client       ConsumerClient
	about        About
	// reads outlasts the attachment.
	reads *dispatch.Attach

	// Owned by the loop.
	attachment  *dispatch.Consumer // Nil once detached.
	out         meter
	lastFlow    time.Time
	toldOfEnd   bool
	accumulated uncommitted.Accumulated
	// rests has a timer for each nack whose members back off.
	rests map[loop.Timer]bool
}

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

// Position is how far a topic and a subscription have got.
type Position struct {
	// Last is the last entry that can be delivered, or entry.Earliest.
	Last         entry.ID
	LastEnvelope entry.Envelope
	// AckedThrough is the entry before the first unacknowledged one, or entry.Earliest.
	AckedThrough entry.ID
	// Compacted is, for a consumer that reads the view, the last entry that it would get from that, or else entry.Earliest.
	Compacted  entry.ID
	Terminated bool
}

// do runs an operation of a consumer that is still attached.
func (c *Consumer) do(done func(error), operation func(s *subscription)) {
	c.subscription.topic.loop.Post(func() {
		if c.attachment == nil {
			done(errDetached)
			return
		}
		operation(c.subscription)
	})
}

// Flow lets the consumer be sent more messages. With no permits, it says that the
// consumer's sink is ready again.
func (c *Consumer) Flow(permits uint32, done func(error)) {
	c.do(done, func(s *subscription) {
		if permits > 0 {
			c.lastFlow = s.topic.loop.Now()
		}
		s.dispatch.Flow(c.attachment, permits)
		s.wake()
		s.tellIfEnded()
		done(nil)
	})
}

// Withdraw takes back the permits that are unused.
func (c *Consumer) Withdraw(done func(permits uint32, err error)) {
	c.do(func(err error) { done(0, err) }, func(*subscription) { done(c.attachment.Withdraw(), nil) })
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

// Discarded returns the permits of an entry that the consumer could not decode. Clients
// count it as one message, and a few large batches would otherwise stall them for good.
func (c *Consumer) Discarded(id entry.ID, done func(error)) {
	c.do(done, func(s *subscription) {
		id, member, _ := id.Stored()
		n, exact := s.topic.log.Find(id)
		if !exact || n < s.topic.log.Start() || member != entry.Whole {
			done(nil)
			return
		}
		s.topic.log.Envelope(n, func(envelope entry.Envelope, err error) {
			if err != nil {
				done(err)
				return
			}
			c.Flow(max(envelope.Messages, 1)-1, done)
		})
	})
}

// Check refuses an id that the topic has never had.
func (c *Consumer) Check(ids []entry.ID, done func(error)) {
	c.do(done, func(s *subscription) {
		for _, id := range ids {
			if _, exact := s.topic.log.Find(id); !exact && !s.topic.log.WasTrimmed(id) && !s.topic.name.Volatile {
				done(refusal.New(refusal.Invalid, "%v has no entry %v", s.topic.name, id))
				return
			}
		}
		done(nil)
	})
}

// Position reports where the topic ends and how far the subscription is acknowledged.
func (c *Consumer) Position(done func(Position, error)) {
	// It is answered after an eviction too: a client asks while it reconnects from a seek.
	s := c.subscription
	s.topic.loop.Post(func() {
		s.topic.whenSureAndCurrent(func() {
			if s.topic.ended {
				done(Position{}, ErrClosed)
				return
			}
			s.topic.lastFor(*c.reads, func(at Position, err error) {
				if at.AckedThrough, at.Compacted = s.topic.idOf(s.cursor.Mark()-1, c.reads.Compacted), entry.Earliest; c.reads.Compacted {
					at.Compacted = s.topic.lastCompacted(*c.reads).Last
				}
				done(c.asSent(at), err)
			})
		})
	})
}

// Seek moves the subscription and evicts all its consumers, this one too. unacked
// applies to the entry that start.ID names.
func (c *Consumer) Seek(start Start, unacked []uint64, done func(error)) {
	c.do(done, func(s *subscription) {
		start.compacted = c.reads.Compacted
		s.topic.locate(start, func(n entry.Number, err error) {
			if err == nil && c.attachment == nil {
				err = errDetached
			} else if err == nil && start.compacted && start.isApart() {
				err = errCompactedApart
			}
			if err != nil {
				done(err)
				return
			}
			// An index in a batch may be of the stored one or of one that was rebuilt, and its client drops the members before it.
			if start.isApart() || start.ID != nil && !start.isEarliest() && start.ID.Ledger != math.MaxInt64 && s.cursor.Sieved() != cursor.NoSieve {
				s.sendApart()
			}
			if start.ID == nil || n == s.topic.log.End() || s.topic.idOf(n, start.compacted) != *start.ID || !s.dispatch.FitsABatch(unacked) || s.cursor.Details().Declared {
				unacked = nil
			}
			// The client attaches again at once. C++'s drops what it is sent before this is answered.
			s.moveTo(n, unacked)
			s.topic.unsavedCursors++
			s.sync(func(err error) {
				s.topic.unsavedCursors--
				done(err)
			})
		})
	})
}

// Unsubscribe deletes the subscription. Other consumers prevent that, unless force evicts them.
func (c *Consumer) Unsubscribe(force bool, done func(error)) {
	c.do(done, func(s *subscription) {
		if others := len(s.consumers) - 1; others > 0 && !force {
			done(refusal.New(refusal.ConsumerBusy, "subscription %q has %d other consumers", s.name, others))
			return
		}
		s.detach(c)
		s.evictConsumers()
		s.release()
		s.topic.deleteCursor(s.name)
		s.sync(done)
	})
}

// Close detaches the consumer. With flush, done waits until its acks are stored.
func (c *Consumer) Close(flush bool, done func()) {
	finished := func(error) { done() }
	c.do(finished, func(s *subscription) {
		if !flush && s.cursor.Details().Properties[queue.PropertyCountDisconnects] == "true" {
			s.dispatch.FailAll(c.attachment)
		}
		if s.leave(c); flush {
			s.sync(finished)
		} else {
			done()
		}
	})
}
