package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
)

// The manifest is one file beside the segments, replaced as a whole. Big-endian:
//
//	0   "VARVEMAN"
//	8   u32  format version
//	12  16B  disk id
//	28  u32  segment, and
//	32  i64  offset, up to which the log is synced
//	40  u32  count of the segments before that one; for each, u32 number and i64 size
//	..       the fenced ledgers, then the deleted ones: 64-bit roaring bitmaps, portable format
//	..  u32  CRC-32C of the above
//
// It is renamed into place once synced, so it is never torn: any flaw is damage.
const (
	manifestName    = "manifest"
	manifestMagic   = "VARVEMAN"
	manifestVersion = 1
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
}

func newManifest() *Manifest {
	return &Manifest{Synced: Start, Sealed: map[uint32]int64{}, Fenced: roaring64.New(), Deleted: roaring64.New()}
}

// IsRemoved reports whether a segment was given up on purpose.
func (m *Manifest) IsRemoved(number uint32) bool {
	_, kept := m.Sealed[number]
	return number < m.Synced.Segment && !kept
}

// IsDeleted reports whether a ledger has been deleted.
func (m *Manifest) IsDeleted(id entry.LedgerID) bool { return m.Deleted.Contains(uint64(id)) }

type manifestHeader struct {
	Magic   [8]byte
	Version uint32
	Disk    [16]byte
	Synced  Position
	Sealed  uint32
}

type sealedSegment struct {
	Number uint32
	Bytes  int64
}

func (m *Manifest) encode(disk [16]byte) []byte {
	var out bytes.Buffer // Writing to it never fails.
	_ = binary.Write(&out, binary.BigEndian, manifestHeader{[8]byte([]byte(manifestMagic)), manifestVersion, disk, m.Synced, uint32(len(m.Sealed))})
	for _, number := range slices.Sorted(maps.Keys(m.Sealed)) {
		_ = binary.Write(&out, binary.BigEndian, sealedSegment{number, m.Sealed[number]})
	}
	_, _ = m.Fenced.WriteTo(&out)
	_, _ = m.Deleted.WriteTo(&out)
	return binary.BigEndian.AppendUint32(out.Bytes(), crc32.Checksum(out.Bytes(), castagnoli))
}

func decodeManifest(data []byte, disk [16]byte) (*Manifest, error) {
	var header manifestHeader
	split := max(len(data)-4, 0)
	in := bytes.NewReader(data[:split])
	err := binary.Read(in, binary.BigEndian, &header)
	switch {
	case string(header.Magic[:]) == manifestMagic && header.Version > manifestVersion:
		return nil, fmt.Errorf("it has manifest format version %d, and this binary knows only %d", header.Version, manifestVersion)
	case err != nil || binary.BigEndian.Uint32(data[split:]) != crc32.Checksum(data[:split], castagnoli):
		return nil, fmt.Errorf("%w: it fails its checksum", ledger.ErrCorrupt)
	case header.Disk != disk:
		return nil, fmt.Errorf("%w: it is from another bookie", ledger.ErrCorrupt)
	}
	m := newManifest()
	m.Synced = header.Synced
	for i := uint32(0); i < header.Sealed && err == nil; i++ {
		var sealed sealedSegment
		err = binary.Read(in, binary.BigEndian, &sealed)
		m.Sealed[sealed.Number] = sealed.Bytes
	}
	for _, set := range []*roaring64.Bitmap{m.Fenced, m.Deleted} {
		if err == nil {
			_, err = set.ReadFrom(in)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ledger.ErrCorrupt, err)
	}
	return m, nil
}

// WriteManifest durably replaces the manifest. It takes one caller at a time.
func (f Files) WriteManifest(m *Manifest) error {
	if err := vfs.WriteFile(f.dir, manifestName, m.encode(f.identity.Disk)); err != nil {
		return fmt.Errorf("cannot write %s: %w", f.dir.Path(manifestName), err)
	}
	return nil
}

// ReadManifest also checks that each segment is there, unless it was removed.
func (f Files) ReadManifest() (*Manifest, error) {
	m, err := f.readManifestFile()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", ledger.ErrCorrupt, f.dir.Path(manifestName))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.dir.Path(manifestName), err)
	}
	present, err := f.numbers()
	if err != nil {
		return nil, err
	}
	for number := Start.Segment; number <= max(slices.Max(present), m.Synced.Segment); number++ {
		if _, found := slices.BinarySearch(present, number); !found && !m.IsRemoved(number) {
			return nil, fmt.Errorf("%w: %s is missing", ledger.ErrCorrupt, f.path(number))
		}
	}
	return m, nil
}

func (f Files) readManifestFile() (*Manifest, error) {
	file, err := f.dir.Open(manifestName)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, size))
	if err != nil {
		return nil, err
	}
	return decodeManifest(data, f.identity.Disk)
}
