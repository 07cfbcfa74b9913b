package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

// Conflict refuses a consumer because of one that is attached.
type Conflict struct {
	With *Consumer
	// OverKeys means that they want the same keys.
	OverKeys bool
	reason   string
}

func (c *Conflict) Error() string { return c.reason }

// Attach describes a consumer.
type Attach struct {
	Type Type
	Name string
	// Priority is best at 0. A consumer gets entries only while none with a better one can take them.
	Priority int32
	Keys     KeyPolicy
	Epoch    *uint64
	Sink     Sink
	// NamesMembers means that it settles a batch's messages one by one, by their stored places, as Pulsar's clients cannot.
	NamesMembers bool
	// Compacted reads the compacted view as far as that goes. Its type must not be shared.
	Compacted bool
	// TombstonesFrom is where it starts to need those: it has seen no value that an earlier one removes.
	TombstonesFrom entry.Number
}

// Consumer is one attachment to a subscription.
type Consumer struct {
	Attach
	// permits counts messages. A batch is sent whole, so it can go below zero.
	permits int64
	counts  Counts
	// resting is the members that it has asked for again, and that back off while it keeps the rest.
	resting map[entry.Number]entry.Members
	// expected is when the last of its nacks of each entry is due.
	expected map[entry.Number]time.Time

	// The rest is for shared types. held is sent, and not acknowledged or given back.
	held    map[entry.Number]hold
	unacked int64
	// queue is entries that must go to this consumer, and came while it could not take them.
	queue roaring64.Bitmap
	// shunned is set at shunnedTick, when it misses an ack deadline.
	shunned     bool
	shunnedTick uint16
}

type hold struct {
	// messages is those that are neither acknowledged nor claimed, of so many.
	messages, of uint32
	// tick is that of the deadlines, when it was sent.
	slot, tick uint16
	// chunkOf is zero unless it is a chunk, and the same for all of a message.
	chunkOf uint32
}

// Attach adds a consumer, with no permits. Its Keys must have passed Check.
func (s *Subscription) Attach(wanted Attach) (*Consumer, error) {
	if len(s.consumers) > 0 && (s.kind == Exclusive || s.kind != wanted.Type) {
		return nil, &Conflict{With: s.consumers[0], reason: fmt.Sprintf("already has a consumer, of type %v", s.kind)}
	}
	c := &Consumer{Attach: wanted}
	if wanted.Type == KeyShared {
		if err := s.keys.add(c); err != nil {
			return nil, err
		}
	}
	if wanted.Type.IsShared() {
		c.held = map[entry.Number]hold{}
	}
	s.kind, s.consumers = wanted.Type, append(s.consumers, c)
	s.regroup(c)
	return c, nil
}

// Detach hands what a consumer held to the others. That is no redelivery to count:
// most of it was only prefetched.
func (s *Subscription) Detach(c *Consumer) {
	s.unpark()
	s.pardon(c)
	for n, h := range c.held {
		s.release(c, n, h)
		s.replay.Add(uint64(n))
	}
	s.consumers = slices.DeleteFunc(s.consumers, func(other *Consumer) bool { return other == c })
	maps.DeleteFunc(s.assembling, func(_ uint64, a assembly) bool { return a.by == c })
	if s.kind == KeyShared {
		s.keys.remove(c)
	}
	if len(s.consumers) > 0 {
		s.regroup(nil)
		return
	}
	s.levels, s.keys, s.absent = nil, keys{}, nil
	s.stopTimers()
	s.rewind()
}

// regroup follows a change of consumers. newcomer may be nil.
func (s *Subscription) regroup(newcomer *Consumer) {
	switch s.kind {
	case Exclusive:
		s.levels = [][]*Consumer{{s.consumers[0]}}
	case Failover:
		s.chooseActive(newcomer)
	case KeyShared:
		s.unpark()
		s.levels = [][]*Consumer{slices.Clone(s.consumers)}
	case Shared:
		s.levels = byPriority(s.consumers, func(*Consumer, *Consumer) int { return 0 })
	}
}

