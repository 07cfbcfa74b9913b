package topic

import (
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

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
