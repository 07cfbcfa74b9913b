package topic

import (
	"fmt"
	"slices"

	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
)

// Open implements dispatch.Steward.
func (s *subscription) Open(e *entry.Entry) batch.Opened { return s.topic.open(e) }

// Vet implements dispatch.Steward.
func (s *subscription) Vet(e *entry.Entry, among entry.Members) (pass bool) {
	return s.topic.asQueue(s.name, s.cursor).vet(e, among)
}

// Exhausted implements dispatch.Steward.
func (s *subscription) Exhausted(n entry.Number) {
	s.topic.queueOf(s.name).exhausted.Add(uint64(n))
	s.topic.tendSoon()
}

// Pause implements dispatch.Steward.
func (s *subscription) Pause() string {
	t := s.topic
	switch q := t.queueOf(s.name); {
	case t.queues != nil && t.queues.unsaved > 0 && s.durable:
		return "a change to the topic's queues is being stored"
	case q == nil:
	case q.settings.Forward != "":
		return "its messages are forwarded, so consumers get none"
	case t.outbox.Len(q.deadLetters()) >= mostLaneMoves:
		return fmt.Sprintf("%d of its entries wait to be dead letters, which is the limit", mostLaneMoves)
	}
	return ""
}

// Evict implements dispatch.Steward.
func (s *subscription) Evict(attachment *dispatch.Consumer) {
	s.topic.loop.Post(func() {
		if i := slices.IndexFunc(s.consumers, func(c *Consumer) bool { return c.attachment == attachment }); i >= 0 {
			c := s.consumers[i]
			s.leave(c)
			c.client.Evicted("")
		}
	})
}

// noteProgress follows deliveries and acknowledgements, which may have made room in a queue.
func (s *subscription) noteProgress() {
	if q := s.topic.queueOf(s.name); q != nil && (q.canSieve() || q.tally != nil && q.isFull() && q.settings.Overflow == queue.RefusePublishers) {
		s.topic.tendSoon()
	}
}
