package dispatch

import (
	"cmp"
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// deadlineTicks is how often in each ack deadline a subscription looks at what its consumers hold.
const deadlineTicks = 8

// deadlines has a timer only while anything is outstanding.
type deadlines struct {
	timer loop.Timer
	// A subscription that is not shared watches only its oldest message, which has been that since oldestTick.
	oldest           entry.Number
	oldestMember     int32
	tick, oldestTick uint16
	// shunned counts the consumers that get nothing for now, having missed a deadline.
	shunned int32
	// hung is the name of the last Failover consumer that has missed one. Its library connects again by itself.
	hung string
}

func (s *Subscription) watchDeadlines() {
	if d := &s.deadlines; s.settings != nil && s.settings.AckDeadline > 0 && d.timer == nil && len(s.consumers) > 0 {
		d.timer = s.config.Loop.After(s.settings.AckDeadline/deadlineTicks, s.checkDeadlines)
	}
}

func (s *Subscription) checkDeadlines() {
	d := &s.deadlines
	d.timer, d.tick = nil, d.tick+1
	off, outstanding := s.settings == nil || s.settings.AckDeadline == 0, false
	for _, c := range s.consumers {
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

// Expect counts the nacks of an entry that a consumer has made, and that wait for their delay.
func (c *Consumer) Expect(n entry.Number, more int) {
	if c.expected == nil && more > 0 {
		c.expected = map[entry.Number]int{}
	}
	if count := c.expected[n] + more; count > 0 {
		c.expected[n] = count
	} else {
		delete(c.expected, n)
	}
}

func (c *Consumer) hasAnswered(n entry.Number) bool { return c.resting[n] != nil || c.expected[n] > 0 }

func (s *Subscription) takeBackOverdue(c *Consumer) {
	var overdue []entry.Number
	for n, h := range c.held {
		// A transaction has a deadline of its own.
		if claimed := h.messages == 0 && h.of > 0; s.deadlines.tick-h.tick > deadlineTicks && !claimed && !c.hasAnswered(n) {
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
func (s *Subscription) takeBackUnanswered(c *Consumer, numbers []entry.Number, blames bool) {
	age := func(n entry.Number) uint16 { return s.deadlines.tick - c.held[n].tick }
	slices.SortFunc(numbers, func(a, b entry.Number) int { return cmp.Or(cmp.Compare(age(b), age(a)), cmp.Compare(a, b)) })
	for _, n := range numbers {
		var failed entry.Members
		h := c.held[n]
		if open, withheld := s.open(n, h.of); blames && !withheld {
			failed, blames = entry.OneMember(open.MembersOf(h.of).First()), false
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
	switch outstanding = s.IsWith(c, n); {
	case !outstanding:
		d.oldest = -1
	case n != d.oldest || member != int(d.oldestMember) || withheld || c.hasAnswered(n):
		d.oldest, d.oldestMember, d.oldestTick = n, int32(member), d.tick
	case d.tick-d.oldestTick >= deadlineTicks:
		s.Blame(c, n, member)
		s.config.Overdue(1)
		s.steward.Evict(c)
		d.oldest, d.hung = -1, c.Name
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
