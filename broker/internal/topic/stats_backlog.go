package topic

import (
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
)

// Backlog is what a subscription has not acknowledged.
type Backlog struct{ Entries, Messages int64 }

// BacklogOf counts as Stats does, for one subscription.
func (t *Topic) BacklogOf(name string) (Backlog, error) {
	return await(t, func(done func(Backlog, error)) {
		c, err := t.cursorOf(name)
		if err != nil {
			done(Backlog{}, err)
			return
		}
		backlog := Backlog{Entries: c.Backlog(t.log.End())}
		t.countBacklog(c, func(messages int64) { backlog.Messages = messages })(func(err error) { done(backlog, err) })
	})
}

// BytesFrom estimates the size of the entries from a place on.
func (t *Topic) BytesFrom(from Start) (int64, error) {
	return await(t, func(done func(int64, error)) {
		t.locate(from, func(n entry.Number, err error) { done(t.log.BytesFrom(n), err) })
	})
}

// countBacklog is a step that counts the messages which a cursor has not acknowledged now.
func (t *Topic) countBacklog(c *cursor.Cursor, counted func(int64)) step {
	return t.countUnacked(c, t.log.End(), nil, counted)
}

// countUnacked is the same for those before an entry that are not spared, which may be nil. It counts the batches
// that the cursor has a part of, and the others from the message index at the ends of each run.
func (t *Topic) countUnacked(c *cursor.Cursor, end entry.Number, spared *roaring64.Bitmap, counted func(int64)) step {
	mark := c.Mark()
	whole, parts := c.Unsettled(end)
	if spared != nil {
		whole.AndNot(spared)
	}
	var spans []cursor.Span
	share := 1.0
	for span := range cursor.Spans(whole) {
		if spans = append(spans, span); len(spans) > 2*maxHoles {
			spans, share = []cursor.Span{{Start: mark, End: end}}, float64(whole.GetCardinality())/float64(end-mark)
			break
		}
	}
	var (
		total int64
		steps []step
	)
	add := func(sign int64, before entry.Number) {
		steps = append(steps, func(next func(error)) {
			t.log.MessagesBefore(before, func(messages int64, err error) {
				total += sign * messages
				next(err)
			})
		})
	}
	for _, span := range spans {
		add(1, span.End)
		add(-1, span.Start)
	}
	return func(next func(error)) {
		inTurn(steps, func(err error) {
			counted(parts + int64(float64(total)*share+0.5))
			next(err)
		})
	}
}

// ageOf waits for no object, and understates the age of an entry that only one holds.
func (t *Topic) ageOf(n entry.Number, since func(*entry.Envelope) int64, found func(time.Duration)) step {
	return func(next func(error)) {
		done := func(e entry.Envelope, err error) {
			if err == nil {
				found(max(t.loop.Now().Sub(time.UnixMilli(since(&e))), 0))
			}
			next(nil)
		}
		switch {
		case n < t.log.Start() || n >= t.log.End():
			next(nil)
		case n < t.log.BookiesStart():
			done(*t.estimateOf(n), nil)
		default:
			t.log.Envelope(n, done)
		}
	}
}
