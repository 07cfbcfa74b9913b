// Package ledger writes, reads and recovers ledgers: append-only sequences of
// entries with one writer each, replicated over bookies by quorum.
//
// The protocol's decisions are in plain structs that take an event and return
// what to do (tracker, fenceTally, readTally). Writer, recovery and reads carry
// them out on a loop.Loop, and own no goroutine.
package ledger

import (
	"errors"

	"github.com/varve-io/varve/internal/entry"
)

// Bounds on what one call to a bookie carries.
const (
	MaxEntryBytes = 6 << 20
	// MaxCallEntries bounds the entries of an add, and of a read's answer.
	MaxCallEntries = 1024
	// MaxCallBytes bounds their data, except that a single entry may be larger.
	MaxCallBytes = 1 << 20
	// A bookie indexes a ledger in blocks of BlockEntries ids, and a read's answer ends with its block.
	BlockEntries = 256
)

// Ids stay far below what arithmetic on them could overflow at. Neither bound can be reached by use.
const (
	// MaxID is the highest id of a ledger.
	MaxID entry.LedgerID = 1 << 62
	// MaxEntries is the most that a ledger holds.
	MaxEntries = 1 << 40
)

// None stands for no entry, where an entry id is expected.
const None int64 = -1

// A bookie's definite answers. Any other error means that the outcome is unknown.
var (
	// ErrFenced means that somebody is recovering the ledger, or has: its writer must stop.
	ErrFenced = errors.New("the ledger is fenced")
	// ErrNoEntry means that the bookie is sure it never acknowledged the entry.
	ErrNoEntry = errors.New("no such entry")
	// ErrCorrupt means that stored data is damaged. It never stands for absence.
	ErrCorrupt = errors.New("stored data is damaged")
	// ErrDeleted is not ErrNoEntry, since the bookie may well have acknowledged the entry.
	ErrDeleted = errors.New("the ledger has been deleted")
	// ErrFull means that the bookie is keeping what space it has left for fences and compaction.
	ErrFull = errors.New("the disk is full")
	// ErrLimbo means that the bookie has lost records that may have been of this ledger. So it
	// denies no entry, and takes none from a writer that it may have fenced.
	ErrLimbo = errors.New("the bookie may have lost part of this ledger")
	// ErrTorn is ErrNoEntry, unless the entry was in a last write that the bookie found unfinished.
	ErrTorn = errors.New("no such entry, unless it was in a write that was cut short")
)

// Purpose is what an add is for. As a disk fills, they are refused in this order.
type Purpose int

// The purposes. Only recovery's adds pass a fence.
const (
	ForMessages Purpose = iota
	ForState
	ForRecovery
)

// BookieID names a bookie for life.
type BookieID = string

// Bookie is a storage node, in this process or another.
//
// Calls do not block. Each done is called exactly once, on any goroutine, and must
// not block. A remote bookie that falls silent fails its calls in bounded time.
// Neither side changes an entry that it has passed or received.
type Bookie interface {
	// Add succeeds once the entries, all of one ledger, are fsynced.
	Add(entries []Entry, purpose Purpose, done func(error))
	// Probe is answered as the writer's next add would be, and stores nothing.
	Probe(id entry.LedgerID, done func(error))
	// Fence durably refuses the writer's adds from now on, even for a ledger never
	// seen. It reports the highest LastConfirmed of the entries held.
	Fence(id entry.LedgerID, done func(lastConfirmed int64, err error))
	// Read returns consecutive entries from the first one asked for: at least
	// that one, or an error.
	Read(request ReadRequest, done func([]Entry, error))
}

// Checked marks a Bookie whose Read gives entries that were compared with their checksums in this process.
type Checked interface{ ReadsAreChecked() }

// ReadRequest asks for entries First to Last, inclusive.
type ReadRequest struct {
	Ledger      entry.LedgerID
	First, Last int64
	// MaxBytes bounds the data of the answer, except that the first entry may be larger.
	MaxBytes int
	// Fence fences the ledger before looking, so that ErrNoEntry stays true.
	Fence bool
}
