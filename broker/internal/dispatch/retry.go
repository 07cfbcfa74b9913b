package dispatch

import (
	"time"

	"github.com/varve-io/varve/internal/entry"
)

// Retry delivers some members of an entry again; with none named, all that are not acknowledged. It takes an entry
// back if that is all that is left of it. Otherwise, and to a subscription that is not shared, it sends just those to the same
// consumer, whether or not its sink is ready. If they must back off first, it returns them, for Resend after the wait.
func (s *Subscription) Retry(c *Consumer, e *entry.Entry, members entry.Members) (later entry.Members, wait time.Duration) {
	left := s.outstanding(c, e)
	if len(members) == 0 {
		members = left
	}
	if members = members.Within(left).Without(c.resting[e.Number]); len(members) == 0 {
		return nil, 0
	} else if s.kind.IsShared() && members.Count() == left.Count() {
		s.Redeliver(c, []entry.Number{e.Number}, nil)
		return nil, 0
	}
	s.pardon(c)
	if wait = s.countFailure(e.Number, members); wait == 0 {
		s.Resend(c, e, members)
		return nil, 0
	}
	if c.resting == nil {
		c.resting = map[entry.Number]entry.Members{}
	}
	c.resting[e.Number] = c.resting[e.Number].With(members)
	return members, wait
}

// outstanding is the members that a consumer has been sent and has not settled.
func (s *Subscription) outstanding(c *Consumer, e *entry.Entry) entry.Members {
	open, withheld := s.open(e.Number, e.Messages)
	if withheld || !s.isWith(c, e.Number) {
		return nil
	}
	return open.MembersOf(e.Messages)
}

// EndRest follows the wait that Retry asked for, and returns the members that are still to be sent.
func (c *Consumer) EndRest(n entry.Number, members entry.Members) entry.Members {
	members = members.Within(c.resting[n])
	if left := c.resting[n].Without(members); len(left) > 0 {
		c.resting[n] = left
	} else {
		delete(c.resting, n)
	}
	return members
}

// IsResting reports whether a member that it has asked for again is backing off.
func (c *Consumer) IsResting(n entry.Number, member int) bool { return c.resting[n].Has(member) }

// Resend uses no permits of a consumer that names members. Pulsar's clients count all that they get.
func (s *Subscription) Resend(c *Consumer, e *entry.Entry, members entry.Members) {
	if members = members.Within(s.outstanding(c, e)); len(members) == 0 || s.settings != nil && s.steward.Vet(e, members) {
		return
	} else if members = members.Within(s.outstanding(c, e)); len(members) == 0 {
		return
	}
	d := Delivery{Entry: e, OpenEntry: s.cursor.Open(e.Number), Retried: true, Epoch: c.Epoch}
	if e.Messages > 1 {
		d.Unacked = members
	}
	s.restartDeadline(c, e.Number)
	s.counts.Redelivered += int64(d.UnackedOf(e.Messages))
	if cost := s.deliver(c, &d); !c.NamesMembers && s.cursor.Details().Apart {
		c.permits -= int64(cost.permits)
	}
}

// Redeliver takes back the given entries, if the consumer holds them. A subscription that is not
// shared keeps its order instead, by starting over from its first unacknowledged entry.
func (s *Subscription) Redeliver(c *Consumer, numbers []entry.Number, epoch *uint64) {
	if epoch != nil && (c.Epoch == nil || *epoch > *c.Epoch) {
		c.Epoch = epoch
	}
	if !s.kind.IsShared() {
		if c == s.levels[0][0] {
			c.resting = nil
			s.rewind()
		}
		return
	}
	s.pardon(c)
	for _, n := range numbers {
		if h, held := c.held[n]; held {
			open, _ := s.open(n, h.of)
			if s.settings == nil {
				open.Unacked = nil // Only the entry's count is kept.
			}
			s.takeBack(c, n, h, open.MembersOf(h.of).Without(c.resting[n]))
		}
	}
}

// takeBack counts a failure of some members, if any.
func (s *Subscription) takeBack(c *Consumer, n entry.Number, h hold, failed entry.Members) {
	s.release(c, n, h)
	if len(failed) > 0 {
		s.fail(n, failed)
	}
	s.replay.Add(uint64(n))
	s.counts.Redelivered += int64(h.messages)
}
