// Package log is a topic's chain of ledgers: it appends, rolls over, reads and caches.
// A Log lives on its topic's loop.
package log

import (
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/offload"
)

// Config is what all of a broker's logs share.
type Config struct {
	Ledgers *ledger.Client
	Layout  func(names.Topic) ledger.Layout
	// A ledger is closed as soon as it has either this many entries or this many bytes.
	MaxEntries, MaxBytes int64
	// RollPatience is how long writes wait for a full ledger's successor before they go
	// past its limits. Zero is for ever.
	RollPatience time.Duration
	Cache        *Cache
	// Tier and KV are used only for topics that have been offloaded, or are to be.
	Tier *offload.Tier
	KV   metastore.KV
}

// Events is what a Log tells its topic.
type Events struct {
	// Confirmed passes on new entries, after their appends have been answered.
	Confirmed func([]entry.Entry)
	// Closed says that a ledger has been.
	Closed func()
	// Failed means that the topic must be loaded again, here or by a new owner. The log has stopped.
	Failed func(error)
}

// Log is one loaded topic's entries.
type Log struct {
	config *Config
	loop   loop.Loop
	claim  *metastore.Claim
	events Events
	// volatile stores nothing: an entry is confirmed at once, and gone once it has been passed on.
	volatile bool

	chain chain
	last  entry.Envelope // Of the last confirmed entry.
	// delivered is the last that is no stand-in.
	delivered numbered
	shelf     shelf
	fetches   []*fetch
	recently  []ledger.Ledger // Closed ledgers, most recently used last.
	cold      cold

	// Appends move from queued to writing to answered, in order. Producers' charges
	// on the memory budget bound both.
	queued, writing []pendingAppend
	lastTaken       uint16 // Is the room that the next queue starts with.
	tracked         bool   // Of the last entry stamped.
	// stamped is the chain's end once all of writing is confirmed.
	stamped      point
	writer       *ledger.Writer // Nil while no ledger is open.
	switching    bool           // A ledger is being created or closed, with no other open.
	openSince    time.Time
	openLayout   ledger.Layout
	roll         roll
	flushPosted  bool
	syncs, parks waiters
	stopped      error
}

// Start is the number of the first entry that is still stored, or End.
func (l *Log) Start() entry.Number { return l.chain.trimmed.start.entries }

// WasTrimmed reports whether an id is of a ledger that has been deleted.
func (l *Log) WasTrimmed(id entry.ID) bool {
	return 0 < id.Ledger && id.Ledger <= l.chain.trimmed.ledger
}

// OpenSince is when the open ledger was begun.
func (l *Log) OpenSince() time.Time { return l.openSince }

// OpenIsOutdated reports whether a new ledger would be laid out differently from the open one.
func (l *Log) OpenIsOutdated() bool { return l.openLayout != l.config.Layout(l.claim.Name()) }

// End is the number that the next confirmed entry will have.
func (l *Log) End() entry.Number { return l.chain.end.entries }

// Last describes the last confirmed entry that is not lost. In an empty log its id is entry.Earliest.
func (l *Log) Last() (entry.ID, entry.Envelope) {
	return l.chain.idOf(l.delivered.n), l.delivered.Envelope
}

// HasTracked reports whether any entry may ever have been delayed, or in a transaction.
func (l *Log) HasTracked() bool { return l.last.Tracked }

// CheckRoom fails with ledger.ErrFull while disks are too full for messages.
func (l *Log) CheckRoom() error {
	if l.volatile {
		return nil
	}
	return l.config.Ledgers.CheckRoom(func() ledger.Layout { return l.config.Layout(l.claim.Name()) })
}

// IDOf takes the number of a confirmed entry, or one before Start for entry.Earliest.
func (l *Log) IDOf(n entry.Number) entry.ID { return l.chain.idOf(n) }

// Find returns the first confirmed entry at or after id, or End, and whether it is id.
func (l *Log) Find(id entry.ID) (n entry.Number, exact bool) { return l.chain.find(id) }

// Writer is that of the open ledger, or nil.
func (l *Log) Writer() *ledger.Writer { return l.writer }

// Stop fails all that is pending, and leaves the open ledger to recovery.
func (l *Log) Stop(cause error) {
	if l.stopped != nil {
		return
	}
	l.stopped = cause
	if l.writer != nil {
		l.writer.Abandon()
	}
	l.roll.stopWaiting()
	l.cold.stopTransfer()
	for _, pending := range append(l.writing, l.queued...) {
		pending.done(entry.ID{}, cause)
	}
	l.queued, l.writing = nil, nil
	l.syncs.answer(math.MaxInt64, cause)
	l.parks.answer(math.MaxInt64, cause)
	l.Forget(l.End())
}

func (l *Log) fail(err error) {
	if l.stopped == nil {
		err = fmt.Errorf("cannot go on writing: %w", err)
		l.Stop(err)
		l.events.Failed(err)
	}
}
