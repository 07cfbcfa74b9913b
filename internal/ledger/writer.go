package ledger

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/metastore"
)

// sentEntryOverheadBytes is what an entry takes beyond its data while it waits for a bookie.
const sentEntryOverheadBytes = 256

// Events is what a Writer tells its owner, on the loop.
type Events struct {
	// Confirmed says that every entry up to last is durable. It only ever rises.
	Confirmed func(last int64)
	// Failed is final. Entries that were not confirmed may yet be found by recovery.
	Failed func(error)
}

// Writer appends to one ledger. While it lacks an ack quorum it waits and retries. It fails
// if it loses the ledger to somebody else, or if bookies refuse it in a way that waiting would not end.
type Writer struct {
	client  *Client
	loop    loop.Loop
	events  Events
	ledger  Ledger
	tracker *tracker
	// With ForRecovery its ensemble changes stay in memory, and it fails where the ordinary writer would wait.
	purpose Purpose

	addedBytes           int64
	reported             int64 // The last value given to events.Confirmed.
	shunned              map[BookieID]time.Time
	retryTimer           loop.Timer
	stalled, stallLogged bool
	stalledAt            time.Time
	askingEtcd, etcdIsUp bool
	storing              bool // A change to the metadata is under way.
	onClosed             func(Ledger)
	stopped              bool
}

// NewWriter writes to a ledger that the caller has just created.
func (c *Client) NewWriter(l loop.Loop, created Ledger, events Events) *Writer {
	return c.newWriter(l, created, None, 0, events)
}

func (c *Client) newWriter(l loop.Loop, ledger Ledger, lastConfirmed, bytes int64, events Events) *Writer {
	return &Writer{
		client: c, loop: l, events: events, ledger: ledger, purpose: ledger.Purpose(), addedBytes: bytes, reported: lastConfirmed,
		tracker: newTracker(ledger.quorum(), ledger.lastFragment().GetBookies(), lastConfirmed, bytes),
	}
}

// Ledger is good for reading every entry confirmed so far.
func (w *Writer) Ledger() Ledger { return w.ledger }

// Added is the number of entries and bytes passed to Add, confirmed or not.
func (w *Writer) Added() (entries, bytes int64) { return w.tracker.nextID(), w.addedBytes }

// Add appends entries of at most MaxEntryBytes each. The data must not change afterwards.
func (w *Writer) Add(data ...[]byte) {
	if w.onClosed != nil {
		panic(fmt.Sprintf("ledger %d: Add after Close", w.ledger.ID))
	}
	entries := make([]Entry, len(data))
	for i, d := range data {
		w.addedBytes += int64(len(d))
		entries[i] = Entry{
			Ledger: w.ledger.ID, ID: w.tracker.nextID() + int64(i),
			LastConfirmed: w.tracker.lastConfirmed, LedgerBytes: w.addedBytes, Data: d,
		}
		entries[i].Seal()
	}
	w.transmit(w.tracker.add(entries))
}

// Close waits for everything added to be confirmed and fixes the ledger's end.
// Either closed or events.Failed is called.
func (w *Writer) Close(closed func(Ledger)) {
	w.onClosed = closed
	w.advance()
}

// Probe finds out whether the ledger is still this writer's: whether an ack quorum has
// yet to be fenced. Nobody can have recovered it before that call.
func (w *Writer) Probe(done func(error)) {
	tally := probeTally{quorum: w.tracker.quorum}
	result := undecided
	for slot, bookie := range w.ledger.lastFragment().GetBookies() {
		w.client.config.Cluster.Bookie(bookie).Probe(w.ledger.ID, func(err error) {
			w.loop.Post(func() {
				if result != undecided {
					return
				}
				switch result = tally.answer(slot, err); result {
				case yes:
					done(w.checkSettled())
				case no, unknown:
					done(fmt.Errorf("too few bookies say that ledger %d is unfenced: %w", w.ledger.ID, errors.Join(tally.failures...)))
				case undecided:
				}
			})
		})
	}
}

