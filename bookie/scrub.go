package bookie

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
)

const (
	scrubNote      = "scrub"
	scrubStepBytes = 4 << 20
	// gentleBytesPerSecond is the pace of a pass that nobody asked for, unless the next would be due before its end.
	gentleBytesPerSecond = 16 << 20
	scrubRetryAfter      = 10 * time.Second
)

// scrubber finds damage. A pass reads the log from end to end. A segment in which that, or anything else, meets
// a flaw is then inspected entry by entry. It lives on the bookie's loop and takes one step at a time.
type scrubber struct {
	b     *Bookie
	every time.Duration // Zero for no pass unless asked.

	saved   scrubState
	unsaved bool
	// at is how far the pass has got in saved.Segment. It ends with segment last.
	at      int64
	last    uint32
	hurried bool
	// suspects wait to be inspected. ledgers is what is left of the first.
	suspects  []uint32
	ledgers   roaring64.IntIterable64
	busy      bool
	timer     loop.Timer
	bytesLeft atomic.Int64
}

// scrubState is stored as a note.
type scrubState struct {
	// Began is when the last pass did. Segment is zero if it has ended.
	Began   time.Time `json:"began"`
	Segment uint32    `json:"segment"`
	// Flawed segments are inspected at each start, and rewritten once all that is in them is intact somewhere.
	Flawed []uint32 `json:"flawed"`
}

func newScrubber(b *Bookie, every time.Duration, flawed []uint32) (*scrubber, error) {
	s := &scrubber{b: b, every: every, last: b.end.Segment}
	if err := b.files.ReadNote(scrubNote, &s.saved); err != nil {
		return nil, err
	}
	if s.saved.Began.IsZero() {
		s.saved.Began, s.unsaved = b.loop.Now(), every > 0
	}
	s.saved.Flawed = slices.DeleteFunc(s.saved.Flawed, func(number uint32) bool { return b.sizes[number] == 0 })
	s.suspects = slices.Compact(slices.Sorted(slices.Values(append(flawed, s.saved.Flawed...))))
	return s, nil
}

func (s *scrubber) suspect(number uint32) {
	if !slices.Contains(s.suspects, number) {
		s.suspects = append(s.suspects, number)
		s.next()
	}
}

// rewritable reports whether a segment is flawed, and compacting it would be the end of that.
func (s *scrubber) rewritable(number uint32) bool {
	return slices.Contains(s.saved.Flawed, number) && !slices.Contains(s.suspects, number) && !s.b.damage.touches(s.b.index.LedgersIn(number))
}

// forget is for segments that are gone.
func (s *scrubber) forget(numbers []uint32) {
	before := len(s.saved.Flawed)
	if s.saved.Flawed = slices.DeleteFunc(s.saved.Flawed, func(number uint32) bool { return slices.Contains(numbers, number) }); len(s.saved.Flawed) < before {
		s.unsaved = true
		s.next()
	}
}

func (s *scrubber) begin(hurried bool) {
	s.saved.Began, s.saved.Segment, s.unsaved = s.b.loop.Now(), segment.Start.Segment, true
	s.at, s.last, s.hurried = 0, s.b.end.Segment, hurried
	s.countLeft()
	s.next()
}

func (s *scrubber) countLeft() {
	left := int64(len(s.suspects))
	for number, size := range s.b.sizes {
		if s.saved.Segment != 0 && s.saved.Segment <= number && number <= s.last {
			left += size
		}
	}
	if s.saved.Segment != 0 {
		left = max(left-s.at, 1)
	}
	s.bytesLeft.Store(left)
}

func (s *scrubber) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

func (s *scrubber) after(wait time.Duration, then func()) {
	s.timer = s.b.loop.After(wait, func() {
		s.timer = nil
		then()
	})
}

func (s *scrubber) next() {
	if s.busy || s.b.stopped != nil {
		return
	}
	s.stopTimer()
	s.countLeft()
	switch {
	case len(s.suspects) > 0 && s.suspects[0] == s.b.end.Segment:
		s.leaveActive()
	case len(s.suspects) > 0:
		s.inspect(s.suspects[0])
	case s.unsaved:
		s.save()
	case s.saved.Segment != 0:
		s.verify()
	case s.every > 0:
		s.after(s.saved.Began.Add(s.every).Sub(s.b.loop.Now()), func() { s.begin(false) })
	}
}

