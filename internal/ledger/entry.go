package ledger

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/varve-io/varve/internal/entry"
)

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
