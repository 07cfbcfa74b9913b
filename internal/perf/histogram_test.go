package perf

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestPercentilesAreWithinTheStatedError(t *testing.T) {
	shapes := map[string]func(*rand.Rand) time.Duration{
		"any magnitude": func(r *rand.Rand) time.Duration { return time.Duration(r.Int64() >> r.IntN(63)) },
		"a long tail":   func(r *rand.Rand) time.Duration { return time.Duration(1e6 * math.Exp(2*r.NormFloat64())) },
		"bucket edges": func(r *rand.Rand) time.Duration {
			return time.Duration(128+r.IntN(2))<<r.IntN(55) - time.Duration(r.IntN(2))
		},
		"the longest": func(r *rand.Rand) time.Duration { return math.MaxInt64 - time.Duration(r.IntN(2)) },
	}
	for shape, draw := range shapes {
		for seed := range uint64(50) {
			random := rand.New(rand.NewPCG(seed, 0))
			exact := make([]time.Duration, 1+random.IntN(1<<random.IntN(13)))
			var whole, part histogram
			for i := range exact {
				exact[i] = draw(random)
				[]*histogram{&whole, &part}[random.IntN(2)].record(exact[i])
			}
			whole.add(&part)
			slices.Sort(exact)
			for _, thousandths := range []int{1, 250, 500, 900, 990, 999, 1000} {
				want := exact[int(math.Ceil(float64(len(exact)*thousandths)/1000))-1]
				if got := whole.quantile(int64(thousandths)); (got - want).Abs() > want/256 {
					t.Fatalf("%s, seed %d: quantile %d of %d is %d; want %d", shape, seed, thousandths, len(exact), got, want)
				}
			}
			if got := whole.latency().Max; got != slices.Max(exact) {
				t.Fatalf("%s, seed %d: the maximum is %d; want %d", shape, seed, got, slices.Max(exact))
			}
		}
	}
}

func TestLatencyOfNothingAndOfNegatives(t *testing.T) {
	var h histogram
	if h.latency() != nil {
		t.Fatal("an empty histogram has a latency")
	}
	for _, d := range []time.Duration{math.MinInt64, -1, 90} {
		h.record(d)
	}
	want(t, "latency", *h.latency(), Latency{Mean: 30, P50: 0, P99: 90, P999: 90, Max: 90})
}
