// Package segment is a bookie's log: one append-only sequence of files that all
// ledgers share, and that is both journal and store.
//
// A segment file, big-endian, is a header and then groups:
//
//	0   "VARVESEG"
//	8   u32  format version
//	12  u32  segment number, from 1
//	16  i64  size of the previous segment, so that losing its end is noticed
//	24  16B  cluster id
//	40  16B  disk id
//	56  u32  CRC-32C of the above
//
// A group is what one fsync covers: a group record, then entry and fence records. Between
// the two, a large group has the zeroes that make it end with a 4 KiB block. Every record starts alike:
//
//	0   u32  CRC-32C of the disk id, the record's position, and bytes 4 to 44
//	4   u8   kind
//	5   u32  size of the entry's data; for a group, of all its records
//	9   i64  ledger
//	17  i64  entry id; for a group, the number of those zeroes
//	25  i64  the writer's last confirmed entry
//	33  i64  the ledger's size up to here
//	41  u32  the writer's checksum of the entry
//	45  ...  the entry's data
//
// The first checksum includes the disk id and the position so that no payload can
// pass for a record. A group is written only after the one before it is synced.
// So a flaw with nothing written after its group is taken for a torn tail, and any
// other flaw is damage.
//
// Segments are removed once nothing in them is needed. The manifest (manifest.go)
// tells those from any that were lost, and keeps the fences that they held.
package segment

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

const (
	magic           = "VARVESEG"
	formatVersion   = 1
	fileHeaderBytes = 60
	// RecordHeaderBytes is what each record adds to its data.
	RecordHeaderBytes = 45
	// MaxGroupBytes bounds the records of one group, headers and padding included.
	MaxGroupBytes = 16 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Identity ties a log to its cluster and tells it from any other log.
type Identity struct {
	Cluster, Disk [16]byte
}

// Position is a place in the log.
type Position struct {
	Segment uint32
	Offset  int64
}

func (p Position) before(other Position) bool {
	return p.Segment < other.Segment || p.Segment == other.Segment && p.Offset < other.Offset
}

// Start is the position of a log's first group.
var Start = Position{Segment: 1, Offset: fileHeaderBytes}

// Kind is a type of record.
type Kind uint8

// The kinds of record. None is zero, which is what an unwritten sector reads as.
const (
	KindEntry Kind = 0xe1
	KindFence Kind = 0xfe
	kindGroup Kind = 0xc7
)

// Record is an entry, or a fence, which uses only Ledger.
type Record struct {
	Kind Kind
	ledger.Entry
}

func groupRecord(padding int) *Record {
	return &Record{Kind: kindGroup, Entry: ledger.Entry{ID: int64(padding)}}
}

func (r *Record) padding() int64 { return r.ID }

// Placed is a record as the index sees it.
type Placed struct {
	Kind          Kind
	Ledger        entry.LedgerID
	ID            int64
	LastConfirmed int64
	At            Position
	// Bytes includes the header.
	Bytes int
}

// Group is the records of one fsync.
type Group struct {
	Records []Placed
	End     Position
}

func (r *Record) placed(at Position, dataBytes int) Placed {
	return Placed{Kind: r.Kind, Ledger: r.Ledger, ID: r.ID, LastConfirmed: r.LastConfirmed, At: at, Bytes: RecordHeaderBytes + dataBytes}
}

// FileName is the name of a segment's file.
func FileName(number uint32) string { return fmt.Sprintf("%010d.seg", number) }

func parseFileName(name string) (uint32, bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(name, ".seg"), 10, 32)
	return uint32(number), err == nil && name == FileName(uint32(number))
}

type fileHeader struct {
	number        uint32
	previousBytes int64
	identity      Identity
}

func (h fileHeader) encode() []byte {
	b := binary.BigEndian.AppendUint32([]byte(magic), formatVersion)
	b = binary.BigEndian.AppendUint32(b, h.number)
	b = binary.BigEndian.AppendUint64(b, uint64(h.previousBytes))
	b = append(append(b, h.identity.Cluster[:]...), h.identity.Disk[:]...)
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decodeFileHeader(b *[fileHeaderBytes]byte) (fileHeader, error) {
	if err := checkSealed(magic, b[:]); err != nil {
		return fileHeader{}, fmt.Errorf("the file's header: %w", err)
	}
	return fileHeader{
		number:        binary.BigEndian.Uint32(b[12:]),
		previousBytes: int64(binary.BigEndian.Uint64(b[16:])),
		identity:      Identity{Cluster: [16]byte(b[24:40]), Disk: [16]byte(b[40:56])},
	}, nil
}

// codec encodes the record headers of one log. It is not safe for concurrent use.
type codec struct {
	covered [16 + 4 + 8 + RecordHeaderBytes - 4]byte
}

func newCodec(identity Identity) *codec {
	c := &codec{}
	copy(c.covered[:], identity.Disk[:])
	return c
}

func (c *codec) sum(header []byte, at Position) uint32 {
	binary.BigEndian.PutUint32(c.covered[16:], at.Segment)
	binary.BigEndian.PutUint64(c.covered[20:], uint64(at.Offset))
	copy(c.covered[28:], header[4:RecordHeaderBytes])
	return crc32.Checksum(c.covered[:], castagnoli)
}

func (c *codec) appendHeader(dst []byte, r *Record, size int, at Position) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0, byte(r.Kind))
	dst = binary.BigEndian.AppendUint32(dst, uint32(size))
	for _, field := range [...]int64{int64(r.Ledger), r.ID, r.LastConfirmed, r.LedgerBytes} {
		dst = binary.BigEndian.AppendUint64(dst, uint64(field))
	}
	dst = binary.BigEndian.AppendUint32(dst, r.Checksum)
	binary.BigEndian.PutUint32(dst[start:], c.sum(dst[start:], at))
	return dst
}

// decodeHeader reads the header at the start of b, if an intact one is there.
func (c *codec) decodeHeader(b []byte, at Position) (r Record, size int, ok bool) {
	if len(b) < RecordHeaderBytes || binary.BigEndian.Uint32(b) != c.sum(b, at) {
		return Record{}, 0, false
	}
	size = int(binary.BigEndian.Uint32(b[5:]))
	return Record{Kind: Kind(b[4]), Entry: ledger.Entry{
		Ledger:        entry.LedgerID(binary.BigEndian.Uint64(b[9:])),
		ID:            int64(binary.BigEndian.Uint64(b[17:])),
		LastConfirmed: int64(binary.BigEndian.Uint64(b[25:])),
		LedgerBytes:   int64(binary.BigEndian.Uint64(b[33:])),
		Checksum:      binary.BigEndian.Uint32(b[41:]),
	}}, size, size <= MaxGroupBytes
}

// mayStartRecord spares a search most of its checksums.
func mayStartRecord(b []byte) bool {
	return len(b) >= RecordHeaderBytes && (Kind(b[4]) == KindEntry || Kind(b[4]) == KindFence || Kind(b[4]) == kindGroup)
}

// decodeRecord reads an entry or a fence. Its data aliases b, and is not verified.
func (c *codec) decodeRecord(b []byte, at Position) (Record, bool) {
	r, size, ok := c.decodeHeader(b, at)
	if !ok || r.Kind != KindEntry && r.Kind != KindFence || size > len(b)-RecordHeaderBytes {
		return Record{}, false
	}
	r.Data = b[RecordHeaderBytes : RecordHeaderBytes+size : RecordHeaderBytes+size]
	return r, true
}
