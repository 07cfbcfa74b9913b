package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/varve-io/varve/internal/ledger"
)

// failedName is an empty file that a failed write leaves for the next start.
const failedName = "write-failed"

// Replay says how to take up a log.
type Replay struct {
	Manifest *Manifest
	// From is where to start visiting. Reached is any other position that is known to have been synced.
	From, Reached Position
	// SegmentBytes is the size at which a segment is left for a new one.
	SegmentBytes int64
	Visit        func(Group) error
	// Lost is told that synced records are gone, and Torn that the last write cannot be relied on.
	// Each comes before anything that would hide the evidence from the next start.
	Lost, Torn func(cause error) error
}

// Resumed is a log that is ready for more.
type Resumed struct {
	Writer *Writer
	// Sizes has the size that each segment should have.
	Sizes map[uint32]int64
	// Flawed segments were seen to be damaged, short or missing.
	Flawed []uint32
}

// Resume visits the groups from a position on, and drops a torn tail. It changes no file that is damaged
// in any other way: it salvages what it can, and goes on in a new segment.
func (f Files) Resume(r Replay) (Resumed, error) {
	until, err := f.syncTail()
	if err != nil {
		return Resumed{}, err
	}
	s, lost := f.newScanner(r.From, r.Visit), false
	s.synced = Later(r.Manifest.Synced, Later(r.From, r.Reached))
	s.lost = func(cause error) error {
		lost = true
		return r.Lost(cause)
	}
	if until.before(s.synced) {
		s.flawed = append(s.flawed, until.Segment)
		if err := s.lost(fmt.Errorf("%w: the log ends at offset %d of %s, but had been synced up to offset %d of %s",
			ledger.ErrCorrupt, until.Offset, f.path(until.Segment), s.synced.Offset, FileName(s.synced.Segment))); err != nil {
			return Resumed{}, err
		}
	}
	if err := s.scan(r.Manifest, until); err != nil {
		return Resumed{}, err
	}
	if err := f.heedFailure(r.Torn); err != nil {
		return Resumed{}, err
	}

	resumed := Resumed{Sizes: maps.Clone(r.Manifest.Sealed)}
	for number := r.Manifest.Synced.Segment; number < until.Segment; number++ {
		if resumed.Sizes[number], err = f.sealedSize(r.Manifest, number); err != nil {
			return Resumed{}, err
		}
	}
	end := s.at
	if lost {
		// No position that the index or etcd has heard of may come to mean something else.
		for number := until.Segment + 1; number <= max(r.From.Segment, r.Manifest.Synced.Segment); number++ {
			resumed.Sizes[number] = max(resumed.Sizes[number], fileHeaderBytes)
		}
		if !r.Manifest.IsRemoved(until.Segment) {
			resumed.Sizes[until.Segment] = max(until.Offset, resumed.Sizes[until.Segment], fileHeaderBytes)
		}
		end = Position{Segment: Later(until, s.synced).Segment + 1, Offset: fileHeaderBytes}
		err = f.create(end.Segment, resumed.Sizes[end.Segment-1])
	} else if end.before(until) {
		err = r.Torn(fmt.Errorf("the last %d bytes of %s are an unfinished write", until.Offset-end.Offset, f.path(end.Segment)))
		// The tail proves that the damaged groups before it were synced. Cut off, it would leave the last of them
		// to pass for a torn one at the next start. The next segment's header says where this one ends instead.
		if err == nil && slices.Contains(s.flawed, end.Segment) {
			resumed.Sizes[end.Segment] = end.Offset
			end = Position{Segment: end.Segment + 1, Offset: fileHeaderBytes}
			err = f.create(end.Segment, resumed.Sizes[end.Segment-1])
		}
	}
	if err != nil {
		return Resumed{}, err
	}
	resumed.Flawed = f.addMisshapen(s.flawed, resumed.Sizes)
	resumed.Sizes[end.Segment] = end.Offset
	resumed.Writer, err = f.writerAt(end, end.before(until), r.SegmentBytes)
	return resumed, err
}

// Later is the further of two positions.
func Later(a, b Position) Position {
	if a.before(b) {
		return b
	}
	return a
}

// syncTail returns where the last file ends. A killed process leaves its last writes in
// the page cache, and they must be on disk before anyone is told of them.
func (f Files) syncTail() (Position, error) {
	numbers, err := f.numbers()
	if err != nil {
		return Position{}, err
	}
	end := Position{Segment: numbers[len(numbers)-1]}
	file, err := f.dir.Open(FileName(end.Segment))
	if err != nil {
		return Position{}, err
	}
	end.Offset, err = file.Size()
	return end, errors.Join(err, file.Sync(), f.dir.Sync(), file.Close())
}

func (f Files) heedFailure(torn func(error) error) error {
	file, err := f.dir.Open(failedName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := errors.Join(file.Close(), torn(errors.New("a write to the log failed before this start"))); err != nil {
		return err
	}
	return f.dir.Remove(failedName)
}

func (f Files) addMisshapen(flawed []uint32, sizes map[uint32]int64) []uint32 {
	for number, want := range sizes {
		if size, err := f.fileSize(number); err != nil || size < want {
			flawed = append(flawed, number)
		}
	}
	slices.Sort(flawed)
	return slices.Compact(flawed)
}

func (f Files) writerAt(end Position, truncate bool, segmentBytes int64) (*Writer, error) {
	file, err := f.dir.Open(FileName(end.Segment))
	if err != nil {
		return nil, err
	}
	if truncate {
		if err = file.Truncate(end.Offset); err == nil {
			err = file.Sync()
		}
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return &Writer{files: f, codec: newCodec(f.identity), segmentBytes: segmentBytes, file: file, end: end}, nil
}