// step does work off the loop. then returns how long to rest.
func step[T any](s *scrubber, work func() (T, error), then func(T, error) time.Duration) {
	s.busy = true
	chore(s.b, work, func(result T, err error) {
		s.busy = false
		if s.b.stopped != nil {
			return
		}
		if err != nil && !errors.Is(err, ledger.ErrCorrupt) {
			s.b.logger.Warn("the scrub is held up", "error", err)
			s.after(scrubRetryAfter, s.next)
		} else if rest := then(result, err); rest > 0 && len(s.suspects) == 0 {
			s.after(rest, s.next)
		} else {
			s.next()
		}
	})
}

func (s *scrubber) save() {
	state := s.saved
	state.Flawed, s.unsaved = slices.Clone(state.Flawed), false
	step(s, func() (any, error) { return nil, s.b.files.WriteNote(scrubNote, state) }, func(any, error) time.Duration { return 0 })
}

func (s *scrubber) verify() {
	numbers := slices.Sorted(maps.Keys(s.b.sizes))
	i, _ := slices.BinarySearch(numbers, s.saved.Segment)
	if i == len(numbers) || numbers[i] > s.last {
		s.saved.Segment, s.unsaved = 0, true
		s.b.reclaimer.rewriteManifest(func(error) { s.b.metrics.scrubs.Inc() }) // An error stops the bookie.
		s.next()
		return
	}
	if numbers[i] != s.saved.Segment {
		s.saved.Segment, s.at = numbers[i], 0
	}
	from, size, began := segment.Position{Segment: s.saved.Segment, Offset: max(s.at, segment.Start.Offset)}, s.b.sizes[s.saved.Segment], s.saved.Began
	step(s, func() (segment.Position, error) { return s.b.files.Verify(from, size, scrubStepBytes) }, func(reached segment.Position, damage error) time.Duration {
		s.b.metrics.scrubbedBytes.Add(float64(reached.Offset - from.Offset))
		if damage != nil && !slices.Contains(s.suspects, from.Segment) {
			s.suspects = append(s.suspects, from.Segment)
		}
		if began != s.saved.Began {
			return 0 // Another pass has begun.
		}
		if s.at = reached.Offset; damage != nil || s.at >= size {
			s.saved.Segment, s.at, s.unsaved = from.Segment+1, 0, true
		}
		if s.hurried || s.every == 0 {
			return 0
		}
		pace := max(gentleBytesPerSecond, 2*float64(sum(s.b.sizes))/s.every.Seconds())
		return time.Duration(float64(reached.Offset-from.Offset) / pace * float64(time.Second))
	})
}

// leaveActive keeps new entries, and repair's copies, out of a file that may not even have a name any more.
func (s *scrubber) leaveActive() {
	s.busy = true
	s.b.core.seal(func(error) { // An error has stopped the bookie.
		s.b.loop.Post(func() {
			s.busy = false
			s.next()
		})
	})
	s.b.writeNext()
}

func (s *scrubber) inspect(number uint32) {
	file, gone := s.b.files.Dir().Path(segment.FileName(number)), s.b.sizes[number] == 0 || s.b.index.Manifest().IsRemoved(number)
	if s.ledgers == nil && !gone {
		s.ledgers = s.b.index.LedgersIn(number).Iterator()
	}
	if gone || !s.ledgers.HasNext() {
		s.suspects, s.ledgers = s.suspects[1:], nil
		if !gone && !slices.Contains(s.saved.Flawed, number) {
			s.saved.Flawed, s.unsaved = append(s.saved.Flawed, number), true
			s.b.metrics.flawedSegments.Inc()
			s.b.logger.Warn("a segment is damaged; `varve repair status` says whether any topic is affected", "file", file, "damaged_entries", s.b.damage.count())
		}
		s.b.reclaimer.reviewSoon()
		s.next()
		return
	}
	id := entry.LedgerID(s.ledgers.Next())
	step(s, func() (*roaring64.Bitmap, error) { return findDamage(s.b.files, s.b.index, id, number) }, func(found *roaring64.Bitmap, _ error) time.Duration {
		if found != nil && !found.IsEmpty() && !s.b.index.Manifest().IsDead(id, number) {
			s.b.damage.add(id, found, file)
		}
		return 0
	})
}
