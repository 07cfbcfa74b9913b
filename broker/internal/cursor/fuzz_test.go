package cursor

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"pgregory.net/rapid"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/testkit/frugal"
	"github.com/varve-io/varve/internal/testkit/sectiontest"
)

func FuzzCursors(f *testing.F) {
	sectiontest.Subject[*Set]{New: func() *Set { return NewSet(1, func() {}) }, Stored: &statepb.Cursors{}, Use: func(t testing.TB, s *Set, round int) {
		s.Create(fmt.Sprint("s", round%3), entry.Number(round))
		end := s.Reach()
		if err := s.CheckWithin(end); err != nil {
			t.Fatalf("they reach %d: %v", end, err)
		}
		for name, c := range s.All() {
			mark := c.Mark()
			if c.IsAcked(mark) || c.NextUnacked(mark) != mark || c.Backlog(end) < 0 {
				t.Fatalf("%q has mark %d and a backlog of %d", name, mark, c.Backlog(end))
			}
			c.AckedSpans(100)
			c.Failing(1)
			c.Unacked(mark, c.Open(mark).BatchSize)
			c.AckMembers(mark+1, []uint64{5})
			c.CountFailure(mark+1, entry.OneMember(2))
			c.Free(mark+1, entry.OneMember(0), 3)
			c.AckRange(mark+5, mark+50)
			c.Drop(mark + 70_000)
			c.Ack(mark)
			c.SieveFrom(mark + 2)
			c.Edit(func(d *Details) {
				d.Former = []Former{{Until: mark, Properties: map[string]string{"varve.bind.key": "k"}}}
			})
		}
		s.Delete("s1")
	}}.Fuzz(f)
}

func FuzzBitmap(f *testing.F) {
	var set roaring64.Bitmap
	for _, grow := range []func(){
		func() { set.AddMany([]uint64{1, 7, 1 << 20, 1 << 40}) },
		func() { set.AddRange(100, 200_000) },
		func() {
			for n := range uint64(5000) {
				set.Add(1<<30 + 2*n)
			}
		},
	} {
		grow()
		f.Add(EncodeSet(&set))
	}
	// The library would allocate for so many buckets.
	f.Add(binary.LittleEndian.AppendUint64(nil, 1<<40))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var set, again roaring64.Bitmap
		var err error
		if frugal.Check(t, len(encoded), 0, func() { err = DecodeInto(&set, encoded) }); err != nil {
			return
		}
		if err := DecodeInto(&again, EncodeSet(&set)); err != nil || !again.Equals(&set) {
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

// To refuse what the library has written would keep a topic from loading.
func TestEverySetThatIsWrittenIsRead(t *testing.T) {
	near := rapid.Custom(func(t *rapid.T) uint64 {
		return rapid.SampledFrom([]uint64{0, 60_000, 1<<32 - 70_000}).Draw(t, "base") + rapid.Uint64Range(0, 140_000).Draw(t, "offset")
	})
	rapid.Check(t, func(t *rapid.T) {
		var set roaring64.Bitmap
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			var other, read roaring64.Bitmap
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
			if err := DecodeInto(&read, EncodeSet(&set)); err != nil || !read.Equals(&set) {
				t.Fatalf("a set of %d is not read back: %v", set.GetCardinality(), err)
			}
		}
	})
}
