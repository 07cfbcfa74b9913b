package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// The subscriptions.
const plain, transformer, reader = "plain", "transformer", "reader"

const (
	// patience is how long a client waits for an answer before it connects again.
	patience  = time.Second
	thinkTime = 400 * time.Millisecond
)

// attachment is a client's connection to one load of a topic. Clients are goroutines, which use the world only after a pause.
type attachment struct {
	site     *site
	name     names.Topic
	load     *load
	broken   bool
	producer *topic.Producer

	consumer     *topic.Consumer
	subscription string
	inbox        []entry.Entry
}

func (a *attachment) Evicted(string)                   { a.broken = true }
func (*attachment) Gone(context.Context) (bool, error) { return false, nil }
func (*attachment) Admitted(topic.Admission, error)    {}
func (*attachment) Ended()                             {}
func (*attachment) Ready() bool                        { return true }
func (*attachment) RefundsSkipped() bool               { return true }
func (*attachment) SetActive(bool)                     {}

func (a *attachment) Deliver(d dispatch.Delivery) {
	if !a.load.node.isKilled() {
		a.site.receipts.delivered(a, d.Entry)
		a.inbox = append(a.inbox, *d.Entry)
	}
}

// isUsable stays true on a load that has been deposed, for as long as that does not notice.
func (a *attachment) isUsable() bool { return a != nil && !a.broken && !a.load.node.isKilled() }

func (a *attachment) close() {
	switch {
	case a == nil:
	case a.producer != nil:
		a.producer.Close(false, func() {})
	default:
		a.consumer.Close(false, func() {})
	}
}

// attach returns nil if it fails.
func (s *site) attach(ctx context.Context, name names.Topic, open func(*attachment, *topic.Topic) error) *attachment {
	n, a := s.ownerOf(name), &attachment{site: s, name: name}
	loaded, err := n.Get(within(ctx, n), name, n)
	if s.pause(ctx, 0); err == nil && !n.isKilled() {
		a.load = s.loads[loaded]
		err = open(a, loaded)
		if s.pause(ctx, 0); err == nil {
			return a
		}
	}
	s.pause(ctx, thinkTime/4)
	return nil
}

// within is a client's task, for as long as a node lives.
func within(ctx context.Context, n *node) context.Context {
	return context.WithValue(n.ctx, taskKey{}, taskOf(ctx))
}

func (s *site) openProducer(ctx context.Context, name names.Topic, producer string, numbering topic.Numbering) *attachment {
	return s.attach(ctx, name, func(a *attachment, t *topic.Topic) (err error) {
		a.producer, err = t.AttachProducer(topic.OpenProducer{Name: producer, Numbering: numbering, Client: a})
		return err
	})
}

func (s *site) subscribe(ctx context.Context, name names.Topic, subscription string, kind dispatch.Type) *attachment {
	a := s.attach(ctx, name, func(a *attachment, t *topic.Topic) (err error) {
		a.subscription = subscription
		a.consumer, err = t.Subscribe(topic.Subscribe{
			Attach: dispatch.Attach{Type: kind, Sink: a}, Subscription: subscription, Client: a,
			Durable: kind.IsShared(), MustExist: true, Start: topic.Start{ID: &entry.Earliest},
		})
		return err
	})
	if a != nil {
		a.consumer.Flow(1<<20, func(error) {})
	}
	return a
}

// expect makes a request, and reports whether all its answers came in time and were good.
func (a *attachment) expect(ctx context.Context, answers int, request func(done func(error))) bool {
	s := a.site
	_, err := ask(context.WithoutCancel(ctx), s.bubble, origin{}, func(answer func(any, error)) {
		finish := func(err error) {
			if answers >= 0 {
				answers = -1
				s.after(s.upTo(2*time.Millisecond), func() { answer(nil, err) })
			}
		}
		s.after(patience, func() { finish(errTimeout) })
		request(func(err error) {
			if a.load.node.isKilled() || s.faulty && s.chance(0.03) {
				finish(errTimeout)
			} else if answers--; err != nil || answers == 0 {
				finish(err)
			}
		})
	})
	a.broken = a.broken || err != nil
	return err == nil
}