func byPriority(consumers []*Consumer, then func(a, b *Consumer) int) (levels [][]*Consumer) {
	for _, c := range slices.SortedStableFunc(slices.Values(consumers), func(a, b *Consumer) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), then(a, b))
	}) {
		if last := len(levels) - 1; last >= 0 && levels[last][0].Priority == c.Priority {
			levels[last] = append(levels[last], c)
		} else {
			levels = append(levels, []*Consumer{c})
		}
	}
	return levels
}

// chooseActive takes the first to have come, except that each partition takes another in
// order of name, so that a partitioned topic's consumers share the work.
func (s *Subscription) chooseActive(newcomer *Consumer) {
	candidates := s.consumers
	if hung := s.deadlines.hung; hung != "" && s.config.Loop.Now().Before(s.deadlines.hungUntil) {
		if others := slices.DeleteFunc(slices.Clone(candidates), func(c *Consumer) bool { return c.Name == hung }); len(others) > 0 {
			candidates = others
		}
	}
	active := candidates[0]
	if partition := int(s.config.Partition); partition >= 0 {
		best := byPriority(candidates, func(a, b *Consumer) int { return cmp.Compare(a.Name, b.Name) })[0]
		active = best[partition%len(best)]
	}
	if s.levels != nil && s.levels[0][0] == active {
		if newcomer != nil {
			newcomer.Sink.SetActive(false)
		}
		return
	}
	s.levels = [][]*Consumer{{active}}
	s.rewind()
	for _, c := range s.consumers {
		c.Sink.SetActive(c == active)
	}
}

// unpark has every parked entry given a consumer afresh, in order.
func (s *Subscription) unpark() {
	for _, c := range s.consumers {
		s.replay.Or(&c.queue)
		c.queue.Clear()
	}
	for _, blocked := range s.keys.blocked {
		s.replay.Or(blocked)
	}
	s.keys.blocked, s.parked = nil, 0
}

// Flow adds to a consumer's permits.
func (s *Subscription) Flow(c *Consumer, permits uint32) {
	c.permits = min(c.permits+int64(permits), math.MaxUint32)
}

// Withdraw takes back those that are unused.
func (c *Consumer) Withdraw() (permits uint32) {
	permits = uint32(max(c.permits, 0))
	c.permits -= int64(permits)
	return permits
}

// Held lists what a consumer of a shared subscription holds.
func (c *Consumer) Held() []entry.Number { return slices.Sorted(maps.Keys(c.held)) }

// holds takes a nil consumer too.
func (c *Consumer) holds() map[entry.Number]hold {
	if c == nil {
		return nil
	}
	return c.held
}

func (s *Subscription) hold(c *Consumer, n entry.Number, h hold) {
	c.held[n] = h
	c.unacked, s.unacked = c.unacked+int64(h.messages), s.unacked+int64(h.messages)
	// Half a chunked message holds no key: its producer may have died, and nobody can acknowledge it.
	if s.kind == KeyShared && h.of > 0 {
		s.keys.hold(c, h.slot, c == s.absent)
	}
}

func (s *Subscription) release(c *Consumer, n entry.Number, h hold) {
	delete(c.held, n)
	delete(c.resting, n)
	c.unacked, s.unacked = c.unacked-int64(h.messages), s.unacked-int64(h.messages)
	if s.kind == KeyShared && h.of > 0 {
		s.keys.release(h.slot, c == s.absent)
	}
}

func over(unacked, limit int64) bool { return limit > 0 && unacked >= limit }

func (s *Subscription) canTake(c *Consumer) bool {
	return c.permits > 0 && !over(c.unacked, s.config.MaxUnackedOfConsumer) && !s.shuns(c) && c.Sink.Ready()
}

// readyConsumer moves the turn to a consumer that can take an entry, if there is one.
func (s *Subscription) readyConsumer() *Consumer {
	if over(s.unacked, s.config.MaxUnacked) {
		return nil
	}
	for _, level := range s.levels {
		for i := range level {
			if c := level[(s.turn+i)%len(level)]; s.canTake(c) {
				s.turn += i
				return c
			}
		}
	}
	return nil
}
