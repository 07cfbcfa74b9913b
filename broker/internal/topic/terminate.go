package topic

import (
	"cmp"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// Terminate refuses all further entries, for good, and returns the last one's id.
func (t *Topic) Terminate() (entry.ID, error) {
	return await(t, func(done func(entry.ID, error)) {
		if t.name.Volatile {
			done(entry.ID{}, refusal.New(refusal.Unsupported, "a non-persistent topic cannot be terminated"))
			return
		}
		t.terminated = true
		// Their receipts go first: a client that is evicted, and then refused, fails all that it has pending.
		inTurn([]step{t.log.Park, t.edit(func(record *metapb.Topic) { record.Terminated = true })}, func(err error) {
			t.evictProducers(t.errTerminated())
			for s := range t.subscriptions.all {
				s.tellIfEnded()
			}
			t.lastVisible(func(last entry.Entry, unread error) { done(last.ID, cmp.Or(err, unread)) })
		})
	})
}

func (t *Topic) errTerminated() error {
	return refusal.New(refusal.Terminated, "%v is terminated, and takes no more messages", t.name)
}

func (s *subscription) tellIfEnded() {
	if t := s.topic; t.terminated && t.claim.Record().GetTerminated() && s.cursor.Mark() == t.log.End() {
		for _, c := range s.consumers {
			if !c.toldOfEnd {
				c.toldOfEnd = true
				c.client.Ended()
			}
		}
	}
}
