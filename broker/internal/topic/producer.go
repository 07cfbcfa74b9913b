package topic

import (
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

// Producer is one attachment for publishing.
type Producer struct {
	topic  *Topic
	name   string
	client Client

	detached bool // Owned by the loop.
}

// AttachProducer fails with a BusyError if the name is taken.
func (t *Topic) AttachProducer(name string, client Client) (*Producer, error) {
	return await(t, func(done func(*Producer, error)) {
		if holder := t.producers[name]; holder != nil {
			done(nil, &BusyError{refusal.New(refusal.ProducerBusy, "a producer named %q is already connected to %v", name, t.name), holder.client})
			return
		}
		p := &Producer{topic: t, name: name, client: client}
		t.producers[name] = p
		t.config.Metrics.producers.Inc()
		done(p, nil)
	})
}

// Name is unique among the topic's producers.
func (p *Producer) Name() string { return p.name }

// Publish calls done on the loop, once the entry is durable. Successes come in order.
// After a failure nothing later is stored, and the producer is evicted if it has not closed.
func (p *Producer) Publish(draft entry.Draft, done func(entry.ID, error)) {
	p.topic.loop.Post(func() {
		if p.detached || p.topic.closing {
			done(entry.ID{}, ErrClosed)
			return
		}
		p.topic.log.Append(draft, done)
	})
}

// Close frees the producer's name. What it has published is still stored and answered,
// and with flush, done waits for that. done runs on the loop.
func (p *Producer) Close(flush bool, done func()) {
	p.topic.loop.Post(func() {
		if p.detach(); flush {
			p.topic.log.Sync(func(error) { done() })
		} else {
			done()
		}
	})
}

func (p *Producer) detach() {
	if !p.detached {
		p.detached = true
		delete(p.topic.producers, p.name)
		p.topic.config.Metrics.producers.Dec()
		p.topic.noteActivity()
	}
}
