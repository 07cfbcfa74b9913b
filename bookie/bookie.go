// Package bookie is the storage node: it keeps ledgers' entries in one shared log,
// and answers an add only after fsync. It exports only what wiring needs, and is
// not a public API.
package bookie

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/varve-io/varve/bookie/internal/collect"
	"github.com/varve-io/varve/bookie/internal/index"
	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
)

const (
	// flushInterval bounds how much of the log is replayed after a crash.
	flushInterval = time.Second
	// parallelReads bounds the threads and buffers that reads hold.
	parallelReads = 8
)

var errClosed = errors.New("the bookie is shutting down")

// Bookie implements ledger.Bookie on local files. Its queues are bounded by its
// callers: a broker's memory budget, or the limit on a stream.
type Bookie struct {
	id      ledger.BookieID
	loop    loop.Loop
	files   segment.Files
	index   *index.Index
	space   *space
	damage  *damage
	custody *custody
	metrics metrics
	logger  *slog.Logger
	failed  chan error

	// Owned by the loop, which lends log to one write at a time.
	log          *segment.Writer
	end          segment.Position
	sizes        map[uint32]int64 // Of every segment.
	core         *core
	reclaimer    *reclaimer
	scrubber     *scrubber
	collector    *collect.Collector // May be nil.
	writing      bool
	rewriting    bool // The last write found no room.
	chores       int  // Other work off the loop that needs the index.
	flushing     bool
	flushTimer   loop.Timer
	reading      int
	waitingReads []readCall
	stopped      error  // Why calls are refused.
	onIdle       func() // Set by Close.
}

var _ ledger.Bookie = (*Bookie)(nil)

// ID is what ledgers know the bookie by.
func (b *Bookie) ID() ledger.BookieID { return b.id }

// Failed delivers the error that has stopped the bookie for good.
func (b *Bookie) Failed() <-chan error { return b.failed }

// Add implements ledger.Bookie.
func (b *Bookie) Add(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	for i := range entries {
		if e := &entries[i]; !e.Intact() {
			done(fmt.Errorf("entry %d of ledger %d arrived damaged", e.ID, e.Ledger))
			return
		}
	}
	b.addIntact(entries, purpose, done)
}

// InProcess is a bookie as a broker in its own process sees it. No wire is between them, so
// neither works out a checksum again that the other has just set or checked.
type InProcess struct{ *Bookie }

// Add implements ledger.Bookie.
func (b InProcess) Add(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	b.addIntact(entries, purpose, done)
}

// ReadsAreChecked implements ledger.Checked.
func (InProcess) ReadsAreChecked() {}

func (b *Bookie) addIntact(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	switch err := checkShape(entries); {
	case err != nil:
		done(err)
	case purpose == ledger.ForRecovery:
		b.addMissing(entries, done)
	default:
		b.enqueue(entries[0].Ledger, entries, purpose, done)
	}
}

// enqueue takes entries that have been checked. With none, it only finds out whether they would be refused.
func (b *Bookie) enqueue(id entry.LedgerID, entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	arrived := b.loop.Now()
	b.loop.Post(func() {
		b.core.add(id, entries, purpose, done)
		added := &b.core.queue[len(b.core.queue)-1]
		added.offered, added.arrived = len(entries), arrived
		b.writeNext()
	})
}

// Probe implements ledger.Bookie.
func (b *Bookie) Probe(id entry.LedgerID, done func(error)) {
	b.enqueue(id, nil, ledger.ForMessages, done)
}

func checkShape(entries []ledger.Entry) error {
	if len(entries) == 0 || len(entries) > ledger.MaxCallEntries {
		return fmt.Errorf("an add has 1 to %d entries, not %d", ledger.MaxCallEntries, len(entries))
	}
	bytes := 0
	for i := range entries {
		e := &entries[i]
		if bytes += len(e.Data); bytes > ledger.MaxEntryBytes {
			return fmt.Errorf("an add has at most %d bytes", ledger.MaxEntryBytes)
		}
		if e.Ledger <= 0 || e.Ledger != entries[0].Ledger || e.ID < 0 || e.LastConfirmed >= e.ID {
			return fmt.Errorf("entry %d of ledger %d has impossible ids", e.ID, e.Ledger)
		}
	}
	return nil
}

// Fence implements ledger.Bookie.
func (b *Bookie) Fence(id entry.LedgerID, done func(int64, error)) {
	b.afterFence(id, func(err error) {
		if err != nil {
			done(ledger.None, err)
			return
		}
		done(b.index.LastConfirmed(id))
	})
}

func (b *Bookie) afterFence(id entry.LedgerID, then func(error)) {
	b.loop.Post(func() {
		if id <= 0 {
			then(fmt.Errorf("there can be no ledger %d", id))
			return
		}
		b.core.fence(id, then)
		b.writeNext()
	})
}

// writeNext starts the next group as soon as the last has synced. No timer is
// involved: the fsync itself is the wait in which a group forms.
func (b *Bookie) writeNext() {
	for !b.writing && len(b.core.queue) > 0 && (b.stopped != nil || !b.index.IsBehind()) {
		if g := b.core.nextGroup(b.space.measure()); b.stopped != nil || len(g.records) == 0 && !g.seal {
			b.rewriting = false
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
		if b.rewriting = errors.Is(err, ledger.ErrFull) && !b.rewriting; b.rewriting {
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

func (b *Bookie) afterWork() {
	b.writeNext()
	b.readNext()
	b.scheduleFlush()
	if b.onIdle != nil && !b.writing && !b.flushing && b.reading == 0 && b.chores == 0 && !b.reclaimer.busy {
		b.onIdle()
		b.onIdle = nil
	}
}

// chore runs work off the loop, and keeps Close waiting meanwhile.
func chore[T any](b *Bookie, work func() (T, error), then func(T, error)) {
	if b.stopped != nil {
		var zero T
		then(zero, b.stopped)
		return
	}
	b.chores++
	loop.Call(b.loop, func(context.Context) (T, error) { return work() }, func(result T, err error) {
		b.chores--
		b.heed(err)
		then(result, err)
		b.afterWork()
	})
}

// heed acts on what an error says of the bookie as a whole.
func (b *Bookie) heed(err error) {
	if errors.Is(err, index.ErrBroken) {
		b.fail(err)
	}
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
	b.space.measure() // Badger writes through memory maps, and a full disk would end the process.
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

func (b *Bookie) fail(err error) {
	if b.stopped == nil {
		b.stopped = err
		b.stopFlushTimer()
		b.failed <- err
	}
}

// Close fails the calls that are waiting, lets those under way finish, and closes the files.
func (b *Bookie) Close() error {
	if b.collector != nil {
		b.collector.Close()
	}
	idle := make(chan struct{})
	b.loop.Post(func() {
		if b.stopped == nil {
			b.stopped = errClosed
		}
		b.stopFlushTimer()
		b.reclaimer.stopTimer()
		b.scrubber.stopTimer()
		b.onIdle = func() { close(idle) }
		b.afterWork()
	})
	<-idle
	// Closing the index writes a table through a memory map. With no room, that would end the process before it had said why it stops.
	if room := b.space.measure(); errors.Is(b.stopped, ledger.ErrFull) && room.free < index.TableBytes {
		return b.log.Close()
	}
	return errors.Join(b.log.Close(), b.index.Flush(), b.index.Close())
}
