package dispatch

import (
	"fmt"
	"maps"
	"slices"
)

// Status is a subscription's state, for statistics.
type Status struct {
	Counts
	Unacked int64
	// Blocked means that its consumers hold as many unacknowledged messages as they may.
	Blocked bool
	// Stalled says in words what keeps entries from being sent. It is empty if nothing does.
	Stalled string
}

// ConsumerStatus is a consumer's state, for statistics.
type ConsumerStatus struct {
	Counts
	Permits, Unacked int64
	Active, Blocked  bool
	// Ranges is its slots, on a Key_Shared subscription.
	Ranges []KeyRange
}

// Status changes nothing.
func (s *Subscription) Status() Status {
	return Status{Counts: s.counts, Unacked: s.unacked, Blocked: over(s.unacked, s.config.MaxUnacked), Stalled: s.stalled()}
}

// StatusOf changes nothing.
func (s *Subscription) StatusOf(c *Consumer) ConsumerStatus {
	status := ConsumerStatus{
		Counts: c.counts, Permits: c.permits, Unacked: c.unacked,
		Active: s.kind.IsShared() || c == s.levels[0][0], Blocked: over(c.unacked, s.config.MaxUnackedOfConsumer),
	}
	for _, r := range s.keys.ranges {
		if r.owner == c {
			status.Ranges = append(status.Ranges, KeyRange{r.First, min(r.Last, slots-1)})
		}
	}
	return status
}

func (s *Subscription) stalled() string {
	end := s.config.Log.End()
	switch unsent := s.advance() < end || !s.replay.IsEmpty(); {
	case s.cursor.Mark() >= end:
		return ""
	case s.pause() != "":
		return s.pause()
	case len(s.consumers) == 0:
		return "it has no consumer"
	case s.readError != nil:
		return fmt.Sprintf("an entry cannot be read: %v", s.readError)
	case over(s.unacked, s.config.MaxUnacked):
		return fmt.Sprintf("its consumers hold %d unacknowledged messages, and the limit for a subscription is %d", s.unacked, s.config.MaxUnacked)
	case len(s.keys.blocked) > 0:
		return s.whyKeyWaits(slices.Min(slices.Collect(maps.Keys(s.keys.blocked))))
	case unsent && s.readyConsumer() == nil:
		return s.whyConsumerWaits(s.levels[0][0])
	case s.parked > 0:
		return s.whyConsumerWaits(s.consumers[slices.IndexFunc(s.consumers, func(c *Consumer) bool { return !c.queue.IsEmpty() })])
	case unsent && s.paced:
		return "it is being sent as fast as its dispatch-rate and subscription-dispatch-rate allow"
	case unsent && s.config.Memory.Full():
		return "the broker's memory for deliveries is in use"
	case s.backoffs != nil && s.backoffs.timer != nil && s.unacked == 0:
		return "messages that have failed are backing off"
	case unsent:
		return ""
	case s.unacked == 0 && s.honoursDelays() && !s.config.Pending.IsEmpty():
		return "the rest of its backlog is delayed, and not yet due"
	}
	return "all of its backlog has been sent, and is waiting to be acknowledged"
}

func (s *Subscription) whyKeyWaits(slot uint16) string {
	waiting := s.keys.blocked[slot].GetCardinality()
	if owner := s.keys.owner(slot); owner != nil {
		h := s.keys.holders[slot]
		if h.withheld > 0 {
			h.by, h.entries = s.absent, h.withheld
		}
		return fmt.Sprintf("a key (hash %d) is held by consumer %q, which has not acknowledged %d of its entries; %d more wait for consumer %q",
			slot, h.by.Name, h.entries, waiting, owner.Name)
	}
	return fmt.Sprintf("no consumer has asked for key hash %d, which has %d entries waiting", slot, waiting)
}

func (s *Subscription) whyConsumerWaits(c *Consumer) string {
	switch {
	case over(c.unacked, s.config.MaxUnackedOfConsumer):
		return fmt.Sprintf("consumer %q holds %d unacknowledged messages, and the limit for a consumer is %d", c.Name, c.unacked, s.config.MaxUnackedOfConsumer)
	case c.permits <= 0:
		return fmt.Sprintf("consumer %q has no permits: its receive queue is full", c.Name)
	case !c.Sink.Ready():
		return fmt.Sprintf("consumer %q is not reading from its connection", c.Name)
	}
	return ""
}
