package segment

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
)

// Scan visits the groups between two positions that are known to be synced.
func (f Files) Scan(m *Manifest, from, until Position, visit func(Group) error) error {
	_, err := f.scan(m, from, until, until, visit)
	return err
}

// scan returns where the last whole group ends. If the last file has a torn group at
// or after synced, that is left out.
func (f Files) scan(m *Manifest, from, until, synced Position, visit func(Group) error) (Position, error) {
	s := &scanner{files: f, codec: newCodec(f.identity), in: bufio.NewReaderSize(nil, 256<<10), at: from, synced: synced, visit: visit}
	for number := from.Segment; number <= until.Segment; number++ {
		if m.IsRemoved(number) {
			continue
		}
		if number != from.Segment {
			s.at = Position{Segment: number, Offset: fileHeaderBytes}
		}
		file, _, err := f.open(number)
		if err != nil {
			return Position{}, err
		}
		end := until.Offset
		if number != until.Segment {
			end, err = f.checkedSize(m, number, file)
		}
		if err == nil {
			err = s.scanFile(file, end, number == until.Segment)
		}
		_ = file.Close() // Nothing was written through it.
		if err != nil {
			return Position{}, err
		}
	}
	return s.at, nil
}

// checkedSize is the size of a sealed segment, unless it has changed.
func (f Files) checkedSize(m *Manifest, number uint32, file vfs.File) (int64, error) {
	want, err := f.sealedSize(m, number)
	if err != nil {
		return 0, err
	}
	size, err := file.Size()
	if err == nil && size != want {
		err = fmt.Errorf("%w: %s has %d bytes, and had %d", ledger.ErrCorrupt, f.path(number), size, want)
	}
	return size, err
}

type scanner struct {
	files  Files
	codec  *codec
	in     *bufio.Reader
	body   []byte
	at     Position
	synced Position
	visit  func(Group) error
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
		if found == lostRecords {
			// They may have been fences or confirmed entries, so the bookie could deny neither.
			return s.files.damageAt(s.at, "records cannot be identified in the group")
		}
		// A damaged entry is indexed all the same, so that reading it is an error and not a denial.
		if err := s.visit(group); err != nil {
			return err
		}
		s.at = group.End
	}
	return nil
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
	if !ok || header.Kind != kindGroup {
		return group, lostRecords, nil
	}
	at := Position{Segment: s.at.Segment, Offset: s.at.Offset + RecordHeaderBytes}
	if group.End = (Position{Segment: at.Segment, Offset: at.Offset + int64(size)}); group.End.Offset > end {
		return group, lostRecords, nil
	}
	if err := s.fill(size); err != nil {
		return group, lostRecords, err
	}
	for rest := s.body; len(rest) > 0; {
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
