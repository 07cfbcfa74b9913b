package topic

import (
	"cmp"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/access"
	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/queuerule"
)

// MaxPropertyBytes bounds a subscription's properties, with 8 more for each.
const MaxPropertyBytes = 64 << 10

// queues is what a topic has for its subscriptions' settings, and for its messages' own times to live. Most topics have none.
type queues struct {
	byName map[string]*activeQueue
	// inOrder and sieve are worked out again after a change.
	inOrder []*activeQueue
	sieve   *sieve
	// unsaved counts changes that decide what shape messages are sent in. None is sent until they are stored, or an
	// acknowledgement that came after a crash could be taken for another message's.
	unsaved int

	shelf   shelf
	tending tending
	movers  map[outbox.Key]*mover
	// full is why a length limit refuses publishers.
	full error
}

// activeQueue is a subscription that has settings, whether or not it has consumers.
type activeQueue struct {
	topic    *Topic
	name     string
	cursor   *cursor.Cursor
	settings *queue.Settings

	// exhausted is the entries of which a member may have had its last delivery.
	exhausted roaring64.Bitmap
	gathering []*gathering
	oldest    oldestWaiting
	tally     *tally // Nil without a length limit.
	sieving   sieving
}

func (t *Topic) ensureQueues() *queues {
	if t.queues == nil {
		t.queues = &queues{byName: map[string]*activeQueue{}, movers: map[outbox.Key]*mover{}}
	}
	return t.queues
}

// queueOf is nil for a subscription with no settings.
func (t *Topic) queueOf(name string) *activeQueue {
	if t.queues == nil {
		return nil
	}
	return t.queues.byName[name]
}

func (t *Topic) settingsOf(name string) *queue.Settings {
	if q := t.queueOf(name); q != nil {
		return q.settings
	}
	return nil
}

// asQueue treats any subscription as one.
func (t *Topic) asQueue(name string, c *cursor.Cursor) *activeQueue {
	if q := t.queueOf(name); q != nil {
		return q
	}
	t.ensureQueues()
	return &activeQueue{topic: t, name: name, cursor: c, settings: &queue.Settings{}}
}

func (qs *queues) all() []*activeQueue {
	if qs.inOrder == nil {
		qs.inOrder = slices.SortedFunc(maps.Values(qs.byName), func(a, b *activeQueue) int { return cmp.Compare(a.name, b.name) })
	}
	return qs.inOrder
}

func (q *activeQueue) isStored() bool { return q.topic.isStored(q.name, q.cursor) }

func (t *Topic) isStored(name string, c *cursor.Cursor) bool {
	return t.cursors.Get(name) == c && !t.name.Volatile
}

// checkSettings gives nil for properties that have none.
func (t *Topic) checkSettings(properties map[string]string, durable bool, role string) (*queue.Settings, error) {
	settings, err := queue.Parse(properties)
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "%v", err)
	} else if settings == nil {
		return nil, nil
	}
	if (!durable || t.name.Volatile) && !maps.Equal(bindingsOf(settings), settings.Properties()) {
		return nil, refusal.New(refusal.Invalid, "a subscription that is not stored can have bindings, but no other settings")
	}
	parent, _, _ := t.name.Partition()
	for _, text := range queuerule.Targets(settings) {
		switch target, _ := names.ParseTopic(text); { // It has been checked.
		case target == t.name || target == parent:
			return nil, refusal.New(refusal.Invalid, "a subscription of %v cannot move messages to the same topic", target)
		case !t.config.Allows(role, access.Request{Action: access.Produce, Target: policy.Target(target)}):
			return nil, refusal.New(refusal.Forbidden, "role %s may not produce to %v, so it cannot change a subscription that does", names.Quote(role), target)
		}
	}
	return settings, nil
}

var errCompactedQueue = refusal.New(refusal.Invalid, "a subscription cannot both read compacted and have the settings of a queue")

// Declaration is a subscription's properties, and who gives them.
type Declaration struct {
	Properties map[string]string
	Role       string
}

