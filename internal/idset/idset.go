// Package idset stores sets of ids as roaring bitmaps, and reads them back without trusting the bytes.
package idset

import (
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

var errMalformed = errors.New("a set of ids is malformed")

// Encode gives the portable format of 64-bit roaring bitmaps.
func Encode(set *roaring64.Bitmap) []byte {
	encoded, _ := set.MarshalBinary() // It never fails.
	return encoded
}

// Decode undoes Encode.
func Decode(encoded []byte) (*roaring64.Bitmap, error) {
	set, rest, err := Cut(encoded)
	if err == nil && len(rest) > 0 {
		return nil, fmt.Errorf("a set of ids is followed by %d bytes", len(rest))
	}
	return set, err
}

// Cut decodes the set that data begins with.
func Cut(data []byte) (set *roaring64.Bitmap, rest []byte, err error) {
	rest, isSound := skipPortable(data)
	if !isSound {
		return nil, nil, errMalformed
	}
	set = roaring64.New()
	if err := set.UnmarshalBinary(data[:len(data)-len(rest)]); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return set, rest, nil
}
