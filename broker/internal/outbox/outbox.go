// Package outbox lists the messages that a topic owes to other topics. A message enters it in the same record of
// the topic's state in which it leaves its subscription, and is sent only once that is stored. It has its sequence number
// from then on, by which the other topic knows a repeat. So no crash loses or doubles one. The package does no I/O.
package outbox

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/entry"
)

// Purpose is why messages move. It is stored.
type Purpose uint32

// The purposes.
const (
	DeadLetter Purpose = iota + 1
	Forward
	Redrive
)

func (p Purpose) String() string { return [...]string{"", "dead-letter", "forward", "redrive"}[p] }

// Key names a lane.
type Key struct {
	Subscription string
	Purpose      Purpose
	// When redriving, the messages return to OriginSubscription of the partition Origin.
	Origin, OriginSubscription string
}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Subscription, other.Subscription), cmp.Compare(k.Purpose, other.Purpose),
		cmp.Compare(k.Origin, other.Origin), cmp.Compare(k.OriginSubscription, other.OriginSubscription))
}

// Move is some messages of one entry. They are numbered from Sequence on.
type Move struct {
	Sequence int64
	Number   entry.Number
	Members  entry.Members
	// These are a dead letter's.
	Reason     string
	Deliveries uint32
}

// Pin says where the moves below Before go, since they may have been sent there already.
type Pin struct {
	Before     int64
	Target     string
	Partitions uint32
}

// Lane is moves that go in order. Callers only read it.
type Lane struct {
	Key
	// Role is whose permission it publishes with.
	Target, Role string
	Pin          Pin
	Moves        []Move

	doneBefore, savedBefore int64
	// abandoned has chunked messages, each with the sequence number that the lane then ended before.
	abandoned map[uint64]int64
	// newlyAbandoned has the keys that no delta has had yet.
	newlyAbandoned []uint64
	// oldest is the lowest Number among the moves, or -1 if that must be worked out.
	oldest entry.Number
}

// IsPinned reports whether its first move is.
func (l *Lane) IsPinned() bool { return len(l.Moves) > 0 && l.Moves[0].Sequence < l.Pin.Before }

// HasAbandoned reports whether a move is of a chunk whose message can no longer arrive whole.
func (l *Lane) HasAbandoned(m Move, chunkOf uint64) bool {
	before, abandoned := l.abandoned[chunkOf]
	return abandoned && m.Sequence < before
}

// Box is a topic's lanes, and their section of its state. The zero value is empty.
type Box struct {
	// lanes has only those with moves, and changed may have others.
	lanes, changed map[Key]*Lane
	next           int64
}

// IsEmpty reports whether nothing is owed.
func (b *Box) IsEmpty() bool { return len(b.lanes) == 0 }

// Lane is nil if it has no moves.
func (b *Box) Lane(key Key) *Lane { return b.lanes[key] }

// Len is how many moves a lane has.
func (b *Box) Len(key Key) int {
	if l := b.lanes[key]; l != nil {
		return len(l.Moves)
	}
	return 0
}

// Lanes lists those with moves, in order.
func (b *Box) Lanes() []*Lane { return inOrder(b.lanes) }

func inOrder(lanes map[Key]*Lane) []*Lane {
	return slices.SortedFunc(maps.Values(lanes), func(a, b *Lane) int { return a.compare(b.Key) })
}

// Oldest is the first entry that any move needs, or the highest number that there is.
func (b *Box) Oldest() entry.Number {
	oldest := entry.Number(math.MaxInt64)
	for _, l := range b.lanes {
		if l.oldest < 0 {
			l.oldest = slices.MinFunc(l.Moves, func(a, b Move) int { return cmp.Compare(a.Number, b.Number) }).Number
		}
		oldest = min(oldest, l.oldest)
	}
	return oldest
}

func (b *Box) touch(l *Lane) {
	if b.changed == nil {
		b.changed = map[Key]*Lane{}
	}
	b.changed[l.Key] = l
}

func (b *Box) open(key Key) *Lane {
	l := cmp.Or(b.lanes[key], b.changed[key])
	if l == nil {
		l = &Lane{Key: key, oldest: -1}
	}
	if b.lanes == nil {
		b.lanes = map[Key]*Lane{}
	}
	b.lanes[key] = l
	return l
}

// Add numbers a move. Numbers keep up with the clock, so that a topic whose state has been lost uses none again.
func (b *Box) Add(key Key, target, role string, m Move, now time.Time) {
	l := b.open(key)
	m.Sequence = max(b.next, now.UnixMilli()<<20)
	b.next, l.Moves, l.oldest = m.Sequence+int64(m.Members.Count()), append(l.Moves, m), min(l.oldest, m.Number)
	b.Aim(l, target, role)
}

// Aim sets where the moves go that are not pinned.
func (b *Box) Aim(l *Lane, target, role string) {
	l.Target, l.Role = target, role
	b.touch(l)
}

// Pin takes in all of a lane's moves so far. It must be stored before any is sent.
func (b *Box) Pin(l *Lane, target string, partitions uint32) {
	l.Pin = Pin{b.next, target, partitions}
	b.touch(l)
}

// Unpin gives up on where moves were going. Those that got there will be in two topics.
func (b *Box) Unpin(l *Lane) {
	l.Pin = Pin{}
	b.touch(l)
}

// Abandon covers the chunks of a message that are in the lane now. Later ones are of a new subscription with the same name.
func (b *Box) Abandon(l *Lane, chunkOf uint64) {
	l.abandon(chunkOf, l.Moves[len(l.Moves)-1].Sequence+1)
	l.newlyAbandoned = append(l.newlyAbandoned, chunkOf)
	b.touch(l)
}

func (l *Lane) abandon(chunkOf uint64, before int64) {
	if l.abandoned == nil {
		l.abandoned = map[uint64]int64{}
	}
	l.abandoned[chunkOf] = before
}

// Done removes a lane's first moves.
func (b *Box) Done(l *Lane, count int) {
	l.doneBefore = l.Moves[count-1].Sequence + 1
	b.prune(l)
	b.touch(l)
}

func (b *Box) prune(l *Lane) {
	maps.DeleteFunc(l.abandoned, func(_ uint64, before int64) bool { return before <= l.doneBefore })
	if l.Moves, l.oldest = l.from(l.doneBefore), -1; len(l.Moves) == 0 {
		l.Moves = nil
		delete(b.lanes, l.Key)
	}
}

func (l *Lane) from(sequence int64) []Move {
	i, _ := slices.BinarySearchFunc(l.Moves, sequence, func(m Move, sequence int64) int { return cmp.Compare(m.Sequence, sequence) })
	return l.Moves[i:]
}
