package segment

import (
	"errors"
	"fmt"
	"log/slog"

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

// Resume visits the groups from a position known to be synced, drops a torn tail,
// and returns the writer that goes on from there. A segment is left for a new one
// once it has segmentBytes.
func (f Files) Resume(m *Manifest, from Position, segmentBytes int64, logger *slog.Logger, visit func(Group) error) (*Writer, error) {
	last, err := f.lastNumber()
	if err != nil {
		return nil, err
	}
	file, _, err := f.open(last)
	if err != nil {
		return nil, err
	}
	w := &Writer{files: f, codec: newCodec(f.identity), segmentBytes: segmentBytes, file: file}
	if err := w.replay(m, from, last, logger, visit); err != nil {
		_ = file.Close()
		return nil, err
	}
	return w, nil
}

func (w *Writer) replay(m *Manifest, from Position, last uint32, logger *slog.Logger, visit func(Group) error) error {
	// A killed process leaves its last writes in the page cache. They must be on
	// disk before anyone is told of them.
	if err := errors.Join(w.file.Sync(), w.files.dir.Sync()); err != nil {
		return err
	}
	size, err := w.file.Size()
	if err != nil {
		return err
	}
	until, synced := Position{Segment: last, Offset: size}, m.Synced
	if synced.before(from) {
		synced = from
	}
	if until.before(synced) {
		return fmt.Errorf("%w: the log ends at offset %d of %s, but had been synced up to offset %d of %s",
			ledger.ErrCorrupt, size, w.files.path(last), synced.Offset, FileName(synced.Segment))
	}
	if w.end, err = w.files.scan(m, from, until, synced, visit); err != nil || w.end.Offset == size {
		return err
	}
	logger.Info("dropping an unfinished write from the end of the log", "file", w.files.path(last), "bytes", size-w.end.Offset)
	if err := w.file.Truncate(w.end.Offset); err != nil {
		return err
	}
	return w.file.Sync()
}

// End is how far the log is synced.
func (w *Writer) End() Position { return w.end }

// Seal has the next group start a new segment.
func (w *Writer) Seal() { w.sealed = true }

// Append writes the records as one group and syncs it. An error is final: after a
// failed fsync Linux marks the pages clean, so a retry would succeed and mean nothing.
func (w *Writer) Append(records []Record) (Group, error) {
	if w.failure != nil {
		return Group{}, w.failure
	}
	group, err := w.append(records)
	if err != nil {
		w.failure = fmt.Errorf("cannot write the log: %w", err)
		// Otherwise a restart could read the group from the page cache and build on it.
		_ = w.file.Truncate(w.end.Offset)
		return Group{}, w.failure
	}
	w.end = group.End
	return group, nil
}

func (w *Writer) append(records []Record) (Group, error) {
	size := 0
	for i := range records {
		size += RecordHeaderBytes + len(records[i].Data)
	}
	if size > MaxGroupBytes {
		panic(fmt.Sprintf("segment: a group of %d bytes", size))
	}
	if w.sealed || w.end.Offset >= w.segmentBytes && len(records) > 0 {
		if err := w.roll(); err != nil {
			return Group{}, err
		}
	}

	w.out.Reset(w.file, w.end.Offset)
	at := w.end
	write := func(r *Record, size int) {
		w.header = w.codec.appendHeader(w.header[:0], r, size, at)
		w.out.Append(w.header)
		w.out.Append(r.Data)
		at.Offset += int64(RecordHeaderBytes + len(r.Data))
	}
	write(&Record{Kind: kindGroup}, size)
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
		_, err = w.Append(nil)
	}
	return errors.Join(err, w.file.Close())
}
