package topic

import (
	"errors"
	"math"
	"time"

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
