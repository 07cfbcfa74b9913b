package topic

import (
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

const (
	// maxSubscriptions bounds a topic's durable subscriptions, and so its state.
	maxSubscriptions = 10_000
	// seekGrace is how long a reader's cursor waits for it to come back after a seek.
	seekGrace = time.Minute
)

// Start is a place to read from. The zero value is the topic's end.
type Start struct {
	// ID, if set, is the first entry wanted. One outside the log is clamped to it.
	ID *entry.ID
	// Time, if set, takes precedence.
	Time time.Time
}

// Subscribe asks for a consumer.
type Subscribe struct {
	Subscription string
	Type         dispatch.Type
	// Durable is false for a reader, which leaves nothing behind.
	Durable bool
	// Start applies only if the subscription is new.
	Start  Start
	Epoch  *uint64
	Client Client
	Sink   dispatch.Sink
}

// subscription exists only while it is in use. A durable one at rest is just its cursor.
type subscription struct {
	topic     *Topic
	name      string
	durable   bool
	cursor    *cursor.Cursor
	dispatch  *dispatch.Subscription
	consumers []*Consumer
	expiry    loop.Timer // Set while a reader is away after a seek.
}

// Subscribe attaches a consumer. A new durable subscription is stored before it returns.
// It fails with a BusyError if others have the subscription in a way that excludes this one.
func (t *Topic) Subscribe(request Subscribe) (*Consumer, error) {
	return await(t, func(done func(*Consumer, error)) {
		t.locate(request.Start, func(start entry.Number, err error) {
			var s *subscription
			if err == nil {
				s, err = t.openSubscription(request, start)
			}
			if err != nil {
				done(nil, err)
				return
			}
			c := s.attach(request)
			s.sync(func(err error) { done(c, err) })
		})
	})
}

// EnsureSubscription creates a durable subscription at the topic's start, if there is none.
func (t *Topic) EnsureSubscription(name string) error {
	_, err := await(t, func(done func(struct{}, error)) {
		if _, err := t.durableCursor(name, 0); err != nil {
			done(struct{}{}, err)
			return
		}
		t.state.Sync(func(err error) { done(struct{}{}, err) })
	})
	return err
}

func (t *Topic) locate(start Start, done func(entry.Number, error)) {
	switch {
	case !start.Time.IsZero():
		t.log.FindTime(start.Time.UnixMilli(), func(n entry.Number, err error) {
			if t.closing {
				err = ErrClosed
			}
			done(n, err)
		})
	case start.ID != nil:
		n, _ := t.log.Find(*start.ID)
		done(n, nil)
	default:
		done(t.log.End(), nil)
	}
}

func (t *Topic) durableCursor(name string, start entry.Number) (*cursor.Cursor, error) {
	if existing := t.cursors.Get(name); existing != nil {
		return existing, nil
	}
	if t.subscriptions[name] != nil {
		return nil, refusal.New(refusal.Invalid, "subscription %q is in use by a reader, which is not durable", name)
	}
	if t.cursors.Len() >= maxSubscriptions {
		return nil, refusal.New(refusal.Invalid, "%v has %d subscriptions, which is the limit", t.name, maxSubscriptions)
	}
	return t.cursors.Create(name, start), nil
}

func (t *Topic) openSubscription(request Subscribe, start entry.Number) (*subscription, error) {
	name := request.Subscription
	position := cursor.New(start)
	if request.Durable {
		var err error
		if position, err = t.durableCursor(name, start); err != nil {
			return nil, err
		}
	} else if t.cursors.Get(name) != nil {
		return nil, refusal.New(refusal.Invalid, "subscription %q is durable, so a reader cannot use its name", name)
	}

	s := t.subscriptions[name]
	if s == nil {
		s = &subscription{topic: t, name: name, durable: request.Durable, cursor: position, dispatch: dispatch.New(&t.dispatch, name, position)}
		t.subscriptions[name] = s
	}
	if !s.dispatch.Admits(request.Type) {
		return nil, &BusyError{
			refusal.New(refusal.ConsumerBusy, "subscription %q already has a consumer, of type %v", name, s.dispatch.Type()),
			s.consumers[0].client,
		}
	}
	return s, nil
}

func (s *subscription) attach(request Subscribe) *Consumer {
	s.stopExpiry()
	c := &Consumer{subscription: s, client: request.Client, attachment: s.dispatch.Attach(request.Type, request.Sink, request.Epoch)}
	s.consumers = append(s.consumers, c)
	s.topic.config.Metrics.consumers.Inc()
	return c
}

func (s *subscription) detach(c *Consumer) {
	s.dispatch.Detach(c.attachment)
	c.attachment = nil
	s.consumers = slices.DeleteFunc(s.consumers, func(other *Consumer) bool { return other == c })
	s.topic.config.Metrics.consumers.Dec()
}

// evictConsumers detaches each before telling it, so that it is not refused when it returns.
func (s *subscription) evictConsumers() {
	for _, c := range slices.Clone(s.consumers) {
		s.detach(c)
		c.client.Evicted(s.topic.heir)
	}
}

// release forgets a subscription that has no consumers.
func (s *subscription) release() {
	s.stopExpiry()
	t := s.topic
	delete(t.subscriptions, s.name)
	t.log.Forget(t.wanted())
	t.noteActivity()
}

func (s *subscription) stopExpiry() {
	if s.expiry != nil {
		s.expiry.Stop()
		s.expiry = nil
	}
}

// sync calls done once the cursor is as durable as it ever gets.
func (s *subscription) sync(done func(error)) {
	if s.durable {
		s.topic.state.Sync(done)
	} else {
		done(nil)
	}
}

func (s *subscription) wake() {
	s.dispatch.Wake(nil)
	if t := s.topic; t.log.CachesBefore(s.dispatch.Wanted()) {
		t.log.Forget(t.wanted())
	}
}

// moveTo evicts the consumers first, so that none reads from the old place afterwards.
func (s *subscription) moveTo(n entry.Number, unacked []uint64) {
	s.evictConsumers()
	s.cursor.Reset(n)
	if len(unacked) > 0 {
		s.cursor.AckMembers(n, unacked)
	}
	if s.durable {
		s.release()
	} else {
		s.expiry = s.topic.loop.After(seekGrace, s.release)
	}
}
