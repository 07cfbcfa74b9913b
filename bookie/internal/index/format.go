package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// Keys are big-endian. Values are varints, then a CRC-32C of the key and the varints.
//
//	'c'                                       version, disk id, log position, sum of weights; the end of a batch that is begun, and its first ledger not stored
//	's' ledger segment                        fenced, entry records, their bytes, lowest id, highest id, last confirmed, holes
//	'r' ledger block position-of-first-run    per run: first, count, segment, offset, bytes
const (
	formatVersion = 1

	checkpointKey = "c"
	sharePrefix   = 's'
	runsPrefix    = 'r'
	runFields     = 5
)

var (
	errNewerFormat = errors.New("it was written by a newer Varve")
	castagnoli     = crc32.MakeTable(crc32.Castagnoli)
)

func ledgerKey(prefix byte, id entry.LedgerID) []byte {
	return binary.BigEndian.AppendUint64([]byte{prefix}, uint64(id))
}

func shareKey(id entry.LedgerID, number uint32) []byte {
	return binary.BigEndian.AppendUint32(ledgerKey(sharePrefix, id), number)
}

func blockKey(of block) []byte {
	return binary.BigEndian.AppendUint64(ledgerKey(runsPrefix, of.ledger), uint64(of.number))
}

func runsKey(of block, first segment.Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(blockKey(of), first.Segment), uint64(first.Offset))
}

// parseRunsKey returns the block and the segment of a key's runs.
func parseRunsKey(key []byte) (blockNumber int64, number uint32, err error) {
	if len(key) != 29 {
		return 0, 0, malformed(key)
	}
	return int64(binary.BigEndian.Uint64(key[9:])), binary.BigEndian.Uint32(key[17:]), nil
}

func checksum(key, fields []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, fields)
}

func encodeValue(key []byte, fields ...int64) []byte {
	value := make([]byte, 0, 4*len(fields)+4)
	for _, field := range fields {
		value = binary.AppendVarint(value, field)
	}
	return binary.BigEndian.AppendUint32(value, checksum(key, value))
}

func decodeValue(key, value []byte) ([]int64, error) {
	split := len(value) - 4
	if split < 0 || binary.BigEndian.Uint32(value[split:]) != checksum(key, value[:split]) {
		return nil, fmt.Errorf("key %x fails its checksum", key)
	}
	var fields []int64
	for rest := value[:split]; len(rest) > 0; {
		field, n := binary.Varint(rest)
		if n <= 0 {
			return nil, malformed(key)
		}
		fields, rest = append(fields, field), rest[n:]
	}
	return fields, nil
}

func malformed(key []byte) error { return fmt.Errorf("key %x is malformed", key) }

type checkpoint struct {
	disk   [16]byte
	end    segment.Position
	weight int64
	begun  begun
}

// begun is a batch of which only the ledgers below some id are stored. The zero value is none.
type begun struct {
	end   segment.Position
	below entry.LedgerID
}

func (c checkpoint) fields() []int64 {
	return []int64{
		formatVersion, int64(binary.BigEndian.Uint64(c.disk[:8])), int64(binary.BigEndian.Uint64(c.disk[8:])),
		int64(c.end.Segment), c.end.Offset, c.weight, int64(c.begun.end.Segment), c.begun.end.Offset, int64(c.begun.below),
	}
}

func parseCheckpoint(fields []int64) (checkpoint, error) {
	if len(fields) > 0 && fields[0] > formatVersion {
		return checkpoint{}, fmt.Errorf("%w: index format version %d, and this binary knows only %d", errNewerFormat, fields[0], formatVersion)
	}
	if len(fields) != 9 || fields[0] != formatVersion {
		return checkpoint{}, malformed([]byte(checkpointKey))
	}
	c := checkpoint{end: segment.Position{Segment: uint32(fields[3]), Offset: fields[4]}, weight: fields[5]}
	c.begun = begun{end: segment.Position{Segment: uint32(fields[6]), Offset: fields[7]}, below: entry.LedgerID(fields[8])}
	binary.BigEndian.PutUint64(c.disk[:8], uint64(fields[1]))
	binary.BigEndian.PutUint64(c.disk[8:], uint64(fields[2]))
	return c, nil
}

func (s share) fields() []int64 {
	fields := []int64{0, s.entries, s.bytes, s.first, s.last, s.lastConfirmed, s.holes.latest, s.holes.length, s.holes.period}
	if s.fenced {
		fields[0] = 1
	}
	return fields
}

func parseShare(key []byte, f []int64) (ledgerShare, error) {
	if len(key) != 13 || len(f) != 9 || f[8] < 0 || f[8] > ledger.MaxPeriod {
		return ledgerShare{}, malformed(key)
	}
	return ledgerShare{entry.LedgerID(binary.BigEndian.Uint64(key[1:])), share{
		segment: binary.BigEndian.Uint32(key[9:]), fenced: f[0] == 1, holes: holes{f[6], f[7], f[8]},
		entries: f[1], bytes: f[2], first: f[3], last: f[4], lastConfirmed: f[5],
	}}, nil
}

func runsFields(runs []segment.Run) []int64 {
	fields := make([]int64, 0, runFields*len(runs))
	for _, r := range runs {
		fields = append(fields, r.First, int64(r.Count), int64(r.At.Segment), r.At.Offset, int64(r.Bytes))
	}
	return fields
}

func appendRuns(runs []segment.Run, key []byte, fields []int64) ([]segment.Run, error) {
	if len(fields)%runFields != 0 {
		return nil, malformed(key)
	}
	for f := fields; len(f) > 0; f = f[runFields:] {
		// A reader allocates by the count and the size.
		if f[0] < 0 || f[1] < 1 || f[1] > blockEntries || f[3] < 0 || f[4] < segment.RecordHeaderBytes || f[4] > segment.MaxGroupBytes {
			return nil, malformed(key)
		}
		runs = append(runs, segment.Run{First: f[0], Count: int(f[1]), At: segment.Position{Segment: uint32(f[2]), Offset: f[3]}, Bytes: int(f[4])})
	}
	return runs, nil
}
