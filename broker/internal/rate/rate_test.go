package rate

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func TestLimiterKeepsToItsRateWhateverTheBatches(t *testing.T) {
	for _, test := range []struct {
		limit           Limit
		messages, bytes int
		want            float64
	}{
		{Of(100, 0, time.Second), 1, 1 << 20, 10_100},
		{Of(100, 0, time.Second), 1000, 0, 11},
		{Of(0, 1000, time.Second), 1, 500, 202},
		{Of(100, 1000, time.Second), 1, 100, 1010},
		{Of(3, 0, time.Minute), 1, 0, 8},
	} {
		var l Limiter
		start, passed := time.Unix(1, 0), 0.0
		for now := start; now.Sub(start) <= 100*time.Second; {
			if wait := l.Wait(test.limit, now); wait > 0 {
				now = now.Add(wait)
				continue
			}
			l.Take(test.messages, test.bytes)
			passed++
		}
		if math.Abs(passed-test.want) > 1 {
			t.Errorf("%+v: %v passed", test, passed)
		}
	}
}

func TestBrokersShareATenantsRateFairly(t *testing.T) {
	const limit, flood = 3000, 30_000
	for _, test := range []struct{ offered, want []float64 }{
		{[]float64{flood, 0, 0}, []float64{3000, 0, 0}},
		{[]float64{flood, flood, flood}, []float64{1000, 1000, 1000}},
		{[]float64{flood, flood, 200}, []float64{1400, 1400, 200}},
		{[]float64{2000, 500, 200}, []float64{2000, 500, 200}},
	} {
		now := time.Unix(1, 0)
		var brokers [3]*Tenants
		for i := range brokers {
			brokers[i] = NewTenants(func() time.Time { return now })
		}
		var passed [3]float64
		for step := range 3000 {
			now = now.Add(10 * time.Millisecond)
			for i, b := range brokers {
				for range int(test.offered[i] / 100) {
					if b.Take("t", Amount{Messages: limit}, 1, 0) == 0 && step >= 1000 {
						passed[i]++
					}
				}
				for j, other := range brokers {
					if i != j && step%100 == 30*i+j {
						b.Hear(fmt.Sprint(j), other.Say())
					}
				}
			}
		}
		for i, want := range test.want {
			if got := passed[i] / 20; math.Abs(got-want) > want/50 {
				t.Errorf("offered %v, broker %d passes %v a second; want %v", test.offered, i, got, want)
			}
		}
	}
}