// send reports whether all were confirmed. Now and then it sends them twice, without waiting.
func (a *attachment) send(ctx context.Context, messages []*message) bool {
	if a.site.faulty && a.site.chance(0.2) {
		messages = slices.Repeat(messages, 2)
	}
	return a.expect(ctx, len(messages), func(done func(error)) {
		for _, m := range messages {
			draft, envelope := entry.NewDraft(len(m.payload)), m.envelope
			copy(draft.Payload(), m.payload)
			envelope.Format, envelope.Messages, envelope.Producer, envelope.Highest = entry.FormatPulsar, 1, a.producer.ID(), envelope.Sequence
			a.producer.Publish(draft.Describe(&envelope), func(id entry.ID, err error) {
				if err == nil && !a.load.node.isKilled() {
					a.site.receipts.confirmed(m, id)
					m.isHeard = m.isHeard || !a.site.faulty || a.site.chance(0.9)
				}
				done(err)
			})
		}
	})
}

// produce sends to the input, and again whatever it has not heard of.
func (s *site) produce(name string, numbering topic.Numbering) func(context.Context) {
	return func(ctx context.Context) {
		var (
			a       *attachment
			pending []*message
		)
		for sequence := int64(0); ctx.Err() == nil && (s.faulty || len(pending) > 0); {
			for range s.random.IntN(3) + 1 {
				if s.faulty && len(pending) < 6 {
					envelope := entry.Envelope{Sequence: sequence, Idempotent: numbering != topic.ByPolicy}
					if sequence++; s.chance(0.1) {
						envelope.DueMillis = time.Now().Add(s.upTo(3 * time.Second)).UnixMilli()
					}
					pending = append(pending, s.receipts.add(&message{topic: input, producer: name, payload: fmt.Sprint(name, " ", envelope.Sequence), envelope: envelope}))
				}
			}
			if !a.isUsable() {
				a.close()
				a = s.openProducer(ctx, input, name, numbering)
			}
			if a != nil && a.send(ctx, pending) {
				s.pause(ctx, s.upTo(2*thinkTime))
			}
			pending = slices.DeleteFunc(pending, func(m *message) bool { return m.isHeard })
		}
		a.close()
	}
}

// consume leaves holes while the faults last, which it gets again when it next connects.
func (s *site) consume(name names.Topic) func(context.Context) {
	return func(ctx context.Context) {
		var a *attachment
		for holes := false; ctx.Err() == nil; s.pause(ctx, s.upTo(thinkTime)) {
			if !a.isUsable() || s.isTimeToMove(a, holes) {
				a.close()
				if a, holes = s.subscribe(ctx, name, plain, dispatch.Shared), false; a == nil {
					continue
				}
			}
			var taken []entry.Entry
			for _, e := range a.inbox {
				if s.faulty && s.chance(0.2) {
					holes = true
				} else {
					taken = append(taken, e)
				}
			}
			if a.inbox = nil; len(taken) == 0 {
				continue
			}
			durable := !s.faulty || s.chance(0.7)
			if s.receipts.acking(plain, taken); a.ack(ctx, taken, topic.Acks{Durable: durable}) && durable {
				s.receipts.acked(plain, taken)
			}
		}
		a.close()
	}
}

// isTimeToMove stands in for the owner's own finding out that it has been deposed, which the other kinds of schedule judge.
func (s *site) isTimeToMove(a *attachment, holes bool) bool {
	return (holes || s.ownerOf(a.name) != a.load.node || s.latest[a.name] != a.load) && s.chance(0.2)
}

func (a *attachment) ack(ctx context.Context, entries []entry.Entry, acks topic.Acks) bool {
	for _, e := range entries {
		acks.Entries = append(acks.Entries, topic.Ack{ID: e.ID})
	}
	return a.expect(ctx, 1, func(done func(error)) { a.consumer.Ack(acks, done) })
}
