package segment

import (
	"errors"
	"fmt"
	"io"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
)

// Files is a log's directory, for reading. It is safe for concurrent use.
type Files struct {
	dir      vfs.Dir
	identity Identity
}

// ErrNoLog means that a directory holds no segment.
var ErrNoLog = errors.New("no log")

// Create starts an empty log.
func Create(dir vfs.Dir, identity Identity) (Files, error) {
	files := Files{dir: dir, identity: identity}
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

func (f Files) path(number uint32) string { return f.dir.Path(FileName(number)) }

func (f Files) create(number uint32, previousBytes int64) error {
	header := fileHeader{number: number, previousBytes: previousBytes, identity: f.identity}
	return vfs.WriteFile(f.dir, FileName(number), header.encode())
}

// lastNumber also checks that no segment before it is missing.
func (f Files) lastNumber() (uint32, error) {
	names, err := f.dir.List()
	if err != nil {
		return 0, err
	}
	var last uint32
	for _, name := range names {
		if number, ok := parseFileName(name); ok {
			if last++; number != last {
				return 0, fmt.Errorf("%w: %s is missing", ledger.ErrCorrupt, f.path(last))
			}
		}
	}
	if last == 0 {
		return 0, ErrNoLog
	}
	return last, nil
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
