package bookie

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
)

// flushInterval bounds how much of the log is replayed after a crash.
const flushInterval = time.Second

// writeNext starts the next group as soon as the last has synced. No timer is
// involved: the fsync itself is the wait in which a group forms.
func (b *Bookie) writeNext() {
	for !b.writing && len(b.core.queue) > 0 && (b.stopped != nil || !b.index.IsBehind()) {
		if g := b.core.nextGroup(b.space.measure()); b.stopped != nil || len(g.records) == 0 && !g.seal {
			b.retrying = false
			b.metrics.observeAdds(g, b.loop.Now(), b.stopped)
			g.answer(b.stopped)
		} else {
			b.write(g)
		}
	}
	b.metrics.queuedCalls.Set(float64(len(b.core.queue)))
}

func (b *Bookie) write(g group) {
	b.writing = true
	started := b.loop.Now()
	loop.Call(b.loop, func(context.Context) (segment.Group, error) {
		if g.seal {
			b.log.Seal()
		}
		return b.log.Append(g.records)
	}, func(written segment.Group, err error) {
		b.writing = false
		// Something else has filled the disk. Measuring it again drops the ballast, and what can be refused then is.
		if b.retrying = errors.Is(err, ledger.ErrFull) && !b.retrying; b.retrying {
			b.core.putBack(g)
			b.afterWork()
			return
		}
		if err != nil {
			b.fail(err)
		} else {
			b.index.Add(written)
			b.damage.mend(written)
			b.metrics.observeGroup(written)
			b.advance(written.End)
		}
		now := b.loop.Now()
		b.metrics.syncs.record(now.Sub(started), 1, err)
		b.metrics.observeAdds(g, now, err)
		g.answer(err)
		b.afterWork()
	})
}

func (b *Bookie) advance(end segment.Position) {
	if end.Segment != b.end.Segment {
		b.reclaimer.reviewSoon()
	}
	b.metrics.logBytes.Add(float64(end.Offset - b.sizes[end.Segment]))
	b.end, b.sizes[end.Segment] = end, end.Offset
}

func (b *Bookie) scheduleFlush() {
	switch unflushed := b.index.Unflushed(); {
	case b.flushing || b.stopped != nil || unflushed == 0:
	case unflushed > 1:
		b.flush()
	case b.flushTimer == nil:
		b.flushTimer = b.loop.After(flushInterval, b.flush)
	}
}

func (b *Bookie) flush() {
	b.stopFlushTimer()
	b.flushing = true
	var err error
	b.loop.Go(func(context.Context) { err = b.index.FlushOldest() }, func() {
		if b.flushing = false; err != nil {
			b.fail(err)
		}
		b.afterWork()
	})
}

func (b *Bookie) stopFlushTimer() {
	if b.flushTimer != nil {
		b.flushTimer.Stop()
		b.flushTimer = nil
	}
}
