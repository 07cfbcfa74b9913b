package topic

import (
	"errors"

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
			ack.Unacked = entry.AllMembers(open.BatchSize).Without(named)
		}
		stored = append(stored, ack)
	}
	return stored, refused
}
