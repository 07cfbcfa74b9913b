package segment

import (
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
)

// Files is a log's directory. It is safe for concurrent use.
type Files struct {
	dir      vfs.Dir
	identity Identity
}

// ErrNoLog means that a directory holds no segment.
var ErrNoLog = errors.New("no log")

// Create starts an empty log.
func Create(dir vfs.Dir, identity Identity) (Files, error) {
	files := Files{dir: dir, identity: identity}
	if err := files.WriteManifest(newManifest()); err != nil {
		return Files{}, err
	}
	return files, files.create(Start.Segment, 0)
}

// Find returns the log that is in dir.
func Find(dir vfs.Dir) (Files, error) {
	files := Files{dir: dir}
	last, err := files.lastNumber()
	if err != nil {
		return Files{}, err
	}
	file, header, err := files.openAny(last)
	if err != nil {
		return Files{}, err
	}
	files.identity = header.identity
	return files, file.Close()
}

// Identity is what the log was created with.
func (f Files) Identity() Identity { return f.identity }

// Dir is where the log is.
func (f Files) Dir() vfs.Dir { return f.dir }

func (f Files) path(number uint32) string { return f.dir.Path(FileName(number)) }

func (f Files) create(number uint32, previousBytes int64) error {
	header := fileHeader{number: number, previousBytes: previousBytes, identity: f.identity}
	return vfs.WriteFile(f.dir, FileName(number), header.encode())
}

// numbers lists the segment files in order. There is at least one.
func (f Files) numbers() (numbers []uint32, err error) {
	names, err := f.dir.List()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if number, ok := parseFileName(name); ok {
			numbers = append(numbers, number)
		}
	}
	if len(numbers) == 0 {
		return nil, ErrNoLog
	}
	return numbers, nil
}

func (f Files) lastNumber() (uint32, error) {
	numbers, err := f.numbers()
	if err != nil {
		return 0, err
	}
	return numbers[len(numbers)-1], nil
}

// Sizes returns the size that each segment should have, in a log that ends at end.
func (f Files) Sizes(m *Manifest, end Position) (map[uint32]int64, error) {
	sizes := maps.Clone(m.Sealed)
	for number := m.Synced.Segment; number < end.Segment; number++ {
		size, err := f.sealedSize(m, number)
		if errors.Is(err, ledger.ErrCorrupt) {
			// The next file's header is damaged, which keeps no entry from being read.
			size, err = f.fileSize(number)
		}
		if err != nil {
			return nil, err
		}
		sizes[number] = size
	}
	sizes[end.Segment] = end.Offset
	return sizes, nil
}

func (f Files) fileSize(number uint32) (int64, error) {
	file, err := f.dir.Open(FileName(number))
	if err != nil {
		return 0, err
	}
	size, err := file.Size()
	return size, errors.Join(err, file.Close())
}

func (f Files) sealedSize(m *Manifest, number uint32) (int64, error) {
	if size, listed := m.Sealed[number]; listed {
		return size, nil
	}
	file, next, err := f.open(number + 1)
	if err != nil {
		return 0, err
	}
	return next.previousBytes, file.Close()
}

// Unlink deletes the files of the segments that a durable manifest says are removed.
// The directory needs no sync: a file that a power cut brings back goes at the next start.
func (f Files) Unlink(m *Manifest) error {
	numbers, err := f.numbers()
	for _, number := range numbers {
		if m.IsRemoved(number) {
			err = errors.Join(err, f.dir.Remove(FileName(number)))
		}
	}
	return err
}

func (f Files) openAny(number uint32) (vfs.File, fileHeader, error) {
	file, err := f.dir.Open(FileName(number))
	if err != nil {
		return nil, fileHeader{}, err
	}
	var (
		encoded [fileHeaderBytes]byte
		header  fileHeader
	)
	if _, err = file.ReadAt(encoded[:], 0); err == nil || errors.Is(err, io.EOF) {
		header, err = decodeFileHeader(&encoded)
	}
	if err != nil {
		_ = file.Close()
		return nil, fileHeader{}, fmt.Errorf("%s: %w", f.path(number), err)
	}
	return file, header, nil
}

func (f Files) open(number uint32) (vfs.File, fileHeader, error) {
	file, header, err := f.openAny(number)
	if err == nil && (header.number != number || header.identity != f.identity) {
		_ = file.Close()
		return nil, fileHeader{}, fmt.Errorf("%w: %s was renamed, or is from another bookie", ledger.ErrCorrupt, f.path(number))
	}
	return file, header, err
}

func (f Files) damageAt(at Position, what string) error {
	return fmt.Errorf("%w: %s at offset %d of %s", ledger.ErrCorrupt, what, at.Offset, f.path(at.Segment))
}
