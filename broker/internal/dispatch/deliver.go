package dispatch

import (
	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
)

// sent is what an entry's deliveries have cost.
type sent struct {
	permits uint32
	bytes   int
}

func (total *sent) put(c *Consumer, d *Delivery) {
	charge := d.UnackedOf(d.Messages)
	if d.Unacked != nil && c.Sink.RefundsSkipped() {
		charge = d.Messages
	}
	total.permits, total.bytes = total.permits+max(charge, 1), total.bytes+len(d.Payload)
	c.Sink.Deliver(*d)
}

// deliver sends an entry in the shape that its consumer can settle. Without batch-index acknowledgements, Pulsar's clients
// say nothing of a batch until the application has acknowledged every member, so none may be merely hidden from it.
func (s *Subscription) deliver(c *Consumer, d *Delivery) (total sent) {
	switch {
	case c.Compacted || s.steward == nil:
		total.put(c, d)
	case c.NamesMembers && (d.Bound != nil || d.Failures != nil):
		s.deliverByCount(c, d, &total)
	case !c.NamesMembers && s.cursor.Details().Apart:
		s.deliverApart(c, d, &total)
	case d.Bound != nil:
		// It has the same members each time, so that an acknowledgement of an earlier delivery means the same.
		opened, unacked := s.steward.Open(d.Entry), entry.Members(d.Unacked)
		d.Entry = new(*d.Entry)
		d.Payload, d.Messages, d.Unacked = opened.Rebuild(d.Bound, batch.Edit{}), uint32(d.Bound.Count()), nil
		if unacked.Count() < int(d.Messages) {
			d.Unacked = unacked.Gather(d.Bound)
		}
		total.put(c, d)
	default:
		total.put(c, d)
	}
	return total
}

// deliverByCount sends together the neighbours that have failed equally often.
func (s *Subscription) deliverByCount(c *Consumer, d *Delivery, total *sent) {
	opened, members := s.steward.Open(d.Entry), d.MembersOf(d.Messages)
	if !opened.IsDivisible() {
		d.Redeliveries += d.FailuresOf(members.First())
		total.put(c, d)
		return
	}
	for failures, alike := range d.ByFailures(members) {
		part := *d
		part.Entry = new(*d.Entry)
		part.Payload, part.Unacked, part.Packed, part.Redeliveries = opened.Rebuild(alike, batch.Edit{}), alike, true, d.Redeliveries+failures
		total.put(c, &part)
	}
}

func (s *Subscription) deliverApart(c *Consumer, d *Delivery, total *sent) {
	opened, members := s.steward.Open(d.Entry), d.MembersOf(d.Messages)
	if !opened.IsDivisible() || d.Messages == 1 {
		d.Entry = new(*d.Entry)
		d.ID, d.Redeliveries = d.ID.Apart(entry.Whole), d.Redeliveries+d.FailuresOf(members.First())
		total.put(c, d)
		return
	}
	s.cursor.NoteSize(d.Number, d.Messages)
	for i := range members.All() {
		one := *d.Entry
		one.ID, one.Payload, one.Messages, one.FirstMessage = d.ID.Apart(i), opened.Rebuild(entry.OneMember(i), batch.Edit{}), 1, d.FirstMessage+int64(i)
		total.put(c, &Delivery{Entry: &one, OpenEntry: cursor.OpenEntry{Redeliveries: d.Redeliveries + d.FailuresOf(i)}, Epoch: d.Epoch})
	}
}
