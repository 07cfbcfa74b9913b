package topic

import (
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
)

// A topic keeps at most the first of batches that it has opened, and no more than the second while the broker's memory for those is in use.
const (
	mostShelfBytes  = 16 << 20
	leastShelfBytes = 256 << 10
)

// strideBytes is how much the sieve decodes before consumers have their turn, so that they find it all on the shelf.
const strideBytes = mostShelfBytes / 8

// shelf spares a batch from being decoded once for each subscription.
type shelf struct {
	layouts        map[entry.Number]*batch.Layout
	order          []entry.Number // Oldest first.
	bytes, decoded int64
}

func (t *Topic) open(e *entry.Entry) batch.Opened {
	if !e.Batch || t.closing {
		return batch.Open(e.Payload)
	}
	s := &t.ensureQueues().shelf
	if layout := s.layouts[e.Number]; layout != nil {
		return layout.Of(e.Payload)
	}
	opened := batch.Open(e.Payload)
	t.config.Metrics.openedBatches.Inc()
	size := int64(opened.Size())
	s.decoded += size
	t.makeRoomOnShelf(size)
	if s.layouts == nil {
		s.layouts = map[entry.Number]*batch.Layout{}
	}
	t.config.Memory.Opened.Charge(size)
	s.layouts[e.Number], s.order, s.bytes = opened.Layout, append(s.order, e.Number), s.bytes+size
	if size > leastShelfBytes {
		t.loop.Post(func() { t.makeRoomOnShelf(0) }) // It may be over the bounds by itself.
	}
	return opened
}

// decodedBytes is all that has ever been put on the shelf.
func (t *Topic) decodedBytes() int64 {
	if t.queues == nil {
		return 0
	}
	return t.queues.shelf.decoded
}

func (t *Topic) makeRoomOnShelf(size int64) {
	s := &t.queues.shelf
	for len(s.order) > 0 && (s.bytes+size > mostShelfBytes || s.bytes+size > leastShelfBytes && t.config.Memory.Opened.Full()) {
		t.unshelve()
	}
}

func (t *Topic) unshelve() {
	s := &t.queues.shelf
	size := int64(s.layouts[s.order[0]].Size())
	delete(s.layouts, s.order[0])
	s.order, s.bytes = s.order[1:], s.bytes-size
	t.config.Memory.Opened.Release(size)
}

func (t *Topic) forgetOpened(before entry.Number) {
	if t.queues == nil {
		return
	}
	s := &t.queues.shelf
	for len(s.order) > 0 && s.order[0] < before {
		t.unshelve()
	}
}
