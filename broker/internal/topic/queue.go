package topic

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/queuerule"
)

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
		qs.inOrder = inOrder(qs.byName)
	}
	return qs.inOrder
}

func (q *activeQueue) isStored() bool { return q.topic.isStored(q.name, q.cursor) }

func (t *Topic) isStored(name string, c *cursor.Cursor) bool {
	return t.cursors.Get(name) == c && !t.name.Volatile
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
	for _, q := range qs.all() {
		q.stopGathering(ErrClosed)
	}
	for _, m := range qs.movers {
		m.retry.stop()
		m.answer(ErrClosed)
	}
}
