package segment

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
)

// Scan visits the groups between two positions that are known to be synced. It fails if any record cannot be told.
func (f Files) Scan(m *Manifest, from, until Position, visit func(Group) error) error {
	s := f.newScanner(from, visit)
	s.synced = until
	return s.scan(m, until)
}

// Verify checks about maxBytes of a segment, from a group on. It reads from the disk where it can, and not from the page
// cache. It returns where the next group starts, which is size at the end.
func (f Files) Verify(from Position, size, maxBytes int64) (Position, error) {
	if _, err := f.header(from.Segment); err != nil {
		return from, err
	}
	file, err := f.openFile(FileName(from.Segment))
	if err != nil {
		return from, err
	}
	defer func() { _ = file.Close() }()
	s := f.newScanner(from, nil)
	vfs.Uncache(file, from.Offset, maxBytes)
	defer func() { vfs.Uncache(file, from.Offset, s.at.Offset-from.Offset) }()
	for s.in.Reset(io.NewSectionReader(file, from.Offset, size-from.Offset)); s.at.Offset < min(size, from.Offset+maxBytes); {
		group, found, err := s.readGroup(size)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, syscall.EIO) {
			return from, err
		}
		if found != sound {
			return from, f.damageAt(s.at, "a checksum fails in the group")
		}
		s.at = group.End
	}
	return s.at, nil
}

type scanner struct {
	files  Files
	codec  *codec
	in     *bufio.Reader
	body   []byte
	at     Position
	synced Position
	visit  func(Group) error
	// lost is told of records that cannot be identified. Unless it fails, what follows them is salvaged.
	lost func(cause error) error
	// flawed has the segments in which damage was seen.
	flawed []uint32
}

func (f Files) newScanner(from Position, visit func(Group) error) *scanner {
	return &scanner{
		files: f, codec: newCodec(f.identity), in: bufio.NewReaderSize(nil, 256<<10), at: from, visit: visit,
		lost: func(cause error) error { return cause },
	}
}

