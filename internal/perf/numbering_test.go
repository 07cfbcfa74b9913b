package perf

import (
	"maps"
	"slices"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"pgregory.net/rapid"
)

func TestNumberingAgreesWithASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stamps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) stamp {
			return stamp{stream: rapid.Uint64Range(0, 2).Draw(t, "stream"), sequence: rapid.Int64Range(0, 40).Draw(t, "sequence")}
		}), 1, 200).Draw(t, "stamps")
		n := newNumbering(1000)
		for burst := range slices.Chunk(stamps, rapid.IntRange(1, 9).Draw(t, "burst")) {
			n.check(burst)
		}

		var expected findings
		seen := map[uint64]map[int64]bool{0: {}, 1: {}, 2: {}}
		for _, s := range stamps {
			numbers := seen[s.stream]
			if numbers[s.sequence] {
				expected.repeated++
			} else if len(numbers) > 0 && s.sequence < slices.Max(slices.Collect(maps.Keys(numbers))) {
				expected.late++
			}
			numbers[s.sequence] = true
		}
		gaps := 0
		for _, numbers := range seen {
			sorted := slices.Sorted(maps.Keys(numbers))
			for i := 1; i < len(sorted); i++ {
				if skipped := sorted[i] - sorted[i-1] - 1; skipped > 0 {
					expected.absent += skipped
					gaps++
				}
			}
		}
		if n.found != expected || n.gaps != gaps {
			t.Fatalf("found %+v with %d gaps; want %+v with %d", n.found, n.gaps, expected, gaps)
		}
	})
}

func TestNumberingIsBounded(t *testing.T) {
	manyStreams, manyGaps := newNumbering(10), newNumbering(10)
	for i := range 100 {
		manyStreams.check([]stamp{{stream: uint64(i)}})
		manyGaps.check([]stamp{{sequence: int64(2 * i)}})
	}
	want(t, "streams", len(manyStreams.streams), 10)
	want(t, "findings with many streams", manyStreams.found, findings{unchecked: 90})
	want(t, "gaps", len(manyGaps.streams[0].gaps), 11)
	want(t, "findings with many gaps", manyGaps.found, findings{absent: 11, unchecked: 88, overflowed: true})
}

func TestAGapIsALossOnlyWhereNothingElseExplainsIt(t *testing.T) {
	for _, c := range []struct {
		circumstances
		overflowed, ordered bool
		doubt               Doubt
	}{
		{circumstances: circumstances{kind: pulsar.Exclusive}, ordered: true},
		{circumstances: circumstances{kind: pulsar.Exclusive}, overflowed: true, ordered: true},
		{circumstances: circumstances{kind: pulsar.Exclusive, named: true, reconnected: true}, ordered: true},
		{circumstances: circumstances{kind: pulsar.Exclusive, reconnected: true}, ordered: true, doubt: StartedAnew},
		{circumstances: circumstances{kind: pulsar.Failover}, ordered: true},
		{circumstances: circumstances{kind: pulsar.Failover, named: true}, doubt: OtherConsumers},
		{circumstances: circumstances{kind: pulsar.Shared, drained: true}},
		{circumstances: circumstances{kind: pulsar.Shared, drained: true}, overflowed: true, doubt: TooManyGaps},
		{circumstances: circumstances{kind: pulsar.Shared, drained: true, named: true}, doubt: OtherConsumers},
		{circumstances: circumstances{kind: pulsar.KeyShared}, doubt: UnderWay},
	} {
		v := judge(findings{absent: 3, overflowed: c.overflowed}, c.circumstances)
		if v.Doubt != c.doubt || (v.Missing != nil) != (c.doubt == NoDoubt) || (v.OutOfOrder != nil) != c.ordered {
			t.Errorf("%+v: the verdict is %+v", c, v)
		}
		if v := judge(findings{}, c.circumstances); v.Missing == nil || *v.Missing != 0 {
			t.Errorf("%+v: with no gap the verdict is %+v", c, v)
		}
	}
}
