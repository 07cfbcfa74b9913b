package topic

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/internal/entry"
)

// visibleEnd is the first entry of any open transaction, or else the log's end. Nothing reads past it.
func (t *Topic) visibleEnd() entry.Number {
	return max(t.uncommitted.VisibleEnd(t.log.End()), t.log.Start())
}

// visibleLog is the log as subscriptions and links see it.
type visibleLog struct {
	*log.Log
	topic *Topic
}

func (v visibleLog) End() entry.Number { return v.topic.visibleEnd() }

func isNeverDelivered(e *entry.Entry, aborted *roaring64.Bitmap) bool {
	return e.Lost || e.Aborted || e.Txn != 0 && aborted.Contains(uint64(e.Number))
}

// lastVisible describes the last entry that can be delivered to any subscription, without its payload. If there is none, its id is entry.Earliest.
func (t *Topic) lastVisible(done func(entry.Entry, error)) {
	if id, envelope := t.log.Last(); !envelope.Tracked && envelope.For == 0 {
		n, _ := t.log.Find(id)
		done(entry.Entry{ID: id, Number: n, Envelope: envelope}, nil)
		return
	}
	t.lastVisibleBefore(t.visibleEnd(), done)
}

func (t *Topic) lastVisibleBefore(end entry.Number, done func(entry.Entry, error)) {
	n := cursor.LastAbsent(&t.uncommitted.Aborted, end-1)
	if n < t.log.Start() {
		done(entry.Entry{ID: entry.Earliest}, nil)
		return
	}
	e := entry.Entry{ID: t.log.IDOf(n), Number: n}
	found := func(envelope entry.Envelope, err error) {
		switch e.Envelope = envelope; {
		case err == nil && e.Lost:
			t.lastVisibleBefore(n-entry.Number(e.Sequence), done)
		case err == nil && e.For != 0:
			t.lastVisibleBefore(n-entry.Number(e.Follows), done)
		case n < t.log.Start():
			t.lastVisible(done)
		default:
			done(e, err)
		}
	}
	if id, envelope := t.log.Last(); id == e.ID {
		found(envelope, nil)
	} else {
		t.log.Envelope(n, found)
	}
}

// lastFor is lastVisible for one consumer. It would wait for ever for a message that it is never sent.
func (t *Topic) lastFor(c dispatch.Attach, done func(Position, error)) {
	t.lastVisible(func(last entry.Entry, err error) {
		none := Position{Last: entry.Earliest}
		switch inLog := last.ID != entry.Earliest; {
		case err != nil:
			done(none, err)
		case c.Compacted && (!inLog || last.Number < t.compaction.view.Horizon()):
			done(t.lastCompacted(c), nil)
		case !inLog || t.dispatch.HasExpiredFor(&c, &last.Envelope, t.loop.Now()):
			done(none, nil)
		default:
			done(Position{Last: last.ID, LastEnvelope: last.Envelope}, nil)
		}
	})
}
