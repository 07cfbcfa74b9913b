// Package bookie is the storage node: it keeps ledgers' entries in one shared log,
// and answers an add only after fsync. It exports only what wiring needs, and is
// not a public API.
package bookie

import (
	"context"
	"errors"
	"log/slog"

	"github.com/varve-io/varve/bookie/internal/collect"
	"github.com/varve-io/varve/bookie/internal/index"
	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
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
	retrying     bool // The last write found no room.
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
