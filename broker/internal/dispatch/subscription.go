// Package dispatch decides which consumer of a subscription gets which entry.
// A Subscription lives on its topic's loop.
package dispatch

import (
	"log/slog"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/rate"
	"github.com/varve-io/varve/client/queue"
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
	// Failover is Exclusive, with other consumers standing by.
	Failover
	// KeyShared gives each key's entries, in order, to one consumer at a time.
	KeyShared
)

// String is Pulsar's name for the type.
func (t Type) String() string { return [...]string{"Exclusive", "Shared", "Failover", "Key_Shared"}[t] }

// IsShared reports whether several consumers receive at once. Only then are acks individual,
// delays honoured, and entries tracked by who holds them.
func (t Type) IsShared() bool { return t == Shared || t == KeyShared }

// Log is the entries that a subscription reads. See package log.
type Log interface {
	Start() entry.Number
	// End is the first entry that may not be delivered yet. It never moves back.
	End() entry.Number
	Cached(n entry.Number) []entry.Entry
	ReadCost(from entry.Number) int64
	ReadAhead(from entry.Number, memory *budget.Pool)
	Read(from, last entry.Number, done func([]entry.Entry, error))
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
	// SetActive tells a Failover consumer whether it is the one that receives.
	SetActive(active bool)
}

// Delivery is an entry on its way to a consumer.
type Delivery struct {
	*entry.Entry
	cursor.OpenEntry
	// Epoch is the consumer's, if it uses them.
	Epoch *uint64
	// Retried means that it has used no permits.
	Retried bool
	// Packed means that the payload has only the members that are Unacked, of so many Messages.
	Packed bool
}

// Config is what a topic's subscriptions share.
type Config struct {
	Loop loop.Loop
	Log  Log
	// Partition is the topic's index among its siblings, or -1.
	Partition int32
	// Pending is the entries that are not yet due.
	Pending *roaring64.Bitmap
	// Aborted is those that are never delivered.
	Aborted *roaring64.Bitmap
	// Claimed is what open transactions have acknowledged for a subscription, or nil.
	Claimed   func(subscription string) *cursor.Claim
	Compacted Compacted
	// TTL is how long an entry may be delivered for, from when it is stored or due. Zero is for ever.
	TTL time.Duration
	// A consumer, or all of a subscription's, get no more once they hold this many messages. Zero is no limit.
	MaxUnackedOfConsumer, MaxUnacked int64
	// All of the topic's subscriptions share the first.
	TopicRate, SubscriptionRate Pace
	limiter                     rate.Limiter
	// Memory is charged by sinks for what they hold. Reads reserve from it.
	Memory *budget.Pool
	Logger *slog.Logger
	// Delivered is told after each round of deliveries how much went out.
	Delivered func(messages, bytes int)
	// Expired is told of each entry that is acknowledged for being too old.
	Expired func(entries int64)
	// Throttled is told whenever a subscription starts to wait for a rate.
	Throttled func()
	// Overdue is told of entries that are taken back at their ack deadline.
	Overdue func(entries int)
}

// HasExpiredFor reports whether an entry has outlived its time to live, and that applies to a consumer.
func (c *Config) HasExpiredFor(consumer *Attach, e *entry.Envelope, now time.Time) bool {
	return c.TTL > 0 && now.UnixMilli()-max(e.UnixMillis, e.DueMillis) >= c.TTL.Milliseconds() && (!consumer.Compacted || !c.Compacted.InUse())
}

