package topic

import (
	"context"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// compacted implements dispatch.Compacted. The view is open before any consumer that reads it attaches.
type compacted struct{ topic *Topic }

func (c compacted) InUse() bool { return c.topic.isCompacted() }

func (c compacted) Horizon() entry.Number { return c.topic.compaction.view.Horizon() }

func (c compacted) Read(from, tombstonesFrom entry.Number, done func(entry.Sparse, error)) {
	t := c.topic
	v := t.compaction.view
	loop.Call(t.loop, func(ctx context.Context) (entry.Sparse, error) { return v.Read(ctx, from, tombstonesFrom) }, func(read entry.Sparse, err error) {
		// Its ledgers may have gone with it. Given nothing, the subscription asks again.
		if t.compaction.view != v {
			read, err = entry.Sparse{}, nil
		}
		done(read, err)
	})
}

func (c compacted) Save(subscription string, done func(error)) {
	if c.topic.cursors.Get(subscription) == nil {
		done(nil)
		return
	}
	c.topic.saveCursors(done)
}

// readThinned gives one entry of the view, or none. It acknowledges whatever of it compaction has removed.
func (t *Topic) readThinned(n, tombstonesFrom entry.Number, c *cursor.Cursor, done func([]entry.Entry, error)) {
	compacted{t}.Read(n, tombstonesFrom, func(read entry.Sparse, err error) {
		switch {
		case err != nil || n >= t.compaction.view.Horizon():
			done(nil, err)
		case read.End <= n:
			t.readThinned(n, tombstonesFrom, c, done)
		case len(read.Entries) == 0 || read.Entries[0].Number != n:
			c.Drop(n)
			done(nil, nil)
		default:
			if left := read.Entries[0].Left; left != nil {
				c.AckMembers(n, left)
			}
			done([]entry.Entry{read.Entries[0].Entry}, nil)
		}
	})
}

func (t *Topic) lastCompacted(c dispatch.Attach) Position {
	kept, found := t.compaction.view.Last(c.TombstonesFrom)
	if !found {
		return Position{Last: entry.Earliest}
	} else if kept.Left != nil {
		kept.Messages = uint32(kept.Left.End())
	}
	return Position{Last: kept.ID, LastEnvelope: kept.Envelope}
}

// followsView reports whether a subscription needs nothing of the log that has been compacted. Neither
// the time to live nor a quota moves it then, since one that missed a key's last value would keep an earlier one.
func (t *Topic) followsView(c *cursor.Cursor) bool { return c.Details().Compacted && t.isCompacted() }

// isUntouched reports whether a cursor has acknowledged nothing from an entry on.
func (t *Topic) isUntouched(c *cursor.Cursor, from entry.Number) bool {
	untouched := cursor.New(from)
	untouched.AckAll(&t.uncommitted.Aborted)
	return c.Mark() == untouched.Mark() && c.Backlog(t.log.End()) == untouched.Backlog(t.log.End())
}

// noteEarliest follows a cursor's being put at a place. Nobody knows yet whether that is to be the log's start, or the view's.
func noteEarliest(c *cursor.Cursor, at Start, n entry.Number) {
	if at.isEarliest() && n > 0 {
		c.Edit(func(d *cursor.Details) { d.EarliestAt = n })
	}
}

// prepareToRead comes before a consumer that reads compacted attaches, and returns its TombstonesFrom. It is spared the
// view's tombstones only if its subscription has seen nothing. Any other may have seen a value that one removes, and would keep it for ever.
func (t *Topic) prepareToRead(s *subscription, request Subscribe) entry.Number {
	c := s.cursor
	if at := c.Details().EarliestAt; at > 0 && len(s.consumers) == 0 && t.isUntouched(c, at) {
		t.resetCursor(s.name, c, 0)
	}
	switch d := c.Details(); {
	case d.Seen:
		return d.TombstonesFrom
	case t.isUntouched(c, d.Start) && (s.durable || request.Start.isEarliest()):
		return t.compaction.view.Horizon()
	}
	return 0
}

// noteHowItReads follows a consumer's attaching. One that reads the log may see any value, so a later one that reads the view needs every tombstone.
func (s *subscription) noteHowItReads(compacted bool) {
	was := s.cursor.Details()
	if was.Compacted == compacted || compacted && len(s.consumers) > 0 {
		return
	}
	s.cursor.Edit(func(d *cursor.Details) {
		if d.Compacted = compacted; !compacted {
			d.TombstonesFrom = 0
		}
	})
	if s.durable && !compacted && was.TombstonesFrom > 0 {
		s.topic.saveCursors(func(error) {})
	}
}
