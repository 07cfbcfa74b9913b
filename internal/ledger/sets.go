package ledger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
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

// EncodeSet gives the portable format of 64-bit roaring bitmaps.
func EncodeSet(set *roaring64.Bitmap) []byte {
	encoded, _ := set.MarshalBinary() // It never fails.
	return encoded
}

// DecodeSet undoes EncodeSet.
func DecodeSet(encoded []byte) (*roaring64.Bitmap, error) {
	set, rest, err := CutSet(encoded)
	if err == nil && len(rest) > 0 {
		return nil, fmt.Errorf("a set of ids is followed by %d bytes", len(rest))
	}
	return set, err
}

// CutSet decodes the set that data begins with. The library allocates for as many parts as a set
// claims, and panics later over one that is out of order, so both are checked.
func CutSet(data []byte) (set *roaring64.Bitmap, rest []byte, err error) {
	const countBytes, leastPartBytes = 8, 12
	if len(data) < countBytes || binary.LittleEndian.Uint64(data) > uint64(len(data)/leastPartBytes) {
		return nil, nil, errors.New("a set of ids is cut short")
	}
	set, in := roaring64.New(), bytes.NewReader(data)
	if _, err = set.ReadFrom(in); err == nil {
		err = set.Validate()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("a set of ids is malformed: %w", err)
	}
	return set, data[len(data)-in.Len():], nil
}
