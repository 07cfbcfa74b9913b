package topic

import (
	"slices"
	"time"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// Redeliver gives messages back, by the ids that they were sent under; with none, all that the consumer holds.
func (c *Consumer) Redeliver(ids []entry.ID, epoch *uint64, done func(error)) {
	c.do(done, func(s *subscription) {
		var (
			whole []entry.Number
			parts []step
		)
		q := s.topic.queueOf(s.name)
		if len(ids) == 0 {
			s.dispatch.FailAll(c.attachment)
		}
		members := map[entry.Number]entry.Members{}
		for _, sent := range ids {
			id, member, apart := sent.Stored()
			switch n, exact := s.topic.log.Find(id); {
			case !exact:
			case !apart && q != nil && q.settings.MaxDeliveries > 0: // It is of a delivery from before that was set, which has been taken back.
			case !s.dispatch.Type().IsShared():
				s.dispatch.Blame(c.attachment, n, member)
			case member == entry.Whole:
				whole = append(whole, n)
			case member < int(s.cursor.Open(n).BatchSize):
				if members[n] == nil {
					parts = append(parts, func(next func(error)) { c.retry(n, members[n], next) })
				}
				members[n] = members[n].With(entry.OneMember(member))
			}
		}
		s.dispatch.Redeliver(c.attachment, whole, epoch)
		s.topic.config.Metrics.redeliveryRequests.Inc()
		s.wake()
		inTurn(parts, done)
	})
}

// ExpectRetries says that a Retry of each will follow, after a delay that is the consumer's own. No ack deadline applies meanwhile.
func (c *Consumer) ExpectRetries(delays map[entry.ID]time.Duration) {
	c.do(func(error) {}, func(s *subscription) {
		for id, delay := range delays {
			if n, exact := s.topic.log.Find(id); exact {
				s.dispatch.Expect(c.attachment, n, delay)
			}
		}
	})
}

// Retry has an entry, or some of its members, delivered again, with no other. It calls done once it has, or they are backing off.
func (c *Consumer) Retry(id entry.ID, members []uint64, done func(error)) {
	c.do(done, func(s *subscription) {
		s.topic.config.Metrics.redeliveryRequests.Inc()
		if n, exact := s.topic.find(id, c.reads.Compacted); exact {
			c.retry(n, members, done)
		} else {
			done(nil)
		}
	})
}

func (c *Consumer) retry(n entry.Number, members entry.Members, done func(error)) {
	s := c.subscription
	c.withEntry(n, func(e *entry.Entry) {
		if later, wait := s.dispatch.Retry(c.attachment, e, members); later != nil {
			c.rest(n, later, wait)
		}
		s.wake()
	}, done)
}

func (c *Consumer) rest(n entry.Number, members entry.Members, wait time.Duration) {
	var timer loop.Timer
	timer = c.subscription.topic.loop.After(wait, func() {
		delete(c.rests, timer)
		c.resend(n, members)
	})
	if c.rests == nil {
		c.rests = map[loop.Timer]bool{}
	}
	c.rests[timer] = true
}

func (c *Consumer) endRests() {
	for timer := range c.rests {
		timer.Stop()
	}
	c.rests = nil
}

func (c *Consumer) resend(n entry.Number, members entry.Members) {
	if members = c.attachment.EndRest(n, members); len(members) == 0 {
		return
	}
	s := c.subscription
	c.withEntry(n, func(e *entry.Entry) { s.dispatch.Resend(c.attachment, e, members) }, func(err error) {
		if err != nil && c.attachment != nil {
			s.Evict(c.attachment) // So the entry goes back to the subscription, which keeps trying to read it.
		}
	})
}

// withEntry calls use unless the entry has been acknowledged, or the consumer has gone.
func (c *Consumer) withEntry(n entry.Number, use func(*entry.Entry), done func(error)) {
	s, t := c.subscription, c.subscription.topic
	read := func(entries []entry.Entry, err error) {
		if s.cursor.IsAcked(n) {
			err = nil
		} else if err == nil && len(entries) > 0 && c.attachment != nil {
			e := entries[n-entries[0].Number]
			if e.InBlock {
				e.Payload, e.InBlock = slices.Clone(e.Payload), false
			}
			use(&e)
		}
		done(err)
	}
	switch {
	case c.attachment == nil || n >= t.visibleEnd() || s.cursor.IsAcked(n):
		done(nil)
	case c.reads.Compacted && n < t.compaction.view.Horizon():
		t.readThinned(n, c.reads.TombstonesFrom, s.cursor, read)
	case len(t.log.Cached(n)) > 0:
		read(t.log.Cached(n), nil)
	default:
		t.log.Read(n, n, read)
	}
}

// Reject gives up on some members of an entry, or with none named on all that are left. They are dead letters if the
// subscription has a topic for those, and otherwise acknowledged. That is durable once a later acknowledgement is.
func (c *Consumer) Reject(sent entry.ID, members []uint64, done func(error)) {
	c.do(done, func(s *subscription) {
		id, member, _ := sent.Stored()
		n, exact := s.topic.find(id, c.reads.Compacted)
		if !exact || s.topic.name.Volatile {
			done(nil)
			return
		} else if member != entry.Whole {
			members = entry.OneMember(member)
		}
		if s.topic.queueOf(s.name) == nil && len(members) == 0 {
			s.dispatch.Ack(c.attachment, n, nil)
			s.wakeSoon()
			done(nil)
			return
		}
		waits, used := false, false
		c.withEntry(n, func(e *entry.Entry) {
			if used = true; len(members) == 0 {
				members = entry.AllMembers(max(e.Messages, 1))
			}
			q := s.topic.queueOf(s.name)
			if q == nil {
				s.dispatch.Ack(c.attachment, n, s.cursor.Unacked(n, e.Messages).Without(members))
				s.wakeSoon()
				return
			}
			q.shed(e, members, queue.Rejected)
			if g := q.gatheringOf(e); g != nil {
				waits, g.waiters = true, append(g.waiters, done)
			}
		}, func(err error) {
			if !used && err == nil && !s.cursor.IsAcked(n) && c.attachment == nil {
				err = errDetached
			}
			if !waits {
				done(err)
			}
		})
	})
}