// checkSettled fails while etcd may know more than the writer. Nobody fences a ledger that is
// closed already, nor bookies that it has left.
func (w *Writer) checkSettled() error {
	if w.storing || w.stopped {
		return fmt.Errorf("ledger %d is waiting for etcd, so its bookies cannot tell whose it is", w.ledger.ID)
	}
	return nil
}

// Abandon stops the writer with no further event, and leaves the ledger to recovery.
func (w *Writer) Abandon() {
	w.stopped = true
	w.chargeLag(math.MaxInt64)
	w.stopRetrying()
}

func (w *Writer) fail(err error) {
	if !w.stopped {
		w.Abandon()
		w.events.Failed(fmt.Errorf("ledger %d: %w", w.ledger.ID, err))
	}
}

func (w *Writer) transmit(sends []*send) {
	if w.stopped {
		return
	}
	for _, s := range sends {
		w.client.config.Cluster.Bookie(s.to.bookie).Add(s.entries, w.purpose, func(err error) {
			w.loop.Post(func() { w.onAnswer(s, err) })
		})
	}
}

func (w *Writer) onAnswer(s *send, err error) {
	w.client.health.repay(s.debt)
	if err != nil && s.debt != nil {
		w.client.missedCopies.Add(float64(len(s.entries)))
	}
	switch {
	case w.stopped:
		return
	case errors.Is(err, ErrFenced):
		w.tracker.answered(s)
		w.fail(err)
	case err != nil:
		if w.tracker.failed(s) {
			w.onDown(s.to, err)
		}
	default:
		w.tracker.acked(s)
	}
	w.advance()
}

// advance acts on whatever the last event made possible.
func (w *Writer) advance() {
	if last := w.tracker.lastConfirmed; last > w.reported && !w.stopped {
		w.reported = last
		w.chargeLag(last)
		if unsent := w.tracker.takeUnsent(); unsent > 0 {
			w.client.missedCopies.Add(float64(unsent))
		}
		if w.stallLogged {
			w.client.config.Logger.Info("writes have resumed", w.logFields()...)
		}
		w.stalled, w.stallLogged = false, false
		w.events.Confirmed(last)
	}
	if w.onClosed != nil && len(w.tracker.unconfirmed) == 0 && !w.storing && !w.stopped {
		w.storeClosed()
	}
}

// chargeLag keeps entries in the memory budget after their producers have been answered.
func (w *Writer) chargeLag(through int64) {
	for _, s := range w.tracker.takeLagging(through) {
		s.debt = w.client.health.charge(w.loop, s.to.bookie, int64(s.bytes+len(s.entries)*sentEntryOverheadBytes))
	}
}

func (w *Writer) storeClosed() {
	entries, bytes := w.tracker.nextID(), w.tracker.confirmedBytes
	w.storeEdit(func(l Ledger) Ledger { return l.closedAt(entries, bytes) }, func(closed Ledger) {
		w.ledger = closed
		w.Abandon()
		w.onClosed(closed)
	})
}

// storeEdit applies an edit to the metadata for as long as the ledger is still open.
func (w *Writer) storeEdit(edit func(Ledger) Ledger, stored func(Ledger)) {
	w.storing = true
	finish := func(result Ledger, err error) {
		if err != nil {
			w.fail(err)
		} else if !w.stopped {
			w.storing = false
			stored(result)
		}
	}
	wanted := edit(w.ledger)
	w.client.store(w.loop, wanted, func(result Ledger, err error) {
		if !errors.Is(err, metastore.ErrConflict) {
			finish(result, err)
			return
		}
		w.client.Lookup(w.loop, w.ledger.ID, func(current Ledger, err error) {
			switch {
			case err != nil || w.stopped:
				finish(current, err)
			case current.open():
				w.ledger = current
				w.storeEdit(edit, stored)
			case wanted.Closed() && current.Closed() && current.Entries() == wanted.Entries():
				finish(current, nil) // Recovery came to the same end.
			default:
				finish(current, ErrFenced)
			}
		})
	})
}

func (w *Writer) logFields(more ...any) []any {
	return append([]any{"topic", w.ledger.record.GetTopic(), "ledger", w.ledger.ID}, more...)
}
