package cursor

import (
	"fmt"
	"iter"
	"math"
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/idset"
)

// EncodeSet gives nothing for an empty one.
func EncodeSet(set *roaring64.Bitmap) []byte {
	if set.IsEmpty() {
		return nil
	}
	set.RunOptimize()
	return idset.Encode(set)
}

// DecodeInto adds to a set what EncodeSet gave.
func DecodeInto(set *roaring64.Bitmap, encoded []byte) error {
	if len(encoded) == 0 {
		return nil
	}
	more, err := idset.Decode(encoded)
	if err == nil {
		set.Or(more)
	}
	return err
}

// DecodeEntriesInto is DecodeInto for a set of entries.
func DecodeEntriesInto(set *roaring64.Bitmap, encoded []byte) error {
	if err := DecodeInto(set, encoded); err != nil || set.IsEmpty() {
		return err
	}
	return CheckNumbers(int64(min(set.Maximum(), math.MaxInt64)))
}

// maxNumber is beyond any log, and leaves room to add to.
const maxNumber = 1 << 62

// CheckNumbers reports a stored number that cannot be an entry's.
func CheckNumbers(numbers ...int64) error {
	for _, n := range numbers {
		if n < 0 || n > maxNumber {
			return fmt.Errorf("no entry has the number %d", n)
		}
	}
	return nil
}

// CheckBatchSize reports a stored count of messages that no batch has. A set of so many would be allocated.
func CheckBatchSize(messages uint32) error {
	const beyondAny = 1 << 22
	if messages > beyondAny {
		return fmt.Errorf("no batch has %d messages", messages)
	}
	return nil
}

// Numbers yields a bitmap's members as entry numbers, in order.
func Numbers(bitmap *roaring64.Bitmap) iter.Seq[entry.Number] {
	return func(yield func(entry.Number) bool) {
		for members := bitmap.Iterator(); members.HasNext(); {
			if !yield(entry.Number(members.Next())) {
				return
			}
		}
	}
}

// NextAbsent is the first number at or after n that is not in a set.
func NextAbsent(set *roaring64.Bitmap, n entry.Number) entry.Number {
	const nearby = 4
	for end := n + nearby; n < end; n++ {
		if !set.Contains(uint64(n)) {
			return n
		}
	}
	// One old hole can be followed by a run of millions, so the run's end is found by bisection.
	n--
	rank, longest := set.Rank(uint64(n)), int(set.Maximum()-uint64(n))+1
	return n + entry.Number(sort.Search(longest, func(ahead int) bool {
		return set.Rank(uint64(n)+uint64(ahead))-rank < uint64(ahead)
	}))
}

// LastAbsent is the last number at or before n that is not in a set, or -1.
func LastAbsent(set *roaring64.Bitmap, n entry.Number) entry.Number {
	if n < 0 || !set.Contains(uint64(n)) {
		return n
	}
	rank := set.Rank(uint64(n))
	return n - entry.Number(sort.Search(int(n)+1, func(back int) bool {
		at := uint64(n) - uint64(back)
		return !set.Contains(at) || rank-set.Rank(at) < uint64(back)
	}))
}

// Span is the entries from Start, up to and not including End.
type Span struct{ Start, End entry.Number }

// Spans yields a set's runs, in order.
func Spans(set *roaring64.Bitmap) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for members := set.Iterator(); members.HasNext(); {
			start := entry.Number(members.PeekNext())
			end := NextAbsent(set, start)
			if members.AdvanceIfNeeded(uint64(end)); !yield(Span{start, end}) {
				return
			}
		}
	}
}

func removeFrom(set *roaring64.Bitmap, n entry.Number) {
	if !set.IsEmpty() {
		set.RemoveRange(uint64(n), set.Maximum()+1)
	}
}
