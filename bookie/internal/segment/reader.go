package segment

import (
	"errors"
	"fmt"
	"iter"
	"syscall"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
)

// Runs of uncachedRunBytes or more come of large groups, most of which were written around the page cache.
const uncachedRunBytes = 32 << 10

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
	// fetched is what Expect has read.
	fetched   []byte
	fetchedAt Position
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
	entries, at := make([]ledger.Entry, 0, run.First+int64(run.Count)-from), run.At
	for e, end := range r.records(id, run, data) {
		if e.ID >= from {
			if e.ID != from+int64(len(entries)) || !e.Intact() {
				break
			}
			entries = append(entries, e)
		}
		at = end
	}
	if len(entries) == 0 {
		return nil, r.files.damageAt(at, "a record fails its checksum")
	}
	return entries, nil
}

// Intact returns the ids of a run's entries that can be read.
func (r *Reader) Intact(id entry.LedgerID, run Run) (ids []uint64, err error) {
	data, err := r.bytesOf(run)
	if errors.Is(err, ledger.ErrCorrupt) {
		return nil, nil
	}
	for e := range r.records(id, run, data) {
		if e.Intact() {
			ids = append(ids, uint64(e.ID))
		}
	}
	return ids, err
}

// records yields each of a run's entries whose header is intact, and where it ends.
func (r *Reader) records(id entry.LedgerID, run Run, data []byte) iter.Seq2[ledger.Entry, Position] {
	return func(yield func(ledger.Entry, Position) bool) {
		place := func(offset int) Position {
			return Position{Segment: run.At.Segment, Offset: run.At.Offset + int64(offset)}
		}
		for offset := 0; offset < len(data); {
			record, ok := Record{}, false
			if mayStartRecord(data[offset:]) {
				record, ok = r.codec.decodeRecord(data[offset:], place(offset))
			}
			if !ok || record.Kind != KindEntry || record.Ledger != id || !run.Holds(record.ID) {
				offset++
			} else if offset += RecordHeaderBytes + len(record.Data); !yield(record.Entry, place(offset)) {
				return
			}
		}
	}
}

// Expect has the reader fetch runs that it is about to be asked for, in the log's order: with one
// read if they lie close together, and otherwise side by side. A failure is left for Read to meet.
func (r *Reader) Expect(runs []Run) {
	if len(runs) == 0 || r.open(runs[0].At.Segment) != nil {
		return
	}
	span, bytes := runs[0], 0
	for i, run := range runs {
		if run.At.Segment != span.At.Segment || run.At.Offset < span.At.Offset {
			runs = runs[:i]
			break
		}
		span.Bytes, bytes = max(span.Bytes, int(run.At.Offset-span.At.Offset)+run.Bytes), bytes+run.Bytes
	}
	if span.Bytes > bytes+bytes/4 {
		for _, run := range runs {
			vfs.Prefetch(r.file, run.At.Offset, run.Bytes)
		}
		return
	}
	read := vfs.Read
	if bytes/len(runs) >= uncachedRunBytes {
		read = vfs.ReadUncached
	}
	if data, err := read(r.file, span.At.Offset, span.Bytes); err == nil {
		r.fetched, r.fetchedAt, r.read = data, span.At, r.read+len(data)
	}
}

func (r *Reader) open(number uint32) error {
	if r.file != nil && r.number == number {
		return nil
	}
	r.Close()
	file, err := r.files.openFile(FileName(number))
	if errors.Is(err, ledger.ErrCorrupt) {
		return Damage{number, err}
	} else if err != nil {
		return err
	}
	r.file, r.number = file, number
	return nil
}

func (r *Reader) bytesOf(run Run) ([]byte, error) {
	if start := run.At.Offset - r.fetchedAt.Offset; run.At.Segment == r.fetchedAt.Segment && start >= 0 && start+int64(run.Bytes) <= int64(len(r.fetched)) {
		return r.fetched[start:][:run.Bytes], nil
	}
	if err := r.open(run.At.Segment); err != nil {
		return nil, err
	}
	data, err := vfs.Read(r.file, run.At.Offset, run.Bytes)
	if errors.Is(err, syscall.EIO) {
		return nil, r.files.damageAt(run.At, "the disk cannot read what is")
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", r.files.path(r.number), err)
	}
	r.read += len(data)
	return data, nil
}
