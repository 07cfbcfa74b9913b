package topic

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// seekGrace is how long a reader's cursor waits for it to come back after a seek.
const seekGrace = time.Minute

// Start is a place to read from. The zero value is the end of what is visible.
type Start struct {
	// ID, if set, is the first entry wanted. One outside the log is clamped to it.
	ID *entry.ID
	// After starts just past ID.
	After bool
	// Time, if set, takes precedence.
	Time time.Time
	// compacted lets it be before the log's start. The view must be open.
	compacted bool
}

func (s Start) isEarliest() bool { return s.Time.IsZero() && s.ID != nil && s.ID.Ledger <= 0 }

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

// subscription exists only while it is in use. A durable one at rest is just its cursor.
type subscription struct {
	topic          *Topic
	name           string
	durable        bool
	cursor         *cursor.Cursor
	dispatch       *dispatch.Subscription
	consumers      []*Consumer
	expiry         loop.Timer // Set while a reader is away after a seek.
	since, lastAck time.Time
	out            meter
	waking, listed bool
}

// Subscribe attaches a consumer. A new durable subscription is stored before it returns.
// It fails with a BusyError if others have the subscription in a way that excludes this one.
func (t *Topic) Subscribe(request Subscribe) (*Consumer, error) {
	return await(t, func(done func(*Consumer, error)) {
		if isNew := t.cursors.Get(request.Subscription) == nil; isNew && request.MustExist && request.Durable && !t.name.Volatile {
			done(nil, refusal.New(refusal.NoSubscription, "%v has no subscription %q", t.name, request.Subscription))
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

func (t *Topic) locate(start Start, done func(entry.Number, error)) {
	switch {
	case !start.Time.IsZero():
		found := func(n entry.Number, err error) {
			if t.closing {
				err = ErrClosed
			}
			done(n, err)
		}
		t.log.FindTime(0, start.Time.UnixMilli(), func(n entry.Number, err error) {
			if err == nil && start.compacted && n <= t.log.Start() {
				t.findCompactedTime(start.Time.UnixMilli(), found)
			} else {
				found(n, err)
			}
		})
	case start.ID != nil:
		id, member, _ := start.ID.Stored()
		n, exact := t.find(id, start.compacted)
		if exact && start.After && member == entry.Whole {
			n++
		}
		if !start.compacted {
			n = max(n, t.log.Start())
		}
		if start.ID.Ledger == math.MaxInt64 {
			n = t.visibleEnd()
		}
		done(n, nil)
	default:
		done(t.visibleEnd(), nil)
	}
}

func (t *Topic) durableCursor(name string, start entry.Number, given Declaration) (*cursor.Cursor, error) {
	c := t.cursors.Get(name)
	isNew := c == nil
	if c == nil && t.subscriptions.named(name) != nil {
		return nil, refusal.New(refusal.Invalid, "subscription %q is in use by a reader, which is not durable", name)
	}
	if c == nil {
		if err := t.checkSubscriptionCount(); err != nil {
			return nil, err
		}
		c = t.cursors.Create(name, start)
		t.hideAborted(c)
		t.noteUnused(c)
		t.unsavedCursors++
		defer t.state.Sync(func(error) { t.unsavedCursors-- })
	}
	if isNew {
		t.declare(name, c, given, true)
	}
	return c, nil
}

func (t *Topic) noteUnused(c *cursor.Cursor) {
	c.Edit(func(d *cursor.Details) { d.UnusedSinceMillis = t.loop.Now().UnixMilli() })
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
	if s.stopExpiry(); s.cursor.Details().Compacted != request.Compacted && (len(s.consumers) == 0 || !request.Compacted) {
		s.cursor.Edit(func(d *cursor.Details) {
			// One that reads the log may see any value, so a later one that reads the view needs every tombstone.
			if d.Compacted = request.Compacted; !d.Compacted {
				d.TombstonesFrom = 0
			}
		})
	}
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

func (s *subscription) detach(c *Consumer) {
	c.endRests()
	s.dispatch.Detach(c.attachment)
	c.attachment = nil
	s.consumers = slices.DeleteFunc(s.consumers, func(other *Consumer) bool { return other == c })
	s.topic.config.Metrics.consumers.Dec()
}

// leave is detach, with what follows for the others.
func (s *subscription) leave(c *Consumer) {
	if s.detach(c); len(s.consumers) == 0 {
		s.release()
	} else {
		s.wake()
	}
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
	t.subscriptions.remove(s.name)
	if t.forgetSoon(); !s.durable {
		t.dropQueue(s.name)
	}
	t.tendSoon()
	if t.noteUse(); s.durable && !t.closing {
		t.noteUnused(s.cursor)
	}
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
	s.noteProgress()
	if t := s.topic; !t.forgetting && t.log.CachesBefore(s.dispatch.Wanted()) {
		t.forgetSoon()
	}
}

// reconcile follows a change to the cursor that no consumer made.
func (s *subscription) reconcile() {
	s.dispatch.Reconcile()
	s.wake()
	s.tellIfEnded()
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

// moveTo evicts the consumers first, so that none reads from the old place afterwards.
func (s *subscription) moveTo(n entry.Number, unacked []uint64) {
	s.evictConsumers()
	s.topic.resetCursor(s.name, s.cursor, n)
	if len(unacked) > 0 {
		s.cursor.AckMembers(n, unacked)
	}
	if s.durable {
		s.release()
	} else {
		s.stopExpiry()
		s.expiry = s.topic.loop.After(seekGrace, s.release)
	}
}
