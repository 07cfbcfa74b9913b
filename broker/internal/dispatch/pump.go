package dispatch

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

const (
	// turnBytes is how much a subscription that had to wait for memory may send in its turn.
	turnBytes = 256 << 10
	// maxParked is how many entries may wait for particular consumers before no more are read
	// for the others. Each takes about two bytes.
	maxParked = 1_000_000
	// maxAssembling bounds the chunked messages in progress. Producers that died in the
	// middle of one leave theirs for ever.
	maxAssembling = 10_000
	// scatteredRead is how far a read goes to take in more entries that are wanted out of order.
	scatteredRead = 256
	// quickMillis is the most that a subscription may spend on one read's entries, and have the next fetched ahead.
	quickMillis = 100
)

// Wake sends whatever can be sent. The topic calls it after any event that may have
// made that more. fresh is consecutive entries that the caller has at hand, if any.
func (s *Subscription) Wake(fresh []entry.Entry) {
	if !s.waiting {
		s.pump(atHand{entries: fresh}, 0)
	}
}

// work is the entry to deal with next.
type work struct {
	n entry.Number
	// from is the set to take it out of; nil for the subscription's next.
	from *roaring64.Bitmap
	// to can take it. If queued is false, it is only the consumer whose turn it is.
	to     *Consumer
	queued bool
}

// nextWork takes replay first: what it holds may belong ahead of what is queued.
func (s *Subscription) nextWork() (w work, found bool) {
	ready := s.readyConsumer()
	if ready != nil && !s.replay.IsEmpty() {
		return work{n: entry.Number(s.replay.Minimum()), from: &s.replay, to: ready}, true
	}
	for i := 0; s.parked > 0 && i < len(s.consumers); i++ {
		// Like a batch, a chunked message goes whole, whatever that does to its consumer's permits.
		if c := s.consumers[i]; !c.queue.IsEmpty() && (s.kind == Shared && c.Sink.Ready() || ready != nil && s.canTake(c)) {
			if n := entry.Number(c.queue.Minimum()); !found || n < w.n {
				w, found = work{n, &c.queue, c, true}, true
			}
		}
	}
	if found || ready == nil || s.parked >= maxParked {
		return w, found
	}
	return work{n: s.advance(), to: ready}, s.next < s.end()
}

func (s *Subscription) take(w work) {
	if w.from == nil {
		s.next++
		return
	}
	if w.from.Remove(uint64(w.n)); w.queued {
		s.parked--
	}
}

// pump may send reserved bytes even if the memory pool is full.
func (s *Subscription) pump(h atHand, reserved int64) {
	before, now := s.counts, s.config.Loop.Now()
	for {
		w, found := s.nextWork()
		if !found {
			break
		}
		if w.from != nil && s.cursor.IsAcked(w.n) {
			s.take(w)
			continue
		}
		if s.pause() != "" || !s.kind.IsShared() && s.backsOff(w.n, now) || s.mustWait(now) || (w.to.Compacted || !s.cursor.Details().Seen) && s.mustSaveSeen(w.to, w.n) {
			break
		}
		e, reading := s.find(w, &h)
		if reading {
			break
		} else if e == nil {
			continue
		}
		if s.passes(e, w.to) {
			s.take(w)
			continue
		} else if s.pause() != "" {
			break
		}
		if _, withheld := s.open(e.Number, e.Messages); withheld || s.backsOff(w.n, now) {
			s.take(w)
			s.withhold(e)
			continue
		}
		if s.counts.Bytes-before.Bytes >= reserved && s.config.Memory.Full() {
			s.reserve(turnBytes, func(release func()) {
				s.pump(atHand{}, turnBytes)
				release()
			})
			break
		}
		if e.InBlock && w.from != nil {
			// Scattered entries that wait for a socket would each pin a block.
			e = new(*e)
			e.Payload, e.InBlock = slices.Clone(e.Payload), false
		}
		if began := s.movedAwayFrom(e); began != nil && !w.queued {
			if !began.Sink.Ready() {
				break
			}
			s.take(w)
			s.send(began, e)
			continue
		}
		switch s.take(w); {
		case e.Lost || e.Aborted || s.isForAnother(e) || e.Txn != 0 && s.config.Aborted.Contains(uint64(e.Number)):
			s.cursor.Drop(e.Number)
		case !s.deadLettersExpired() && s.config.HasExpiredFor(&w.to.Attach, &e.Envelope, now):
			s.cursor.Drop(e.Number)
			s.config.Expired(1)
		case w.queued && s.settings != nil && s.keys.holders[slotOf(e)].withheld > 0:
			s.keys.block(slotOf(e), e.Number)
			s.parked++
		case w.queued:
			s.send(w.to, e)
		default:
			s.route(e, w.to)
		}
	}
	if bytes := s.counts.Bytes - before.Bytes; bytes > 0 {
		s.config.Delivered(int(s.counts.Messages-before.Messages), int(bytes))
	}
}

// route sends an entry to the consumer that it is for, or parks it.
func (s *Subscription) route(e *entry.Entry, inTurn *Consumer) {
	switch c := inTurn; s.kind {
	case Exclusive, Failover:
		if c.Keys.wants(slotOf(e)) {
			s.send(c, e)
		} else {
			s.cursor.Drop(e.Number)
		}
	case KeyShared:
		if c = s.keys.receiver(slotOf(e)); c == nil {
			s.keys.block(slotOf(e), e.Number)
			s.parked++
			return
		}
		s.sendOrQueue(c, e, s.canTake(c))
	case Shared:
		if began := s.assembling[e.ChunkOf].by; began != nil {
			c = began
		} else {
			s.turn++
		}
		if e.ChunkOf != 0 {
			s.noteChunk(e, c)
		}
		s.sendOrQueue(c, e, c == inTurn || c.Sink.Ready())
	}
}

func (s *Subscription) sendOrQueue(c *Consumer, e *entry.Entry, canTake bool) {
	if canTake && (s.parked == 0 || c.queue.IsEmpty()) {
		s.send(c, e)
		return
	}
	c.queue.Add(uint64(e.Number))
	s.parked++
}

func (s *Subscription) send(c *Consumer, e *entry.Entry) {
	open, _ := s.open(e.Number, e.Messages)
	messages := open.UnackedOf(e.Messages)
	if s.kind == KeyShared && e.ChunkOf != 0 {
		s.noteChunk(e, c)
	}
	if s.kind.IsShared() {
		s.hold(c, e.Number, hold{messages, e.Messages, slotOf(e), s.deadlines.tick, uint32(e.ChunkOf>>1) | uint32(min(e.ChunkOf, 1))<<31})
	}
	s.largestBatch = max(s.largestBatch, e.Messages)
	s.watchDeadlines()
	cost := s.deliver(c, &Delivery{Entry: e, OpenEntry: open, Epoch: c.Epoch})
	c.permits -= int64(cost.permits)
	for _, counts := range [...]*Counts{&s.counts, &c.counts} {
		counts.Messages, counts.Bytes = counts.Messages+int64(messages), counts.Bytes+int64(cost.bytes)
	}
	s.limiter.Take(int(max(messages, 1)), cost.bytes)
	s.config.limiter.Take(int(max(messages, 1)), cost.bytes)
}
