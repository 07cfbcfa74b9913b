package segment

import (
	"errors"
	"fmt"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
)

// Writer appends groups to a log. It is not safe for concurrent use.
type Writer struct {
	files        Files
	codec        *codec
	segmentBytes int64
	file         vfs.File
	out          vfs.Appender
	header       []byte
	end          Position
	sealed       bool
	failure      error
}

// End is how far the log is synced.
func (w *Writer) End() Position { return w.end }

// Seal has the next group start a new segment.
func (w *Writer) Seal() { w.sealed = true }

// Append writes the records as one group and syncs it. Any error but ledger.ErrFull is
// final: after a failed fsync Linux marks the pages clean, so a retry would succeed and mean nothing.
func (w *Writer) Append(records []Record) (Group, error) {
	if w.failure != nil {
		return Group{}, w.failure
	}
	group, err := w.append(records)
	if err == nil {
		w.end = group.End
		return group, nil
	}
	// Otherwise a restart could read the group from the page cache and build on it.
	if w.file.Truncate(w.end.Offset) == nil && vfs.FoundNoRoom(err) && w.file.Sync() == nil {
		return Group{}, fmt.Errorf("%w: %w", ledger.ErrFull, err)
	}
	w.failure = fmt.Errorf("cannot write the log: %w", err)
	_ = vfs.WriteFile(w.files.dir, failedName, nil) // The disk may be past even this.
	return Group{}, w.failure
}

func (w *Writer) append(records []Record) (Group, error) {
	size := 0
	for i := range records {
		size += RecordHeaderBytes + len(records[i].Data)
	}
	if w.sealed || w.end.Offset >= w.segmentBytes && len(records) > 0 {
		if err := w.roll(); err != nil {
			return Group{}, err
		}
	}

	padding := vfs.Padding(w.end.Offset, RecordHeaderBytes+size)
	if size+padding > MaxGroupBytes {
		panic(fmt.Sprintf("segment: a group of %d bytes", size))
	}

	w.out.Reset(w.file, w.end.Offset)
	at := w.end
	write := func(r *Record, size int) {
		w.header = w.codec.appendHeader(w.header[:0], r, size, at)
		w.out.Append(w.header)
		w.out.Append(r.Data)
		at.Offset += int64(RecordHeaderBytes + len(r.Data))
	}
	write(groupRecord(padding), size)
	w.out.Pad(padding)
	at.Offset += int64(padding)
	placed := make([]Placed, len(records))
	for i := range records {
		placed[i] = records[i].placed(at, len(records[i].Data))
		write(&records[i], len(records[i].Data))
	}
	return Group{Records: placed, End: at}, w.out.Sync()
}

func (w *Writer) roll() error {
	number := w.end.Segment + 1
	if err := w.files.create(number, w.end.Offset); err != nil {
		return err
	}
	next, err := w.files.dir.Open(FileName(number))
	if err != nil {
		return err
	}
	full := w.file
	w.file, w.end, w.sealed = next, Position{Segment: number, Offset: fileHeaderBytes}, false
	return full.Close()
}

// Close ends the log with an empty group, so that later damage to the last real one
// cannot be taken for a torn tail.
func (w *Writer) Close() error {
	var err error
	if w.failure == nil {
		if _, err = w.Append(nil); errors.Is(err, ledger.ErrFull) {
			err = nil
		}
	}
	return errors.Join(err, w.file.Close())
}
