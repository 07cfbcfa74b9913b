package topic

import (
	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

// Subscriptions lists the durable ones, and whether each is replicated.
func (t *Topic) Subscriptions() (replicated map[string]bool, err error) {
	return await(t, func(done func(map[string]bool, error)) {
		listed := map[string]bool{}
		for name, c := range t.cursors.All() {
			listed[name] = c.Details().Replicated
		}
		done(listed, nil)
	})
}

// CreateSubscription makes a durable one with no consumer. It fails if there is one already.
func (t *Topic) CreateSubscription(name string, start Start, given Declaration, replicated bool) error {
	return t.do(func(done func(error)) {
		if _, err := t.checkSettings(given.Properties, true, given.Role); err != nil {
			done(err)
			return
		}
		t.locate(start, func(n entry.Number, err error) {
			if err == nil && t.cursors.Get(name) != nil {
				err = refusal.New(refusal.Exists, "%v already has subscription %q", t.name, name)
			}
			var c *cursor.Cursor
			if err == nil {
				c, err = t.durableCursor(name, n, given)
			}
			if err != nil {
				done(err)
				return
			}
			noteEarliest(c, start, n)
			t.setReplicated(name, c, replicated)
			t.state.Sync(done)
		})
	})
}

// EnsureSubscription creates a durable subscription that a client names at the topic's start, if there is none and the topic's policy allows.
func (t *Topic) EnsureSubscription(name string) error {
	return t.do(func(done func(error)) {
		if !t.policies.AutoSubscriptions && t.cursors.Get(name) == nil {
			done(t.errNoAutoSubscription(name))
			return
		}
		if _, err := t.durableCursor(name, t.log.Start(), Declaration{}); err != nil {
			done(err)
			return
		}
		t.state.Sync(done)
	})
}

// change finds a place in the log, changes a subscription, and waits until that is stored.
func (t *Topic) change(name string, at Start, change func(c *cursor.Cursor, n entry.Number) error) error {
	return t.do(func(done func(error)) {
		if at.ID != nil && t.isForeign(*at.ID) {
			done(refusal.New(refusal.NotFound, "%v has no ledger %d", t.name, at.ID.Ledger))
			return
		}
		t.locate(at, func(n entry.Number, err error) {
			var c *cursor.Cursor
			if err == nil {
				c, err = t.cursorOf(name)
			}
			if err == nil {
				err = change(c, n)
			}
			if err != nil {
				done(err)
				return
			}
			if s := t.subscriptions.named(name); s != nil {
				s.reconcile()
			}
			t.tendSoon()
			t.state.Sync(done)
		})
	})
}

// DeleteSubscription fails while it has consumers, unless force evicts them.
func (t *Topic) DeleteSubscription(name string, force bool) error {
	return t.change(name, Start{}, func(*cursor.Cursor, entry.Number) error {
		if s := t.subscriptions.named(name); s != nil {
			if len(s.consumers) > 0 && !force {
				return refusal.New(refusal.InUse, "subscription %q has %d consumers attached", name, len(s.consumers))
			}
			s.evictConsumers()
			s.release()
		}
		t.deleteCursor(name)
		return nil
	})
}

// Skip acknowledges a subscription's next unacknowledged entries, or with a negative count all of them.
func (t *Topic) Skip(name string, entries int64) error {
	skipped := false
	err := t.change(name, Start{}, func(c *cursor.Cursor, end entry.Number) error {
		if skipped = true; entries >= 0 {
			end = c.AfterUnacked(entries, end)
		}
		c.AckBefore(end)
		return nil
	})
	if err != nil && skipped {
		return refusal.New(refusal.Unsure, "the entries may or may not have been skipped: %v", err)
	}
	return err
}

// Expire acknowledges a subscription's entries before a place. Before a time, it spares
// those that are not yet due.
func (t *Topic) Expire(name string, before Start) error {
	return t.change(name, before, func(c *cursor.Cursor, n entry.Number) error {
		if before.Time.IsZero() {
			c.DropBefore(n, nil)
		} else {
			c.DropBefore(n, &t.delays.Pending)
		}
		return nil
	})
}

// Reset makes a place a subscription's next entry, and evicts its consumers.
func (t *Topic) Reset(name string, to Start) error {
	return t.change(name, to, func(c *cursor.Cursor, n entry.Number) error {
		if s := t.subscriptions.named(name); s != nil {
			s.moveTo(n, nil)
		} else {
			t.resetCursor(name, c, n)
		}
		noteEarliest(c, to, n)
		return nil
	})
}

// SetProperties replaces a subscription's.
func (t *Topic) SetProperties(name string, given Declaration) error {
	return t.change(name, Start{}, func(c *cursor.Cursor, _ entry.Number) error { return t.setProperties(name, c, given) })
}

// Properties returns a subscription's. The caller must not change them.
func (t *Topic) Properties(name string) (map[string]string, error) {
	return await(t, func(done func(map[string]string, error)) {
		if c, err := t.cursorOf(name); err != nil {
			done(nil, err)
		} else {
			done(c.Details().Properties, nil)
		}
	})
}
