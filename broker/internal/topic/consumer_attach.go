package topic

import (
	"errors"
	"slices"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

// ConsumerClient is the far end of a consumer.
type ConsumerClient interface {
	Client
	// Ended says that the topic is terminated, and that the subscription has acknowledged all of it.
	Ended()
}

// Subscribe asks for a consumer.
type Subscribe struct {
	dispatch.Attach
	Subscription string
	// Durable is false for a reader, which leaves nothing behind.
	Durable bool
	// Replicated makes it so. A consumer that does not ask for that leaves it as it is.
	Replicated bool
	// MustExist refuses to create a durable one, and CheckStart an id of a ledger that the topic has never had.
	MustExist, CheckStart bool
	// Start and Properties apply only if the subscription is new, or has no properties.
	Start      Start
	Properties map[string]string
	About      About
	Client     ConsumerClient
}

// Subscribe attaches a consumer. A new durable subscription is stored before it returns.
// It fails with a BusyError if others have the subscription in a way that excludes this one.
func (t *Topic) Subscribe(request Subscribe) (*Consumer, error) {
	return await(t, func(done func(*Consumer, error)) {
		if isNew := t.cursors.Get(request.Subscription) == nil; isNew && request.MustExist && request.Durable && !t.name.Volatile {
			done(nil, t.errNoSubscription(request.Subscription))
			return
		} else if id := request.Start.ID; isNew && request.CheckStart && id != nil && t.isForeign(*id) {
			done(nil, refusal.New(refusal.NotFound, "%v has no ledger %d", t.name, id.Ledger))
			return
		}
		t.locateFor(request, func(start entry.Number, err error) {
			var c *Consumer
			if err == nil {
				c, err = t.attachConsumer(request, start)
			}
			if err != nil {
				done(nil, err)
				return
			}
			if !request.Durable || t.unsavedCursors == 0 && (t.queues == nil || t.queues.unsaved == 0) {
				done(c, nil)
				return
			}
			t.state.Sync(func(err error) { done(c, err) })
		})
	})
}

func (t *Topic) locateFor(request Subscribe, done func(entry.Number, error)) {
	switch {
	case !request.Compacted:
		t.locate(request.Start, done)
	case request.Type.IsShared() || t.name.Volatile:
		done(0, refusal.New(refusal.Invalid, "only an Exclusive or Failover subscription of a persistent topic reads compacted"))
	default:
		t.openView(func(err error) {
			if request.Start.compacted = true; err != nil {
				done(0, err)
				return
			}
			t.locate(request.Start, done)
		})
	}
}

func (t *Topic) openSubscription(request Subscribe, start entry.Number) (*subscription, error) {
	name := request.Subscription
	position := cursor.New(start)
	if request.Durable {
		var err error
		if position, err = t.durableCursor(name, start, Declaration{request.Properties, request.About.Role}); err != nil {
			return nil, err
		}
	} else if t.cursors.Get(name) != nil {
		return nil, refusal.New(refusal.Invalid, "subscription %q is durable, so a reader cannot use its name", name)
	}
	if s := t.subscriptions.named(name); s != nil {
		return s, nil
	}
	t.hideAborted(position)
	s := &subscription{topic: t, name: name, durable: request.Durable, cursor: position, dispatch: dispatch.New(&t.dispatch, name, position), since: t.loop.Now()}
	s.dispatch.Configure(s, t.settingsOf(name))
	return s, nil
}

func (t *Topic) attachConsumer(request Subscribe, start entry.Number) (*Consumer, error) {
	if err := request.Keys.Check(); err != nil {
		return nil, refusal.New(refusal.KeysTaken, "consumer %q cannot attach: %v", request.Name, err)
	}
	if err := t.checkConsumerLimits(request); err != nil {
		return nil, err
	}
	if settings, err := t.checkSettings(request.Properties, request.Durable, request.About.Role); err != nil {
		return nil, err
	} else if request.Compacted && (settings != nil || t.queueOf(request.Subscription).actsOnDeliveries()) || settings != nil && t.isReadCompacted(request.Subscription) {
		return nil, errCompactedQueue
	} else if request.Compacted && request.Start.isApart() {
		return nil, errCompactedApart
	}
	s, err := t.openSubscription(request, start)
	if err != nil {
		return nil, err
	}
	if request.Compacted {
		request.TombstonesFrom = t.prepareToRead(s, request)
	}
	attachment, err := s.dispatch.Attach(request.Attach)
	if conflict, ok := errors.AsType[*dispatch.Conflict](err); ok {
		kind := map[bool]refusal.Kind{false: refusal.ConsumerBusy, true: refusal.KeysTaken}[conflict.OverKeys]
		holder := s.consumers[slices.IndexFunc(s.consumers, func(c *Consumer) bool { return c.attachment == conflict.With })]
		return nil, &BusyError{refusal.New(kind, "subscription %q %v", s.name, err), holder.client}
	}
	if err != nil {
		return nil, refusal.New(refusal.KeysTaken, "consumer %q cannot attach: %v", request.Name, err)
	}
	s.stopExpiry()
	s.noteHowItReads(request.Compacted)
	if s.cursor.Details().UnusedSinceMillis != 0 {
		s.cursor.Edit(func(d *cursor.Details) { d.UnusedSinceMillis = 0 })
	}
	if s.durable && request.Replicated {
		t.setReplicated(s.name, s.cursor, true)
	}
	request.About.Since = t.loop.Now()
	c := &Consumer{subscription: s, client: request.Client, about: request.About, reads: &attachment.Attach, attachment: attachment}
	isNew := t.subscriptions.named(s.name) == nil && !s.durable
	t.subscriptions.add(s)
	t.declare(s.name, s.cursor, Declaration{request.Properties, request.About.Role}, isNew)
	if s.consumers = append(s.consumers, c); isNew && request.Start.isApart() {
		s.sendApart()
	}
	t.config.Metrics.consumers.Inc()
	t.noteUse()
	s.wake()
	return c, nil
}

func (t *Topic) isReadCompacted(name string) bool {
	s := t.subscriptions.named(name)
	return s != nil && slices.ContainsFunc(s.consumers, func(c *Consumer) bool { return c.reads.Compacted })
}
