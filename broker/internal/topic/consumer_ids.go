package topic

import (
	"errors"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

var errNotSentYet = errors.New("the topic has been loaded again since the message was sent, and will send it again")

// asStored turns acknowledgements of what a Pulsar client was sent into those of stored entries. It leaves out, and
// reports, those that it cannot. See dispatch's deliver for the shapes.
func (c *Consumer) asStored(acks Acks) (stored []Ack, refused error) {
	s := c.subscription
	details := s.cursor.Details()
	stored = acks.Entries[:0]
	for _, ack := range acks.Entries {
		if acks.Txn == 0 && !s.dispatch.FitsABatch(ack.Unacked) { // A transaction reads the batch's size.
			refused = errAckSetSize
			continue
		}
		var member int
		if ack.ID, member, _ = ack.ID.Stored(); c.reads.NamesMembers || c.reads.Compacted || !details.Declared && member == entry.Whole {
			stored = append(stored, ack)
			continue
		}
		n, exact := s.topic.log.Find(ack.ID)
		switch open := s.cursor.Open(n); {
		case !exact || s.cursor.IsAcked(n):
		case member != entry.Whole && member >= int(open.BatchSize), len(ack.Unacked) > 0 && n >= s.cursor.Sieved():
			refused = errNotSentYet
			continue
		case member != entry.Whole:
			named := entry.OneMember(member)
			if acks.Cumulative {
				named = entry.AllMembers(uint32(member + 1))
			}
			ack.Unacked, ack.alone = entry.AllMembers(open.BatchSize).Without(named), true
		case open.Bound != nil && (len(ack.Unacked) > 0 || acks.Txn != 0 || open.Freed != nil):
			named := open.Bound.Without(entry.Members(ack.Unacked).Scatter(open.Bound))
			// A client that has never named a part of any batch says nothing until it means the whole.
			ack.alone = len(ack.Unacked) == 0 && open.Freed == nil && !c.accumulated.IsUsed()
			ack.Unacked = entry.AllMembers(open.BatchSize).Without(named)
		}
		stored = append(stored, ack)
	}
	return stored, refused
}

var errCompactedApart = refusal.New(refusal.Invalid, "the id is of a message that was sent alone, and the compacted view is read by stored ids")

func (s Start) isApart() bool {
	if s.ID == nil {
		return false
	}
	_, _, apart := s.ID.Stored()
	return apart
}

// sendApart has Pulsar's clients sent each message alone from now on. They drop, and acknowledge, whatever
// has a lower id than the one that they have started from. So one that starts from such an id must be sent them.
func (s *subscription) sendApart() { s.topic.sendApart(s.name, s.cursor) }

func (t *Topic) sendApart(name string, c *cursor.Cursor) {
	if c.Details().Apart {
		return
	}
	if c.Edit(func(d *cursor.Details) { d.Apart = true }); t.isStored(name, c) {
		t.holdUntilSaved()
	}
}

// asSent gives a position the ids that a consumer would see.
func (c *Consumer) asSent(at Position) Position {
	if c.reads.NamesMembers || c.reads.Compacted || !c.subscription.cursor.Details().Apart || at.Last == entry.Earliest {
		return at
	}
	member := entry.Whole
	if at.LastEnvelope.Messages > 1 {
		member, at.LastEnvelope.Messages = int(at.LastEnvelope.Messages)-1, 1
	}
	if at.AckedThrough == at.Last {
		at.AckedThrough = at.Last.Apart(member)
	}
	at.Last = at.Last.Apart(member)
	return at
}
