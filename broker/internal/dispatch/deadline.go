package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// deadlineTicks is how often in each ack deadline a subscription looks at what its consumers hold.
const deadlineTicks = 8

// hungDeadlines is how long a consumer's name is remembered to have missed one.
const hungDeadlines = 10

// deadlines has a timer only while anything is outstanding.
type deadlines struct {
	timer loop.Timer
	// A subscription that is not shared watches only its oldest message, which has been that since oldestTick.
	oldest           entry.Number
	oldestMember     int32
	tick, oldestTick uint16
	// shunned counts the consumers that get nothing for now, having missed a deadline.
	shunned int32
	// hung is the name of the last Failover consumer that has missed one, and is passed over for now. Its library connects again by itself.
	hung      string
	hungUntil time.Time
}

// ackDeadline is zero for none.
func (s *Subscription) ackDeadline() time.Duration {
	if s.settings == nil {
		return 0
	}
	return s.settings.AckDeadline
}

func (s *Subscription) watchDeadlines() {
	if d := &s.deadlines; s.ackDeadline() > 0 && d.timer == nil && len(s.consumers) > 0 {
		d.timer = s.config.Loop.After(s.ackDeadline()/deadlineTicks, s.checkDeadlines)
	}
}

func (s *Subscription) checkDeadlines() {
	d := &s.deadlines
	off, outstanding, now := s.ackDeadline() == 0, false, s.config.Loop.Now()
	if d.timer = nil; !off {
		d.tick++
	}
	for _, c := range s.consumers {
		maps.DeleteFunc(c.expected, func(_ entry.Number, until time.Time) bool { return off || until.Before(now) })
		if c.shunned && (off || d.tick-c.shunnedTick > deadlineTicks) {
			s.pardon(c)
		}
	}
	switch {
	case off:
	case s.kind.IsShared():
		for _, c := range s.consumers {
			s.takeBackOverdue(c)
			outstanding = outstanding || len(c.held) > 0
		}
	default:
		outstanding = s.checkOldest(s.levels[0][0])
	}
	if s.Wake(nil); outstanding || d.shunned > 0 {
		s.watchDeadlines()
	}
}

// Expect notes a nack that waits for a delay of the consumer's own. The entry's deadline starts again after that.
func (s *Subscription) Expect(c *Consumer, n entry.Number, delay time.Duration) {
	if s.ackDeadline() == 0 || !s.isWith(c, n) {
		return
	} else if c.expected == nil {
		c.expected = map[entry.Number]time.Time{}
	}
	if until := s.config.Loop.Now().Add(delay); until.After(c.expected[n]) {
		c.expected[n] = until
	}
	s.restartDeadline(c, n)
}

func (s *Subscription) restartDeadline(c *Consumer, n entry.Number) {
	if h, held := c.held[n]; held {
		h.tick = s.deadlines.tick
		c.held[n] = h
	} else if n == s.deadlines.oldest {
		s.deadlines.oldestTick = s.deadlines.tick
	}
}

func (c *Consumer) hasAnswered(n entry.Number) bool {
	return c.resting[n] != nil || !c.expected[n].IsZero()
}

func (s *Subscription) takeBackOverdue(c *Consumer) {
	var overdue []entry.Number
	chunked := map[uint32]bool{}
	isOverdue := func(h hold) bool { return s.deadlines.tick-h.tick > deadlineTicks }
	for n, h := range c.held {
		if c.hasAnswered(n) {
			s.restartDeadline(c, n)
		} else if h.chunkOf != 0 && isOverdue(h) {
			chunked[h.chunkOf] = true // Its chunks go back together, whenever each was sent.
		}
	}
	for n, h := range c.held {
		// A transaction has a deadline of its own.
		if claimed := h.messages == 0 && h.of > 0; !claimed && (isOverdue(h) || chunked[h.chunkOf]) {
			overdue = append(overdue, n)
		}
	}
	if len(overdue) == 0 {
		return
	}
	s.takeBackUnanswered(c, overdue, !c.shunned)
	if s.config.Overdue(len(overdue)); !c.shunned {
		c.shunned, c.shunnedTick, s.deadlines.shunned = true, s.deadlines.tick, s.deadlines.shunned+1
	}
}

// takeBackUnanswered blames at most the message that was sent first. The others may only have waited behind it in the client.
// All of its chunks fail alike, or some would back off and come after the rest.
func (s *Subscription) takeBackUnanswered(c *Consumer, numbers []entry.Number, blames bool) {
	age := func(n entry.Number) uint16 { return s.deadlines.tick - c.held[n].tick }
	slices.SortFunc(numbers, func(a, b entry.Number) int { return cmp.Or(cmp.Compare(age(b), age(a)), cmp.Compare(a, b)) })
	var blamedChunks uint32
	for _, n := range numbers {
		var failed entry.Members
		h := c.held[n]
		if open, withheld := s.open(n, h.of); !withheld && (blames || h.chunkOf != 0 && h.chunkOf == blamedChunks) {
			failed, blames, blamedChunks = entry.OneMember(open.MembersOf(h.of).First()), false, h.chunkOf
		}
		s.takeBack(c, n, h, failed)
	}
}

// FailAll is for a consumer that gives back all that it has, and does not say what has failed.
func (s *Subscription) FailAll(c *Consumer) {
	switch {
	case s.settings == nil || s.settings.MaxDeliveries == 0:
		s.Blame(c, s.cursor.Mark(), entry.Whole)
		s.Redeliver(c, c.Held(), nil)
	case s.kind.IsShared():
		s.takeBackUnanswered(c, c.Held(), true)
	case s.settings.DeadLetter != "": // A guess is not enough to drop a message on.
		s.Blame(c, s.cursor.Mark(), entry.Whole)
	}
}

// checkOldest evicts a consumer that hangs, so that one which stands by takes over.
func (s *Subscription) checkOldest(c *Consumer) (outstanding bool) {
	d, n := &s.deadlines, s.cursor.Mark()
	open, withheld := s.open(n, max(s.cursor.Open(n).BatchSize, s.largestBatch))
	member := entry.Members(open.Unacked).First()
	switch outstanding = s.isWith(c, n); {
	case !outstanding:
		d.oldest = -1
	case n != d.oldest || member != int(d.oldestMember) || withheld || c.hasAnswered(n):
		d.oldest, d.oldestMember, d.oldestTick = n, int32(member), d.tick
	case d.tick-d.oldestTick >= deadlineTicks:
		s.Blame(c, n, member)
		s.config.Overdue(1)
		s.steward.Evict(c)
		d.oldest, d.hung, d.hungUntil = -1, c.Name, s.config.Loop.Now().Add(max(hungDeadlines*s.ackDeadline(), time.Minute))
	}
	return outstanding
}

// pardon follows any sign of life.
func (s *Subscription) pardon(c *Consumer) {
	if c != nil && c.shunned {
		c.shunned, s.deadlines.shunned = false, s.deadlines.shunned-1
	}
}

func (s *Subscription) shuns(c *Consumer) bool {
	return c.shunned && s.kind == Shared && int(s.deadlines.shunned) < len(s.consumers)
}