// declare takes a consumer's properties, which have been checked, if the subscription has none, and its settings if that has never had any.
// A client repeats them whenever it reconnects, which must not undo a change.
func (t *Topic) declare(name string, c *cursor.Cursor, given Declaration, isNew bool) {
	had := c.Details()
	properties := maps.Clone(had.Properties)
	for key, value := range given.Properties {
		if isSetting := queue.IsSetting(key); isSetting && !had.Declared || !isSetting && len(had.Properties) == 0 {
			if properties == nil {
				properties = map[string]string{}
			}
			properties[key] = value
		}
	}
	if maps.Equal(properties, had.Properties) {
		return
	}
	c.Edit(func(d *cursor.Details) { d.Properties = properties })
	if settings, _ := queue.Parse(properties); settings != nil && !had.Declared {
		t.configure(name, c, settings, given.Role, isNew)
	}
}

// setProperties replaces them all.
func (t *Topic) setProperties(name string, c *cursor.Cursor, given Declaration) error {
	settings, err := t.checkSettings(given.Properties, t.cursors.Get(name) != nil, given.Role)
	if err != nil {
		return err
	} else if settings != nil && c.Details().Compacted {
		return errCompactedQueue
	}
	if c.Edit(func(d *cursor.Details) { d.Properties = given.Properties }); settings != nil || t.queueOf(name) != nil {
		t.configure(name, c, settings, given.Role, false)
	}
	return nil
}

// configure takes nil for none. Bindings apply to all that a new subscription starts with, and leave another's backlog as it is.
func (t *Topic) configure(name string, c *cursor.Cursor, settings *queue.Settings, role string, isNew bool) {
	parts := settings != nil && settings.MaxDeliveries > 0 && (t.queueOf(name) == nil || t.queueOf(name).settings.MaxDeliveries == 0)
	c.Edit(func(d *cursor.Details) { d.Declared, d.Role, d.Apart = true, role, d.Apart || parts })
	if !isNew {
		t.keepFormerBindings(name, c, settings)
	}
	switch {
	case bindingsOf(settings) == nil:
		endSieveIfDone(c)
	case isNew:
		c.SieveFrom(c.Mark())
	case c.Sieved() == cursor.NoSieve:
		c.SieveFrom(t.log.End())
	}
	passedOver := t.queueOf(name) != nil && len(t.queueOf(name).gathering) > 0
	t.dropQueue(name)
	if t.activate(name, c, settings); t.isStored(name, c) {
		t.holdUntilSaved()
		t.aimLanes(name, settings, role)
	}
	// What a consumer holds as one batch could otherwise fail as one.
	if s := t.subscriptions.named(name); s != nil {
		for _, consumer := range s.consumers {
			if passedOver || parts && !consumer.attachment.NamesMembers {
				s.Evict(consumer.attachment)
			}
		}
	}
}

// onlyFormer stands in for the settings of a subscription that has none, while the bindings that it had still apply to something.
var onlyFormer = &queue.Settings{}

// actsOnDeliveries takes nil too.
func (q *activeQueue) actsOnDeliveries() bool {
	return q != nil && (q.settings != onlyFormer || q.cursor.Sieved() != cursor.NoSieve)
}

func (t *Topic) activate(name string, c *cursor.Cursor, settings *queue.Settings) {
	if settings == nil && (len(c.Details().Former) > 0 || c.Sieved() != cursor.NoSieve) {
		settings = onlyFormer
	}
	if settings != nil {
		qs, q := t.ensureQueues(), &activeQueue{topic: t, name: name, cursor: c, settings: settings}
		qs.byName[name], qs.inOrder, qs.sieve = q, nil, nil
		q.startOver()
	}
	if s := t.subscriptions.named(name); s != nil {
		s.dispatch.Configure(s, settings)
	}
}

// startOver forgets what it has worked out from its cursor.
func (q *activeQueue) startOver() {
	q.stopGathering(nil)
	q.topic.queues.sieve = nil
	q.oldest, q.tally, q.cursor.OnAck = oldestWaiting{n: -1}, nil, nil
	if q.exhausted.Clear(); q.settings.MaxDeliveries > 0 {
		q.exhausted.Or(q.cursor.Failing(uint32(q.settings.MaxDeliveries)))
	}
	if queuerule.IsLimited(q.settings) {
		q.tally = &tally{cursor: q.cursor}
		q.cursor.OnAck = q.tally.reweigh
	}
	q.topic.tendSoon()
}

