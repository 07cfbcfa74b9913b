package perf

import (
	"slices"
	"sort"
	"sync"
)

// gap is the sequence numbers from first up to, and not including, end.
type gap struct{ first, end int64 }

// stream has had every number from first up to end, except for its gaps, which are in order.
// Its first is the least that came, since a consumer may join at any point.
type stream struct {
	first, end int64
	gaps       []gap
}

// findings are what a numbering has seen. Whether they show a fault depends on the subscription.
type findings struct {
	absent, repeated, late int64
	// unchecked messages came past a bound.
	unchecked int64
	// overflowed is set once there are too many gaps. Nothing is checked from then on, so absent may be too high.
	overflowed bool
}

func (f *findings) add(other findings) {
	f.absent += other.absent
	f.repeated += other.repeated
	f.late += other.late
	f.unchecked += other.unchecked
	f.overflowed = f.overflowed || other.overflowed
}

// numbering follows the streams of one subscription.
type numbering struct {
	// limit bounds the streams, and also their gaps together.
	limit int

	mu      sync.Mutex
	streams map[uint64]*stream
	gaps    int
	found   findings
}

func newNumbering(limit int) *numbering {
	return &numbering{limit: limit, streams: map[uint64]*stream{}}
}

func (n *numbering) check(stamps []stamp) (repeats int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	earlierRepeats := n.found.repeated
	var s *stream
	for i, next := range stamps {
		if s == nil || next.stream != stamps[i-1].stream {
			s = n.streamOf(next)
		}
		if s == nil || n.found.overflowed {
			n.found.unchecked++
			continue
		}
		before := len(s.gaps)
		s.take(next.sequence, &n.found)
		n.gaps += len(s.gaps) - before
		n.found.overflowed = n.gaps > n.limit
	}
	return n.found.repeated - earlierRepeats
}

// streamOf is nil if there is no room for another.
func (n *numbering) streamOf(next stamp) *stream {
	s := n.streams[next.stream]
	if s == nil && len(n.streams) < n.limit {
		s = &stream{first: next.sequence, end: next.sequence}
		n.streams[next.stream] = s
	}
	return s
}

func (s *stream) take(sequence int64, found *findings) {
	switch {
	case sequence == s.end:
		s.end++
	case sequence > s.end:
		found.absent += sequence - s.end
		s.gaps = append(s.gaps, gap{s.end, sequence})
		s.end = sequence + 1
	case sequence < s.first:
		found.late++
		if skipped := s.first - sequence - 1; skipped > 0 {
			found.absent += skipped
			s.gaps = slices.Insert(s.gaps, 0, gap{sequence + 1, s.first})
		}
		s.first = sequence
	case s.fill(sequence):
		found.late++
		found.absent--
	default:
		found.repeated++
	}
}

// fill returns false if the number is in no gap.
func (s *stream) fill(sequence int64) bool {
	at := sort.Search(len(s.gaps), func(i int) bool { return s.gaps[i].end > sequence })
	if at == len(s.gaps) || s.gaps[at].first > sequence {
		return false
	}
	switch g := s.gaps[at]; {
	case g.end-g.first == 1:
		// Shared consumers fill the oldest gaps, so the front is the short side to move.
		copy(s.gaps[1:], s.gaps[:at])
		s.gaps = s.gaps[1:]
	case sequence == g.first:
		s.gaps[at].first++
	case sequence == g.end-1:
		s.gaps[at].end--
	default:
		s.gaps[at].end = sequence
		s.gaps = slices.Insert(s.gaps, at+1, gap{sequence + 1, g.end})
	}
	return true
}
