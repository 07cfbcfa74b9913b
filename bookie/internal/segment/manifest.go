package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/idset"
	"github.com/varve-io/varve/internal/ledger"
)

// The manifest is framed as note.go says. Its body, big-endian:
//
//	0   u32  segment, and
//	4   i64  offset, up to which the log is synced
//	12  i64  the bound of limbo, and
//	20  i64  that of a torn write
//	28  u32  count of the segments before the synced one
//	32  u32  count of the ledgers that were shed
//	36  ...  for each segment, u32 number and i64 size
//	..       for each ledger, u32 segment and i64 id
//	..       the fenced ledgers, then the deleted ones: 64-bit roaring bitmaps, portable format
//	..       the cause of limbo, as text
const (
	manifestName  = "manifest"
	manifestMagic = "VARVEMAN"
)

// Manifest is what must outlast a segment. It does not change once it is written.
type Manifest struct {
	// Synced is a position that the log has reached. No flaw before it is a torn tail.
	Synced Position
	// Sealed has the size of each segment before Synced's, except those that were removed.
	Sealed map[uint32]int64
	// Fenced has at least the live ledgers whose fence records were in removed segments.
	Fenced *roaring64.Bitmap
	// Deleted ledgers are fenced for good, and their records are dead.
	Deleted *roaring64.Bitmap
	// Shed ledgers have moved to other bookies. They are fenced, and their records before the given segment are dead.
	Shed  map[entry.LedgerID]uint32
	Limbo Limbo
}

// Limbo bounds the ledgers that may have had records in what the log has lost. It never shrinks:
// those ledgers are closed and refilled, and later ones have higher ids.
type Limbo struct {
	// Below is for records that had been synced, and TornBelow for a last write that may not have been.
	Below, TornBelow entry.LedgerID
	Cause            string
}

// Bound is the first ledger that a writer may add to.
func (l Limbo) Bound() entry.LedgerID { return max(l.Below, l.TornBelow) }

func newManifest() *Manifest {
	return &Manifest{
		Synced: Start, Sealed: map[uint32]int64{}, Fenced: roaring64.New(), Deleted: roaring64.New(), Shed: map[entry.LedgerID]uint32{},
	}
}

// IsRemoved reports whether a segment was given up on purpose.
func (m *Manifest) IsRemoved(number uint32) bool {
	_, kept := m.Sealed[number]
	return number < m.Synced.Segment && !kept
}

// IsDeleted reports whether a ledger has been deleted.
func (m *Manifest) IsDeleted(id entry.LedgerID) bool { return m.Deleted.Contains(uint64(id)) }

// IsDead reports whether a ledger's records in a segment no longer count.
func (m *Manifest) IsDead(id entry.LedgerID, number uint32) bool {
	return m.IsDeleted(id) || number < m.Shed[id] || m.IsRemoved(number)
}

type manifestHeader struct {
	Synced           Position
	Below, TornBelow entry.LedgerID
	Sealed, Shed     uint32
}

type manifestItem struct {
	Segment uint32
	Value   int64
}

func (m *Manifest) encode() []byte {
	var out bytes.Buffer // Writing to it never fails.
	write := func(value any) { _ = binary.Write(&out, binary.BigEndian, value) }
	write(manifestHeader{m.Synced, m.Limbo.Below, m.Limbo.TornBelow, uint32(len(m.Sealed)), uint32(len(m.Shed))})
	for _, number := range slices.Sorted(maps.Keys(m.Sealed)) {
		write(manifestItem{number, m.Sealed[number]})
	}
	for _, id := range slices.Sorted(maps.Keys(m.Shed)) {
		write(manifestItem{m.Shed[id], int64(id)})
	}
	_, _ = m.Fenced.WriteTo(&out)
	_, _ = m.Deleted.WriteTo(&out)
	return append(out.Bytes(), m.Limbo.Cause...)
}

func decodeManifest(body []byte) (*Manifest, error) {
	var (
		header manifestHeader
		item   manifestItem
	)
	m, in := newManifest(), bytes.NewReader(body)
	err := binary.Read(in, binary.BigEndian, &header)
	for i := uint32(0); i < header.Sealed && err == nil; i++ {
		err = binary.Read(in, binary.BigEndian, &item)
		m.Sealed[item.Segment] = item.Value
	}
	for i := uint32(0); i < header.Shed && err == nil; i++ {
		err = binary.Read(in, binary.BigEndian, &item)
		m.Shed[entry.LedgerID(item.Value)] = item.Segment
	}
	rest := body[len(body)-in.Len():]
	for _, set := range []**roaring64.Bitmap{&m.Fenced, &m.Deleted} {
		if err == nil {
			*set, rest, err = idset.Cut(rest)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ledger.ErrCorrupt, err)
	}
	m.Synced, m.Limbo = header.Synced, Limbo{Below: header.Below, TornBelow: header.TornBelow, Cause: string(rest)}
	return m, nil
}

// WriteManifest durably replaces the manifest. It takes one caller at a time.
func (f Files) WriteManifest(m *Manifest) error {
	return f.writeFramed(manifestName, manifestMagic, m.encode())
}

// ReadManifest fails with ledger.ErrCorrupt if it is missing or damaged.
func (f Files) ReadManifest() (*Manifest, error) {
	identity, body, err := f.readFramed(manifestName, manifestMagic)
	if err != nil {
		return nil, err
	}
	if identity != f.identity {
		return nil, fmt.Errorf("%s: %w", f.dir.Path(manifestName), errForeign)
	}
	m, err := decodeManifest(body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.dir.Path(manifestName), err)
	}
	return m, nil
}

// GuessManifest stands in for one that is lost. It takes the files that are there for the whole log.
func (f Files) GuessManifest() (*Manifest, error) {
	numbers, err := f.numbers()
	if err != nil {
		return nil, err
	}
	m := newManifest()
	m.Synced.Segment = numbers[len(numbers)-1]
	for _, number := range numbers[:len(numbers)-1] {
		size, failure := f.fileSize(number)
		m.Sealed[number], err = max(size, fileHeaderBytes), errors.Join(err, failure)
	}
	return m, err
}