func (t *Topic) dropQueue(name string) {
	if q := t.queueOf(name); q != nil {
		q.stopGathering(errDetached)
		q.cursor.OnAck, t.queues.inOrder, t.queues.sieve = nil, nil, nil
		delete(t.queues.byName, name)
		t.tendSoon()
	}
}

func (t *Topic) holdUntilSaved() {
	qs := t.ensureQueues()
	qs.unsaved++
	// Whoever calls this has more of the same change to make.
	t.loop.Post(func() {
		t.state.Sync(func(err error) {
			if qs.unsaved--; err == nil && qs.unsaved == 0 {
				t.wakeAll()
				t.tendSoon()
			}
		})
	})
}

func (t *Topic) wakeAll() {
	for s := range t.subscriptions.all {
		s.wake()
		s.tellIfEnded()
	}
}

// loadQueues fails on settings that it cannot read, since to ignore them would deliver or drop the wrong messages.
func (t *Topic) loadQueues(next func(error)) {
	for name, c := range t.cursors.All() {
		if !c.Details().Declared || t.queueOf(name) != nil {
			continue
		}
		settings, err := queue.Parse(c.Details().Properties)
		if err != nil {
			next(refusal.New(refusal.Unsupported, "subscription %q has settings that this binary cannot apply: %v", name, err))
			return
		}
		t.activate(name, c, settings)
	}
	if !t.outbox.IsEmpty() {
		t.ensureQueues()
	}
	next(nil)
}

func (t *Topic) stopQueues() {
	qs := t.queues
	if qs == nil {
		return
	}
	qs.tending.alarm.stop()
	qs.tending.answerCounted()
	t.forgetOpened(cursor.NoSieve)
	for _, q := range qs.byName {
		q.stopGathering(ErrClosed)
	}
	for _, m := range qs.movers {
		m.retry.stop()
		m.answer(ErrClosed)
	}
}

// Settings gives nil for a subscription that has none. The caller must not change them.
func (t *Topic) Settings(name string) (*queue.Settings, error) {
	return await(t, func(done func(*queue.Settings, error)) {
		if _, err := t.cursorOf(name); err != nil || t.settingsOf(name) == onlyFormer {
			done(nil, err)
		} else {
			done(t.settingsOf(name), nil)
		}
	})
}

// EditSettings gives change a copy of a subscription's settings, and stores what that returns, which is nil for none.
func (t *Topic) EditSettings(name, role string, change func(queue.Settings) *queue.Settings) error {
	return t.change(name, Start{}, func(c *cursor.Cursor, _ entry.Number) error {
		properties := map[string]string{}
		if settings := change(*t.asQueue(name, c).settings); settings != nil {
			if err := settings.Check(); err != nil {
				return refusal.New(refusal.Invalid, "%v", err)
			}
			properties = settings.Properties()
		}
		bytes := 0
		for key, value := range c.Details().Properties {
			if !queue.IsSetting(key) {
				properties[key] = value
			}
		}
		for key, value := range properties {
			bytes += len(key) + len(value) + 8
		}
		if bytes > MaxPropertyBytes {
			return refusal.New(refusal.Invalid, "the subscription's properties would have %d bytes; the limit is %d", bytes, MaxPropertyBytes)
		}
		return t.setProperties(name, c, Declaration{properties, role})
	})
}

// Queues gives the durable subscriptions that have settings, for a new partition to start with.
func (t *Topic) Queues() (map[string]Declaration, error) {
	return await(t, func(done func(map[string]Declaration, error)) {
		all := map[string]Declaration{}
		for name, c := range t.cursors.All() {
			if q := t.queueOf(name); q != nil && q.settings != onlyFormer {
				all[name] = Declaration{q.settings.Properties(), c.Details().Role}
			}
		}
		done(all, nil)
	})
}
