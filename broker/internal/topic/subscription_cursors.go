package topic

import (
	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

// cursorOf finds a reader's too.
func (t *Topic) cursorOf(name string) (*cursor.Cursor, error) {
	if s := t.subscriptions.named(name); s != nil {
		return s.cursor, nil
	}
	if c := t.cursors.Get(name); c != nil {
		return c, nil
	}
	return nil, t.errNoSubscription(name)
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
		defer t.saveCursors(func(error) {})
	}
	if isNew {
		t.declare(name, c, given, true)
	}
	return c, nil
}

// saveCursors starts a save, which a durable consumer that attaches meanwhile waits for.
func (t *Topic) saveCursors(done func(error)) {
	t.unsavedCursors++
	t.state.Sync(func(err error) {
		t.unsavedCursors--
		done(err)
	})
}

func (t *Topic) noteUnused(c *cursor.Cursor) {
	c.Edit(func(d *cursor.Details) { d.UnusedSinceMillis = t.loop.Now().UnixMilli() })
}

// resetCursor sees to it that what is acknowledged again is told again.
func (t *Topic) resetCursor(name string, c *cursor.Cursor, n entry.Number) {
	c.Reset(n)
	if t.hideAborted(c); t.queueOf(name) != nil {
		t.queueOf(name).startOver()
	}
	for cluster := range t.links {
		// A new cursor, so that a telling that is under way does not move it.
		if told := t.progress.Get(toldName(cluster, name)); told != nil && t.replicated[name] == c {
			t.progress.Delete(toldName(cluster, name))
			again := t.progress.Create(toldName(cluster, name), max(min(n, told.Mark()), t.origins.Base()))
			again.Edit(func(d *cursor.Details) { d.Replicated = told.Details().Replicated })
		}
	}
}

func (t *Topic) deleteCursor(name string) {
	if t.queueOf(name) != nil && !t.name.Volatile {
		t.holdUntilSaved() // Others may take what it did.
	}
	t.dropQueue(name)
	t.cursors.Delete(name)
	t.origins.Unsubscribe(name)
	t.uncommitted.Unsubscribe(name)
	t.stopReplicating(name)
}

// eachCursor changes the cursors behind their consumers' backs.
func (t *Topic) eachCursor(readersToo bool, change func(*cursor.Cursor)) {
	for _, c := range t.cursors.All() {
		change(c)
	}
	for s := range t.subscriptions.all {
		if !s.durable && readersToo {
			change(s.cursor)
		}
		s.reconcile()
	}
}

// floor is the first entry that any subscription or reader has not acknowledged, and needs of the log.
func (t *Topic) floor() entry.Number {
	floor := t.cursors.SlowestMark(t.log.End(), t.isCompacted())
	for s := range t.subscriptions.all {
		if !t.followsView(s.cursor) {
			floor = min(floor, s.cursor.Mark())
		}
	}
	return floor
}

func (t *Topic) errNoSubscription(name string) error {
	return refusal.New(refusal.NoSubscription, "%v has no subscription %q", t.name, name)
}