// Subscription hands out the entries that its cursor has not acknowledged. Each such entry
// is at or after next, or not yet due, or claimed, or backing off, or in replay, or parked for a consumer or a key, or held.
type Subscription struct {
	config *Config
	name   string
	cursor *cursor.Cursor

	kind      Type        // Meaningful while there are consumers.
	consumers []*Consumer // In order of arrival.
	// levels is the consumers that may receive, by priority.
	levels [][]*Consumer
	turn   int

	next entry.Number
	// replay is entries before next that have yet to be given a consumer.
	replay roaring64.Bitmap
	// parked counts those in consumers' queues and in keys.blocked.
	parked  int64
	unacked int64
	// absent holds the entries of a Key_Shared subscription that are claimed and that no consumer does, so their keys wait.
	absent     *Consumer // Nil until there is one.
	keys       keys
	assembling map[uint64]assembly // By ChunkOf.
	// largestBatch is the most messages that any entry sent has had.
	largestBatch uint32
	// It last went on to more of its backlog at tookUpAt, in Unix milliseconds, and had it up to tookUpUntil.
	tookUpAt    int64
	tookUpUntil entry.Number

	// steward is nil for a link, and settings unless it is a queue.
	steward   Steward
	settings  *queue.Settings
	backoffs  *backoffs // Nil until there is one.
	deadlines deadlines

	limiter   rate.Limiter
	paced     bool // The last wait was for a rate.
	waiting   bool // For memory, a read, a rate, or the time to retry a read.
	readError error
	retries   int
	counts    Counts
}

// Counts are totals of what has been sent.
type Counts struct {
	Messages, Bytes, Redelivered int64
}

// New returns a subscription with no consumers.
func New(config *Config, name string, c *cursor.Cursor) *Subscription {
	return &Subscription{config: config, name: name, cursor: c}
}

// Type is that of the attached consumers.
func (s *Subscription) Type() Type { return s.kind }

// ReadError is why its next entry could not be read, or nil.
func (s *Subscription) ReadError() error { return s.readError }

func (s *Subscription) rewind() {
	s.next = 0
	s.replay.Clear()
}

// Due takes entries that have just left Config.Pending.
func (s *Subscription) Due(numbers []entry.Number) {
	if s.honoursDelays() {
		for _, n := range numbers {
			if n < s.next {
				s.replay.Add(uint64(n))
			}
		}
	}
}

func (s *Subscription) honoursDelays() bool { return len(s.consumers) > 0 && s.kind.IsShared() }

// Wanted is the earliest entry that the subscription is about to send.
func (s *Subscription) Wanted() entry.Number {
	wanted := s.advance()
	if !s.replay.IsEmpty() {
		wanted = min(wanted, entry.Number(s.replay.Minimum()))
	}
	for i := 0; s.parked > 0 && i < len(s.consumers); i++ {
		if queue := &s.consumers[i].queue; !queue.IsEmpty() {
			wanted = min(wanted, entry.Number(queue.Minimum()))
		}
	}
	return wanted
}

// advance moves next past all that need not be read.
func (s *Subscription) advance() entry.Number {
	for {
		s.next = s.cursor.NextUnacked(s.next)
		if s.config.Pending.IsEmpty() || !s.honoursDelays() || !s.config.Pending.Contains(uint64(s.next)) || s.next >= s.end() {
			return s.next
		}
		// One that is passed over is sent when it is due, so it must be committed.
		s.next = min(cursor.NextAbsent(s.config.Pending, s.next), s.end())
	}
}

// end is the first entry that may not be delivered yet.
func (s *Subscription) end() entry.Number { return min(s.config.Log.End(), s.cursor.Sieved()) }

// Unsent is where the entries begin that have yet to be offered to the present consumers.
func (s *Subscription) Unsent() entry.Number { return s.next }

// Holder is the consumer that has been sent an entry, or nil.
func (s *Subscription) Holder(n entry.Number) *Consumer {
	for _, c := range s.consumers {
		if s.isWith(c, n) {
			return c
		}
	}
	return nil
}

// isWith reports whether a consumer has been sent an entry, and has neither acknowledged it nor given it back.
func (s *Subscription) isWith(c *Consumer, n entry.Number) bool {
	if s.kind.IsShared() {
		_, held := c.held[n]
		return held
	}
	return c == s.levels[0][0] && n < s.next && !s.cursor.IsAcked(n)
}