// scan stops where the last whole group ends. If the last file has a torn group at or after synced, that is left out.
func (s *scanner) scan(m *Manifest, until Position) error {
	for number := s.at.Segment; number <= until.Segment; number++ {
		if number != s.at.Segment {
			s.at = Position{Segment: number, Offset: fileHeaderBytes}
		}
		if m.IsRemoved(number) {
			continue
		}
		want, err := max(until.Offset, fileHeaderBytes), error(nil)
		if number != until.Segment {
			want, err = s.files.sealedSize(m, number)
		}
		if err == nil {
			err = s.scanSegment(want, number == until.Segment)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) scanSegment(want int64, isLast bool) error {
	number := s.at.Segment
	if _, err := s.files.header(number); errors.Is(err, ledger.ErrCorrupt) {
		// Each record vouches for itself.
		s.flawed = append(s.flawed, number)
	} else if err != nil {
		return err
	}
	file, err := s.files.openFile(FileName(number))
	if errors.Is(err, ledger.ErrCorrupt) {
		return s.lost(err)
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	if err == nil && size < want {
		s.flawed = append(s.flawed, number)
		err = s.lost(fmt.Errorf("%w: %s has %d bytes, and had %d", ledger.ErrCorrupt, s.files.path(number), size, want))
	}
	if err != nil {
		return err
	}
	return s.scanFile(file, min(size, want), isLast)
}

// flaw is the worst thing found in a group.
type flaw int

const (
	sound       flaw = iota
	damagedData      // Every record is accounted for, but an entry fails its checksum.
	lostRecords      // What was here cannot be told.
)

func (s *scanner) scanFile(file vfs.File, end int64, isLast bool) error {
	s.in.Reset(io.NewSectionReader(file, s.at.Offset, end-s.at.Offset))
	for s.at.Offset < end {
		group, found, err := s.readGroup(end)
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", s.files.path(s.at.Segment), err)
		}
		if found != sound && isLast && !s.at.before(s.synced) {
			if later, err := s.writtenAfter(file, group, end); err != nil || !later {
				return err
			}
		}
		if found != sound && !slices.Contains(s.flawed, s.at.Segment) {
			s.flawed = append(s.flawed, s.at.Segment)
		}
		if found == lostRecords {
			// They may have been fences or confirmed entries, so the bookie can deny neither.
			if err := s.lost(s.files.damageAt(s.at, "records cannot be identified in the group")); err != nil {
				return err
			}
			return s.salvage(file, end)
		}
		// A damaged entry is indexed all the same, so that reading it is an error and not a denial.
		if err := s.visit(group); err != nil {
			return err
		}
		s.at = group.End
	}
	return nil
}

// maxSalvaged bounds the records that salvage passes on at once.
const maxSalvaged = 2048

// salvage visits every record that can still be told, from here to the end of the file.
func (s *scanner) salvage(file vfs.File, end int64) error {
	var adjacent []Placed
	flush := func() error {
		if len(adjacent) == 0 {
			return nil
		}
		group := Group{Records: adjacent, End: s.at}
		adjacent = nil
		return s.visit(group)
	}
	for s.in.Reset(io.NewSectionReader(file, s.at.Offset, end-s.at.Offset)); end-s.at.Offset >= RecordHeaderBytes; {
		header, err := s.in.Peek(RecordHeaderBytes)
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", s.files.path(s.at.Segment), err)
		}
		record, size, ok := Record{}, 0, false
		if mayStartRecord(header) {
			record, size, ok = s.codec.decodeHeader(header, s.at)
		}
		if ok = ok && record.Kind != kindGroup && s.at.Offset+int64(RecordHeaderBytes+size) <= end; !ok || len(adjacent) == maxSalvaged {
			if err := flush(); err != nil {
				return err
			}
		}
		step := 1
		if ok {
			adjacent, step = append(adjacent, record.placed(s.at, size)), RecordHeaderBytes+size
		}
		if _, err := s.in.Discard(step); err != nil {
			return fmt.Errorf("cannot read %s: %w", s.files.path(s.at.Segment), err)
		}
		s.at.Offset += int64(step)
	}
	err := flush()
	s.at.Offset = end
	return err
}

// readGroup leaves the group's End zero if even its header is unreadable.
func (s *scanner) readGroup(end int64) (group Group, found flaw, err error) {
	if end-s.at.Offset < RecordHeaderBytes {
		return group, lostRecords, nil
	}
	if err := s.fill(RecordHeaderBytes); err != nil {
		return group, lostRecords, err
	}
	header, size, ok := s.codec.decodeHeader(s.body, s.at)
	if !ok || header.Kind != kindGroup || header.padding() < 0 || header.padding() > int64(MaxGroupBytes-size) {
		return group, lostRecords, nil
	}
	at := Position{Segment: s.at.Segment, Offset: s.at.Offset + RecordHeaderBytes + header.padding()}
	if group.End = (Position{Segment: at.Segment, Offset: at.Offset + int64(size)}); group.End.Offset > end {
		return group, lostRecords, nil
	}
	if err := s.fill(size + int(header.padding())); err != nil {
		return group, lostRecords, err
	}
	for rest := s.body[header.padding():]; len(rest) > 0; {
		record, ok := s.codec.decodeRecord(rest, at)
		if !ok {
			return group, lostRecords, nil
		}
		if record.Kind == KindEntry && !record.Intact() {
			found = damagedData
		}
		placed := record.placed(at, len(record.Data))
		group.Records = append(group.Records, placed)
		rest, at.Offset = rest[placed.Bytes:], at.Offset+int64(placed.Bytes)
	}
	return group, found, nil
}

func (s *scanner) fill(n int) error {
	s.body = slices.Grow(s.body[:0], n)[:n]
	_, err := io.ReadFull(s.in, s.body)
	return err
}

// writtenAfter reports whether the writer went on after a flawed group, which
// proves that the group had been synced.
func (s *scanner) writtenAfter(file vfs.File, flawed Group, end int64) (bool, error) {
	if flawed.End != (Position{}) {
		return end > flawed.End.Offset, nil
	}
	if end-s.at.Offset > RecordHeaderBytes+MaxGroupBytes {
		return true, nil
	}
	rest := make([]byte, end-s.at.Offset)
	if _, err := file.ReadAt(rest, s.at.Offset); err != nil {
		return false, err
	}
	for i := 1; i+RecordHeaderBytes <= len(rest); i++ {
		if Kind(rest[i+4]) != kindGroup {
			continue
		}
		if _, _, ok := s.codec.decodeHeader(rest[i:], Position{Segment: s.at.Segment, Offset: s.at.Offset + int64(i)}); ok {
			return true, nil
		}
	}
	return false, nil
}
