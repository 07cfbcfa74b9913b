package dispatch

import (
	"maps"
	"math/bits"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

const (
	// turnBytes is how much a subscription that had to wait for memory may send in its turn.
	turnBytes = 256 << 10
	// maxAssembling bounds the chunked messages in progress. Producers that died in the
	// middle of one leave theirs for ever.
	maxAssembling = 10_000
)

// Wake sends whatever can be sent. The topic calls it after any event that may have
// made that more. fresh is consecutive entries that the caller has at hand, if any.
func (s *Subscription) Wake(fresh []entry.Entry) {
	if !s.waiting {
		s.pump(fresh, 0)
	}
}

// pump may send reserved bytes even if the memory pool is full.
func (s *Subscription) pump(atHand []entry.Entry, reserved int64) {
	messages, bytes := 0, 0
	for {
		n := s.Wanted()
		if n >= s.config.Log.End() || s.readyConsumer() == nil {
			break
		}
		if len(atHand) == 0 || n < atHand[0].Number || n > atHand[len(atHand)-1].Number {
			if atHand = s.config.Log.Cached(n); len(atHand) == 0 {
				s.read(n)
				break
			}
		}
		if int64(bytes) >= reserved && s.config.Memory.Full() {
			s.reserve(turnBytes, func(release func()) {
				s.pump(nil, turnBytes)
				release()
			})
			break
		}
		e := &atHand[n-atHand[0].Number]
		c := s.consumerFor(e)
		if c == nil {
			break
		}
		messages, bytes = messages+s.send(c, e), bytes+len(e.Payload)
	}
	if bytes > 0 {
		s.config.Delivered(messages, bytes)
	}
}

// readyConsumer moves the turn to a consumer that can take an entry, if there is one.
func (s *Subscription) readyConsumer() *Consumer {
	for range s.consumers {
		s.turn %= len(s.consumers)
		if c := s.consumers[s.turn]; c.permits > 0 && c.sink.Ready() {
			return c
		}
		s.turn++
	}
	return nil
}

// consumerFor follows a successful readyConsumer. Like a batch, a chunked message goes
// whole to the consumer that began it, whatever that does to its permits.
func (s *Subscription) consumerFor(e *entry.Entry) *Consumer {
	c := s.assembling[e.ChunkOf].by
	if c == nil {
		c = s.consumers[s.turn]
		s.turn++
	} else if !c.sink.Ready() {
		return nil
	}
	if e.ChunkOf != 0 && e.Messages == 0 {
		s.noteAssembling(e, c)
	} else {
		delete(s.assembling, e.ChunkOf)
	}
	return c
}

// assembly is a chunked message whose last chunk is yet to be sent.
type assembly struct {
	by     *Consumer
	latest entry.Number
}

func (s *Subscription) noteAssembling(chunk *entry.Entry, by *Consumer) {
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

// send hands over the wanted entry, and counts its messages.
func (s *Subscription) send(c *Consumer, e *entry.Entry) int {
	if e.Number == s.next {
		s.next++
	} else {
		s.replay.Remove(uint64(e.Number))
	}
	if s.kind == Shared {
		c.held.Add(uint64(e.Number))
	}
	open := s.cursor.Open(e.Number)
	messages := int(e.Messages)
	if open.Unacked != nil {
		unacked := 0
		for _, word := range open.Unacked {
			unacked += bits.OnesCount64(word)
		}
		messages = min(messages, unacked)
	}
	if c.sink.RefundsSkipped() {
		c.permits -= int64(max(e.Messages, 1))
	} else {
		c.permits -= int64(max(messages, 1))
	}
	s.largestBatch = max(s.largestBatch, e.Messages)
	c.sink.Deliver(Delivery{Entry: e, OpenEntry: open, Epoch: c.epoch})
	return messages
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

func (s *Subscription) read(from entry.Number) {
	cost := s.config.Log.ReadCost(from)
	s.reserve(cost, func(release func()) {
		s.waiting = true
		s.config.Log.Read(from, func(entries []entry.Entry, err error) {
			defer release()
			if err != nil {
				s.retryRead(err)
				return
			}
			s.waiting, s.readFailures = false, 0
			s.pump(entries, cost)
		})
	})
}

// retryRead never skips: an entry that cannot be read is not one that is absent.
func (s *Subscription) retryRead(err error) {
	if s.readFailures == 0 {
		s.config.Logger.Error("a subscription is waiting for an entry that cannot be read", "subscription", s.name, "error", err)
	}
	s.config.Loop.After(loop.Backoff(s.readFailures), func() {
		s.waiting = false
		s.Wake(nil)
	})
	s.readFailures++
}
