// Package dispatch decides which consumer of a subscription gets which entry.
// A Subscription lives on its topic's loop.
package dispatch

import (
	"log/slog"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// Type is how a subscription's consumers share its entries.
type Type int

const (
	// Exclusive has one consumer, which gets everything in order.
	Exclusive Type = iota
	// Shared deals entries out in turn to the consumers that have permits.
	Shared
)

func (t Type) String() string { return [...]string{"Exclusive", "Shared"}[t] }

// Log is the entries that a subscription reads. See package log.
type Log interface {
	End() entry.Number
	Cached(n entry.Number) []entry.Entry
	ReadCost(from entry.Number) int64
	Read(from entry.Number, done func([]entry.Entry, error))
}

// Sink is where a consumer's entries go. Its methods must not block.
type Sink interface {
	// Ready reports whether the sink can take an entry. After saying no, it sees to
	// it that the subscription is woken once it can.
	Ready() bool
	Deliver(Delivery)
	// RefundsSkipped reports whether the client returns permits for a batch's members that were
	// acknowledged already. Charged wrongly, it would either starve or be sent more than it can queue.
	RefundsSkipped() bool
}

// Delivery is an entry on its way to a consumer.
type Delivery struct {
	*entry.Entry
	cursor.OpenEntry
	// Epoch is the consumer's, if it uses them.
	Epoch *uint64
}

// Config is what a topic's subscriptions share.
type Config struct {
	Loop loop.Loop
	Log  Log
	// Memory is charged by sinks for what they hold. Reads reserve from it.
	Memory *budget.Pool
	Logger *slog.Logger
	// Delivered is told after each round of deliveries how much went out.
	Delivered func(messages, bytes int)
}

// Subscription hands out the entries that its cursor has not acknowledged. Each such
// entry is at or after next, or in replay, or held by a consumer.
type Subscription struct {
	config *Config
	name   string
	cursor *cursor.Cursor

	kind      Type // Meaningful while there are consumers.
	consumers []*Consumer
	turn      int

	next       entry.Number
	replay     roaring64.Bitmap    // Shared only: entries given back.
	assembling map[uint64]assembly // By ChunkOf.
	// largestBatch is the most messages that any entry sent has had.
	largestBatch uint32

	waiting      bool // For memory, a read, or the time to retry one.
	readFailures int
}

// Consumer is one attachment to a subscription.
type Consumer struct {
	sink Sink
	// permits counts messages. A batch is sent whole, so it can go below zero.
	permits int64
	epoch   *uint64
	held    roaring64.Bitmap // Shared only: sent, and not acknowledged or given back.
}

// New returns a subscription with no consumers.
func New(config *Config, name string, c *cursor.Cursor) *Subscription {
	return &Subscription{config: config, name: name, cursor: c}
}

// Admits reports whether a consumer of the given type may attach now.
func (s *Subscription) Admits(kind Type) bool {
	return len(s.consumers) == 0 || s.kind == Shared && kind == Shared
}

// Type is that of the attached consumers.
func (s *Subscription) Type() Type { return s.kind }

// Attach adds a consumer that the subscription Admits. It starts with no permits.
func (s *Subscription) Attach(kind Type, sink Sink, epoch *uint64) *Consumer {
	c := &Consumer{sink: sink, epoch: epoch}
	s.kind, s.consumers = kind, append(s.consumers, c)
	return c
}

// Detach hands what a consumer held to the others. That is no redelivery to count:
// most of it was only prefetched.
func (s *Subscription) Detach(c *Consumer) {
	s.consumers = slices.DeleteFunc(s.consumers, func(other *Consumer) bool { return other == c })
	maps.DeleteFunc(s.assembling, func(_ uint64, a assembly) bool { return a.by == c })
	if len(s.consumers) == 0 {
		s.rewind()
		return
	}
	s.replay.Or(&c.held)
}

func (s *Subscription) rewind() {
	s.next = 0
	s.replay.Clear()
}

// Flow adds to a consumer's permits.
func (s *Subscription) Flow(c *Consumer, permits uint32) {
	c.permits = min(c.permits+int64(permits), math.MaxUint32)
}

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
	if s.kind != Shared || !s.cursor.IsAcked(n) || by.held.CheckedRemove(uint64(n)) || s.replay.CheckedRemove(uint64(n)) {
		return
	}
	for _, c := range s.consumers {
		c.held.Remove(uint64(n))
	}
}

// AckBefore acknowledges all entries below n. A Shared subscription ignores it, since
// it would cover entries that others hold.
func (s *Subscription) AckBefore(n entry.Number) (applied bool) {
	if s.kind == Shared {
		return false
	}
	s.cursor.AckBefore(n)
	return true
}

// Redeliver takes back the given entries, if the consumer holds them. An Exclusive
// subscription keeps its order instead, by starting over from its first unacknowledged entry.
func (s *Subscription) Redeliver(c *Consumer, numbers []entry.Number, epoch *uint64) {
	if epoch != nil && (c.epoch == nil || *epoch > *c.epoch) {
		c.epoch = epoch
	}
	if s.kind == Exclusive {
		s.rewind()
		return
	}
	for _, n := range numbers {
		if c.held.CheckedRemove(uint64(n)) {
			s.cursor.CountRedelivery(n)
			s.replay.Add(uint64(n))
		}
	}
}

// Held lists what a consumer of a Shared subscription holds.
func (c *Consumer) Held() []entry.Number { return slices.Collect(cursor.Numbers(&c.held)) }

// Wanted is the earliest entry that the subscription has yet to send.
func (s *Subscription) Wanted() entry.Number {
	if !s.replay.IsEmpty() {
		return entry.Number(s.replay.Minimum())
	}
	s.next = s.cursor.NextUnacked(s.next)
	return s.next
}
