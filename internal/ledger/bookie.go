// Package ledger writes, reads and recovers ledgers: append-only sequences of
// entries with one writer each, replicated over bookies by quorum.
//
// The protocol's decisions are in plain structs that take an event and return
// what to do (tracker, fenceTally, readTally). Writer, recovery and reads carry
// them out on a loop.Loop, and own no goroutine.
package ledger

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"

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

// Entry is what a bookie stores.
type Entry struct {
	Ledger entry.LedgerID
	ID     int64
	// LastConfirmed is how far the writer had got when it sent this. It tells
	// recovery where to start.
	LastConfirmed int64
	// LedgerBytes is the size of the ledger's data up to and including this entry.
	LedgerBytes int64
	// Checksum is the writer's, over all the other fields. It travels to the disk and back.
	Checksum uint32
	Data     []byte
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Seal sets the checksum.
func (e *Entry) Seal() { e.Checksum = e.sum() }

// Intact reports whether the entry matches its checksum.
func (e *Entry) Intact() bool { return e.Checksum == e.sum() }

func (e *Entry) sum() uint32 {
	var fields [32]byte
	binary.BigEndian.PutUint64(fields[0:], uint64(e.Ledger))
	binary.BigEndian.PutUint64(fields[8:], uint64(e.ID))
	binary.BigEndian.PutUint64(fields[16:], uint64(e.LastConfirmed))
	binary.BigEndian.PutUint64(fields[24:], uint64(e.LedgerBytes))
	sum := crc32.Checksum(fields[:], castagnoli)
	for piece := range slices.Chunk(e.Data, checksumPieceBytes) {
		touch(piece)
		sum = crc32.Update(sum, castagnoli, piece)
	}
	return sum
}

// checksumPieceBytes fits a processor's first cache, and is a multiple of the stride of Go's CRC-32C.
const checksumPieceBytes = 4 * 3 * 1344

// touch reads data in order, which the processor fetches ahead for. The checksum's three interleaved
// streams defeat that, and take twice as long as both together on data that has just come from a disk.
//
//go:noinline
func touch(data []byte) (sum byte) {
	const cacheLineBytes = 64
	for i := 0; i < len(data); i += cacheLineBytes {
		sum += data[i]
	}
	return sum
}
