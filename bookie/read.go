package bookie

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
)

// parallelReads bounds the threads and buffers that reads hold.
const parallelReads = 8

type readCall struct {
	request ledger.ReadRequest
	arrived time.Time
	done    func([]ledger.Entry, error)
}

// Read implements ledger.Bookie.
func (b *Bookie) Read(request ledger.ReadRequest, done func([]ledger.Entry, error)) {
	if request.First < 0 || request.Last < request.First {
		done(nil, fmt.Errorf("cannot read entries %d to %d", request.First, request.Last))
		return
	}
	arrived := b.loop.Now()
	enqueue := func(err error) {
		if err != nil {
			done(nil, err)
			return
		}
		b.waitingReads = append(b.waitingReads, readCall{request, arrived, done})
		b.readNext()
	}
	if request.Fence {
		b.afterFence(request.Ledger, enqueue)
	} else {
		b.loop.Post(func() { enqueue(nil) })
	}
}

func (b *Bookie) readNext() {
	for len(b.waitingReads) > 0 && (b.reading < parallelReads || b.stopped != nil) {
		next := b.waitingReads[0]
		b.waitingReads[0] = readCall{}
		if b.waitingReads = b.waitingReads[1:]; b.stopped != nil {
			next.done(nil, b.stopped)
			continue
		}
		b.reading++
		loop.Call(b.loop, func(context.Context) ([]ledger.Entry, error) {
			return b.read(next.request)
		}, func(entries []ledger.Entry, err error) {
			b.reading--
			b.metrics.reads.record(b.loop.Now().Sub(next.arrived), max(len(entries), 1), err)
			if err != nil && !errors.Is(err, ledger.ErrNoEntry) && !errors.Is(err, ledger.ErrDeleted) {
				b.metrics.readErrors.Inc()
				b.heed(err)
			}
			if found := (segment.Damage{}); errors.As(err, &found) && !b.damage.has(next.request.Ledger, next.request.First) {
				b.scrubber.suspect(found.Segment)
			}
			next.done(entries, b.qualify(next.request.Ledger, err))
			b.afterWork()
		})
	}
}

// qualify keeps the bookie from denying what it may once have held.
func (b *Bookie) qualify(id entry.LedgerID, err error) error {
	switch limbo := b.core.limbo; {
	case !errors.Is(err, ledger.ErrNoEntry):
	case id < limbo.Below:
		return fmt.Errorf("%w: %s", ledger.ErrLimbo, limbo.Cause)
	case b.index.Manifest().Shed[id] != 0:
		return fmt.Errorf("%w: it has moved to another bookie", ledger.ErrLimbo)
	case id < limbo.TornBelow:
		return ledger.ErrTorn
	}
	return err
}

func (b *Bookie) read(request ledger.ReadRequest) ([]ledger.Entry, error) {
	reader := b.files.NewReader()
	defer reader.Close()
	manifest := b.index.Manifest()
	entries, err := b.gather(reader, request)
	// A segment may have gone between the lookup and the read. The index knows the copies by then.
	for err != nil && manifest != b.index.Manifest() {
		manifest = b.index.Manifest()
		entries, err = b.gather(reader, request)
	}
	b.metrics.readBytes.Add(float64(reader.BytesRead()))

	// A few entries must not keep a whole run's buffer alive in a broker's cache.
	if recordBytes(entries) < reader.BytesRead()/2 {
		for i := range entries {
			entries[i].Data = slices.Clone(entries[i].Data)
		}
	}
	return entries, err
}

func recordBytes(entries []ledger.Entry) (bytes int) {
	for i := range entries {
		bytes += segment.RecordHeaderBytes + len(entries[i].Data)
	}
	return bytes
}

// needed is the runs that gather will read, unless it meets damage.
func needed(runs []segment.Run, next, last int64, maxBytes int) (chosen []segment.Run) {
	for bytes := 0; next <= last; {
		i := len(runs) - 1
		for i >= 0 && !runs[i].Holds(next) {
			i--
		}
		if i < 0 || len(chosen) > 0 && bytes+runs[i].Bytes > maxBytes {
			break
		}
		chosen, bytes, next = append(chosen, runs[i]), bytes+runs[i].Bytes, runs[i].First+int64(runs[i].Count)
	}
	return chosen
}

// gather reads runs until it meets a limit or an entry that it cannot give.
func (b *Bookie) gather(reader *segment.Reader, request ledger.ReadRequest) ([]ledger.Entry, error) {
	var (
		entries []ledger.Entry
		runs    []segment.Run
		bytes   int
	)
	maxBytes := min(request.MaxBytes, ledger.MaxCallBytes)
	for next := request.First; ; {
		holdsNext := func(run segment.Run) bool { return run.Holds(next) }
		var (
			found []ledger.Entry
			err   error
		)
		if !slices.ContainsFunc(runs, holdsNext) {
			if len(entries) > 0 {
				// The caller asks again, so looking further would only risk the cost of proving a miss.
				return entries, nil
			}
			if runs, err = b.index.Runs(request.Ledger, next); err != nil {
				return nil, err
			}
			reader.Expect(needed(runs, next, request.Last, maxBytes))
		}
		// An entry that was written twice survives damage to either copy.
		for _, run := range slices.Backward(runs) {
			if !holdsNext(run) {
				continue
			}
			if len(entries) > 0 && bytes+run.Bytes > maxBytes {
				return entries, nil
			}
			if found, err = reader.Read(request.Ledger, run, next); err == nil {
				break
			}
		}
		if err != nil && len(entries) == 0 {
			return nil, err
		}
		for _, e := range found {
			if e.ID > request.Last || len(entries) > 0 && bytes+len(e.Data) > maxBytes {
				return entries, nil
			}
			entries, bytes = append(entries, e), bytes+len(e.Data)
		}
		if next += int64(len(found)); err != nil || next > request.Last {
			return entries, nil
		}
	}
}
