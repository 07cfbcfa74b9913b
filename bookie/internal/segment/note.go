package segment

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
)

// The manifest and the notes are small files beside the segments, each replaced as a whole. Big-endian:
//
//	0   8B   magic
//	8   u32  format version
//	12  16B  cluster id
//	28  16B  disk id
//	44  ...  the body; a note's is JSON
//	..  u32  CRC-32C of the above
//
// They are renamed into place once synced, so they are never torn: any flaw is damage.
const (
	noteMagic    = "VARVENOT"
	framingBytes = 44
)

var errForeign = errors.New("it was renamed, or is from another bookie")

func frame(magic string, identity Identity, body []byte) []byte {
	b := binary.BigEndian.AppendUint32([]byte(magic), formatVersion)
	b = append(append(append(b, identity.Cluster[:]...), identity.Disk[:]...), body...)
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func unframe(magic string, data []byte) (identity Identity, body []byte, err error) {
	if len(data) < framingBytes+4 {
		return identity, nil, fmt.Errorf("%w: it is cut short", ledger.ErrCorrupt)
	}
	if err := checkSealed(magic, data); err != nil {
		return identity, nil, err
	}
	return Identity{Cluster: [16]byte(data[12:28]), Disk: [16]byte(data[28:44])}, data[framingBytes : len(data)-4], nil
}

// checkSealed is for data that starts with a magic and a version, and ends with its checksum. Every later format
// must keep that much, and the size of a segment's header: only the checksum tells a new version from a rotten one.
func checkSealed(magic string, data []byte) error {
	split := len(data) - 4
	if binary.BigEndian.Uint32(data[split:]) != crc32.Checksum(data[:split], castagnoli) || string(data[:len(magic)]) != magic {
		return fmt.Errorf("%w: it fails its checksum", ledger.ErrCorrupt)
	}
	if version := binary.BigEndian.Uint32(data[len(magic):]); version != formatVersion {
		return fmt.Errorf("it has format version %d, and this binary knows only %d", version, formatVersion)
	}
	return nil
}

func (f Files) writeFramed(name, magic string, body []byte) error {
	if err := vfs.WriteFile(f.dir, name, frame(magic, f.identity, body)); err != nil {
		return fmt.Errorf("cannot write %s: %w", f.dir.Path(name), err)
	}
	return nil
}

func (f Files) readFramed(name, magic string) (identity Identity, body []byte, err error) {
	file, err := f.openFile(name)
	if err != nil {
		return identity, nil, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	if err == nil {
		body, err = io.ReadAll(io.NewSectionReader(file, 0, size))
	}
	if err == nil {
		identity, body, err = unframe(magic, body)
	}
	if err != nil {
		return identity, nil, fmt.Errorf("%s: %w", f.dir.Path(name), err)
	}
	return identity, body, nil
}

// openFile takes a file that is missing for damage.
func (f Files) openFile(name string) (vfs.File, error) {
	file, err := f.dir.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", ledger.ErrCorrupt, f.dir.Path(name))
	}
	return file, err
}

// WriteNote durably stores something that the bookie can do without.
func (f Files) WriteNote(name string, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return f.writeFramed(name, noteMagic, body)
}

// ReadNote leaves value as it is if the note is missing, damaged or another log's.
func (f Files) ReadNote(name string, value any) error {
	identity, body, err := f.readFramed(name, noteMagic)
	if errors.Is(err, ledger.ErrCorrupt) || err == nil && identity != f.identity {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, value); err != nil {
		return fmt.Errorf("%s: %w", f.dir.Path(name), err)
	}
	return nil
}
