package topic

import (
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/log"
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

// cursorOf finds a reader's too.
func (t *Topic) cursorOf(name string) (*cursor.Cursor, error) {
	if s := t.subscriptions.named(name); s != nil {
		return s.cursor, nil
	}
	if c := t.cursors.Get(name); c != nil {
		return c, nil
	}
	return nil, refusal.New(refusal.NoSubscription, "%v has no subscription %q", t.name, name)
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

// isForeign spots an id of another topic or partition, by which a backlog would be dropped.
func (t *Topic) isForeign(id entry.ID) bool {
	id, _, _ = id.Stored()
	if n, exact := t.log.Find(id); exact || n <= t.log.Start() || id.Ledger == math.MaxInt64 {
		return false
	}
	return !slices.ContainsFunc(slices.Collect(t.log.Segments), func(s log.Segment) bool { return s.Ledger == id.Ledger })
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

// Peek returns a subscription's nth unacknowledged entry, counted from 1. For one that does not
// exist it counts from the topic's start, where Pulsar would create it.
func (t *Topic) Peek(name string, nth int64) (entry.Entry, error) {
	return await(t, func(done func(entry.Entry, error)) {
		c, err := t.cursorOf(name)
		if err != nil {
			c = cursor.New(t.log.Start())
			t.hideAborted(c)
		}
		if c.Mark() < t.log.Start() {
			done(entry.Entry{}, refusal.New(refusal.Unsupported, "subscription %q is in the compacted view, which `varve consume --compacted` reads", name))
			return
		}
		if backlog := c.Backlog(t.log.End()); nth < 1 || nth > backlog {
			done(entry.Entry{}, refusal.New(refusal.NotFound, "subscription %q has %d entries in its backlog, so there is no number %d", name, backlog, nth))
			return
		}
		t.readOne(c.AfterUnacked(nth, t.log.End())-1, done)
	})
}

// Examine returns the nth entry that a reader would get, counted from 1 at either end.
func (t *Topic) Examine(nth int64, fromEnd bool) (entry.Entry, error) {
	return await(t, func(done func(entry.Entry, error)) {
		c, end := cursor.New(t.log.Start()), t.visibleEnd()
		t.hideAborted(c)
		count := int64(c.UnackedBefore(end).GetCardinality())
		if nth < 1 || nth > count {
			done(entry.Entry{}, refusal.New(refusal.NotFound, "%v has %d entries, so there is no number %d", t.name, count, nth))
			return
		} else if fromEnd {
			nth = count - nth + 1
		}
		t.readOne(c.AfterUnacked(nth, end)-1, done)
	})
}

// Get returns an entry by its id.
func (t *Topic) Get(id entry.ID) (entry.Entry, error) {
	return await(t, func(done func(entry.Entry, error)) {
		id, _, _ := id.Stored()
		if n, exact := t.log.Find(id); exact && n >= t.log.Start() {
			t.readOne(n, done)
		} else {
			done(entry.Entry{}, refusal.New(refusal.NotFound, "%v has no entry %v", t.name, id))
		}
	})
}

func (t *Topic) readOne(n entry.Number, done func(entry.Entry, error)) {
	if n >= t.visibleEnd() {
		done(entry.Entry{}, refusal.New(refusal.NotFound, "entry %v of %v waits for transaction %v, which is open", t.log.IDOf(n), t.name, t.uncommitted.Oldest()))
		return
	} else if t.uncommitted.Aborted.Contains(uint64(n)) {
		done(entry.Entry{}, refusal.New(refusal.NotFound, "entry %v of %v is of a transaction that was aborted", t.log.IDOf(n), t.name))
		return
	}
	t.log.Scan(n, n, func(entries []entry.Entry, err error) {
		if err != nil {
			done(entry.Entry{}, err)
			return
		}
		if entries[0].Lost {
			done(entry.Entry{}, refusal.New(refusal.NotFound, "entry %v of %v is lost", entries[0].ID, t.name))
			return
		}
		done(entries[0], nil)
	})
}

// FindTime returns the id of the first entry stored at or after a time. If there is none, it is one past the last.
func (t *Topic) FindTime(at time.Time) (entry.ID, error) {
	return await(t, func(done func(entry.ID, error)) {
		t.locate(Start{Time: at}, func(n entry.Number, err error) { done(t.idOrNext(n), err) })
	})
}

// idOrNext also takes the log's end.
func (t *Topic) idOrNext(n entry.Number) entry.ID {
	if n < t.log.End() {
		return t.log.IDOf(n)
	}
	last := t.log.IDOf(n - 1)
	return entry.ID{Ledger: last.Ledger, Entry: last.Entry + 1}
}

// Last describes the last entry that can be delivered. In a topic with none, its id is entry.Earliest.
func (t *Topic) Last() (Position, error) {
	return await(t, func(done func(Position, error)) {
		t.whenCurrent(func() {
			t.lastVisible(func(last entry.Entry, err error) {
				done(Position{Last: last.ID, LastEnvelope: last.Envelope, Terminated: t.terminated}, err)
			})
		})
	})
}
