package segment

import (
	"errors"
	"fmt"
	"io"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
)

// Run is consecutive entries of one ledger that lie side by side in a segment.
type Run struct {
	First int64
	Count int
	At    Position
	Bytes int
}

// Holds reports whether an entry is in the run.
func (r Run) Holds(entryID int64) bool { return r.First <= entryID && entryID-r.First < int64(r.Count) }

// Reader serves one request. It keeps at most one file open.
type Reader struct {
	files  Files
	codec  *codec
	number uint32
	file   vfs.File
	read   int
}

// NewReader returns a reader, which the caller closes.
func (f Files) NewReader() *Reader { return &Reader{files: f, codec: newCodec(f.identity)} }

// BytesRead is how much the reader has taken from files.
func (r *Reader) BytesRead() int { return r.read }

// Close releases the open file.
func (r *Reader) Close() {
	if r.file != nil {
		_ = r.file.Close() // Nothing was written through it.
		r.file = nil
	}
}

// Read returns a run's entries from the given one up to the run's end or the first
// that is damaged. It fails only if it can return none.
func (r *Reader) Read(id entry.LedgerID, run Run, from int64) ([]ledger.Entry, error) {
	data, err := r.bytesOf(run)
	if err != nil {
		return nil, err
	}
	entries := make([]ledger.Entry, 0, run.First+int64(run.Count)-from)
	at := run.At
	for entryID := run.First; run.Holds(entryID); entryID++ {
		record, ok := r.codec.decodeRecord(data, at)
		if !ok || record.Ledger != id || record.ID != entryID {
			break
		}
		if entryID >= from {
			if !record.Intact() {
				break
			}
			entries = append(entries, record.Entry)
		}
		data = data[RecordHeaderBytes+len(record.Data):]
		at.Offset += int64(RecordHeaderBytes + len(record.Data))
	}
	if len(entries) == 0 {
		return nil, r.files.damageAt(at, "a record fails its checksum")
	}
	return entries, nil
}

func (r *Reader) bytesOf(run Run) ([]byte, error) {
	if r.file == nil || r.number != run.At.Segment {
		r.Close()
		file, err := r.files.dir.Open(FileName(run.At.Segment))
		if err != nil {
			return nil, err
		}
		r.file, r.number = file, run.At.Segment
	}
	data := make([]byte, run.Bytes)
	n, err := r.file.ReadAt(data, run.At.Offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("cannot read %s: %w", r.files.path(r.number), err)
	}
	r.read += n
	return data[:n], nil
}
