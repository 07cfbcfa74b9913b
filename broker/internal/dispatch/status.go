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
	Stall   Stall
}

// Reason is the label of a Stall. Dashboards and alerts match it, so docs/monitoring.md lists each.
type Reason string

// The last three are the topic's to find.
const (
	NoConsumer   Reason = "no-consumer"
	SlowConsumer Reason = "slow-consumer"
	UnackedLimit Reason = "unacked-limit"
	AwaitingAcks Reason = "awaiting-acks"
	KeyHeld      Reason = "key-held"
	Paced        Reason = "dispatch-rate"
	NotYetDue    Reason = "delayed"
	BackingOff   Reason = "backoff"
	Paused       Reason = "paused"
	Unreadable   Reason = "unreadable"
	MemoryInUse  Reason = "broker-memory"

	OpenTransaction Reason = "transaction"
	MoveFailing     Reason = "move-failing"
	CatchingUp      Reason = "catching-up"
)

// Stall is what keeps entries from being sent, as a label and as a sentence. It is zero if nothing does.
type Stall struct {
	Reason Reason
	Words  string
}

// Because makes a Stall.
func (r Reason) Because(format string, args ...any) Stall {
	return Stall{r, fmt.Sprintf(format, args...)}
}

// Unattended is the Stall of a backlog with no consumer.
func Unattended() Stall { return Stall{NoConsumer, "it has no consumer"} }

// CannotRead is the Stall of a backlog whose next entry failed to be read.
func CannotRead(err error) Stall { return Unreadable.Because("an entry cannot be read: %v", err) }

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
	return Status{Counts: s.counts, Unacked: s.unacked, Blocked: over(s.unacked, s.config.MaxUnacked), Stall: s.stall()}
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

func (s *Subscription) stall() Stall {
	end := s.config.Log.End()
	switch unsent := s.advance() < end || !s.replay.IsEmpty(); {
	case s.cursor.Mark() >= end:
		return Stall{}
	case s.pause() != "":
		return Stall{Paused, s.pause()}
	case len(s.consumers) == 0:
		return Unattended()
	case s.readError != nil:
		return CannotRead(s.readError)
	case over(s.unacked, s.config.MaxUnacked):
		return UnackedLimit.Because("its consumers hold %d unacknowledged messages, and the limit for a subscription is %d", s.unacked, s.config.MaxUnacked)
	case len(s.keys.blocked) > 0:
		return s.whyKeyWaits(slices.Min(slices.Collect(maps.Keys(s.keys.blocked))))
	case unsent && !s.anyCanTake():
		return s.whyConsumerWaits(s.levels[0][0])
	case s.parked > 0:
		return s.whyConsumerWaits(s.consumers[slices.IndexFunc(s.consumers, func(c *Consumer) bool { return !c.queue.IsEmpty() })])
	case unsent && s.paced:
		return Stall{Paced, "it is being sent as fast as its dispatch-rate and subscription-dispatch-rate allow"}
	case unsent && s.config.Memory.Full():
		return Stall{MemoryInUse, "the broker's memory for deliveries is in use"}
	case s.backoffs != nil && s.backoffs.timer != nil && s.unacked == 0:
		return Stall{BackingOff, "messages that have failed are backing off"}
	case unsent:
		return Stall{}
	case s.unacked == 0 && s.honoursDelays() && !s.config.Pending.IsEmpty():
		return Stall{NotYetDue, "the rest of its backlog is delayed, and not yet due"}
	}
	return Stall{AwaitingAcks, "all of its backlog has been sent, and is waiting to be acknowledged"}
}

// anyCanTake leaves the turn where it is, so that being looked at does not change who gets the next entry.
func (s *Subscription) anyCanTake() bool {
	return slices.ContainsFunc(s.levels, func(level []*Consumer) bool { return slices.ContainsFunc(level, s.canTake) })
}

func (s *Subscription) whyKeyWaits(slot uint16) Stall {
	waiting := s.keys.blocked[slot].GetCardinality()
	if owner := s.keys.owner(slot); owner != nil {
		h := s.keys.holders[slot]
		if h.withheld > 0 {
			h.by, h.entries = s.absent, h.withheld
		}
		return KeyHeld.Because("a key (hash %d) is held by consumer %q, which has not acknowledged %d of its entries; %d more wait for consumer %q",
			slot, h.by.Name, h.entries, waiting, owner.Name)
	}
	return KeyHeld.Because("no consumer has asked for key hash %d, which has %d entries waiting", slot, waiting)
}

func (s *Subscription) whyConsumerWaits(c *Consumer) Stall {
	switch {
	case over(c.unacked, s.config.MaxUnackedOfConsumer):
		return UnackedLimit.Because("consumer %q holds %d unacknowledged messages, and the limit for a consumer is %d", c.Name, c.unacked, s.config.MaxUnackedOfConsumer)
	case c.permits <= 0:
		return SlowConsumer.Because("consumer %q has no permits: its receive queue is full", c.Name)
	case !c.Sink.Ready():
		return SlowConsumer.Because("consumer %q is not reading from its connection", c.Name)
	}
	return Stall{}
}
