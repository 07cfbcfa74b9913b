package ledger

import (
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// MaxPeriod is the longest after which a bookie's share of a ledger repeats.
const MaxPeriod = maxEnsemble

// Stripes is the entries from first, and before end, of which something holds that repeats with a period.
func Stripes(first, end int64, period int, holds func(id int64) bool) *roaring64.Bitmap {
	entries, all := roaring64.New(), true
	for id := range int64(period) {
		all = all && holds(id)
	}
	switch {
	case first >= end:
	case all:
		entries.AddRange(uint64(first), uint64(end))
	case end > math.MaxUint32 || end-first < 64*int64(period):
		for id := first; id < end; id++ {
			if holds(id) {
				entries.Add(uint64(id))
			}
		}
	default:
		// Words of 64 entries repeat with the same period.
		words := make([]uint64, end/64+1)
		for id := range 64 * int64(period) {
			if holds(id) {
				words[id/64] |= 1 << (id % 64)
			}
		}
		for i := period; i < len(words); i++ {
			words[i] = words[i-period]
		}
		dense := roaring.FromDense(words, false)
		dense.RemoveRange(0, uint64(first))
		if dense.RemoveRange(uint64(end), math.MaxUint32+1); !dense.IsEmpty() {
			entries = roaring64.Roaring32AsRoaring64(dense)
		}
	}
	return entries
}

// Stretch returns the last of the consecutive entries in a set from first, which is one of them.
func Stretch(entries *roaring64.Bitmap, first int64) (last int64) {
	before := entries.Rank(uint64(first))
	unbrokenTo := func(id int64) bool { return entries.Rank(uint64(id))-before == uint64(id-first) }
	last, step := first, int64(1)
	for ; unbrokenTo(last + step); step *= 2 {
		last += step
	}
	for ; step > 0; step /= 2 {
		if unbrokenTo(last + step) {
			last += step
		}
	}
	return last
}
