package idset

import (
	"encoding/binary"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"pgregory.net/rapid"

	"github.com/varve-io/varve/internal/testkit/frugal"
)

func FuzzSet(f *testing.F) {
	var set roaring64.Bitmap
	for _, grow := range []func(){
		func() {},
		func() { set.AddMany([]uint64{1, 7, 1 << 20, 1 << 40}) },
		func() { set.AddRange(100, 200_000) },
		func() {
			for n := range uint64(5000) {
				set.Add(1<<30 + 2*n)
			}
		},
	} {
		grow()
		f.Add(Encode(&set))
		set.RunOptimize()
		f.Add(Encode(&set))
	}
	// The library would allocate for so many buckets.
	f.Add(binary.LittleEndian.AppendUint64(nil, 1<<40))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var set *roaring64.Bitmap
		var err error
		if frugal.Check(t, len(encoded), 0, func() { set, err = Decode(encoded) }); err != nil {
			return
		}
		if again, err := Decode(Encode(set)); err != nil || !again.Equals(set) {
			t.Fatalf("it changes on the way back: %v", err)
		}
		if !set.IsEmpty() {
			last, err := set.Select(set.GetCardinality() - 1)
			if err != nil || last != set.Maximum() || set.Rank(set.Minimum()) != 1 || set.Rank(last) != set.GetCardinality() {
				t.Fatalf("its %d members end at %d, and also at %d: %v", set.GetCardinality(), set.Maximum(), last, err)
			}
		}
	})
}

// To refuse what the library has written would keep a topic from loading, or a bookie from starting.
func TestEverySetThatIsWrittenIsRead(t *testing.T) {
	near := rapid.Custom(func(t *rapid.T) uint64 {
		return rapid.SampledFrom([]uint64{0, 60_000, 1<<32 - 70_000}).Draw(t, "base") + rapid.Uint64Range(0, 140_000).Draw(t, "offset")
	})
	rapid.Check(t, func(t *rapid.T) {
		var set roaring64.Bitmap
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			var other roaring64.Bitmap
			start, count := near.Draw(t, "start"), rapid.SampledFrom([]uint64{1, 2, 100, 4096, 4097, 9000}).Draw(t, "count")
			if stride := rapid.Uint64Range(1, 3).Draw(t, "stride"); stride == 1 {
				other.AddRange(start, start+20*count)
			} else {
				for i := range count {
					other.Add(start + i*stride)
				}
			}
			switch rapid.IntRange(0, 6).Draw(t, "operation") {
			case 0:
				set.And(&other)
			case 1:
				set.AndNot(&other)
			case 2:
				set.RemoveRange(0, start)
			case 3:
				set.RemoveRange(start, start+count)
			default:
				set.Or(&other)
			}
			if rapid.Bool().Draw(t, "optimized") {
				set.RunOptimize()
			}
			if read, rest, err := Cut(append(Encode(&set), "rest"...)); err != nil || !read.Equals(&set) || string(rest) != "rest" {
				t.Fatalf("a set of %d is not read back: %v", set.GetCardinality(), err)
			}
		}
	})
}
