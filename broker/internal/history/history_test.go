package history

import (
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestItKeepsAQuarterOfAnHourOfChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Uint64
		h := Keep(t.Context(), func() Counts {
			n := reads.Add(1)
			return Counts{MessagesIn: float64(10 * n), Confirms: []Bucket{{0, 1, 7}, {1, 2, 3 * n}}}
		})
		time.Sleep(time.Hour + time.Second)
		all := h.After(0)
		last := all[len(all)-1]
		if len(all) != 450 || last.MessagesIn != 10 || len(last.Confirms) != 1 || last.Confirms[0] != (Bucket{1, 2, 3}) {
			t.Fatalf("there are %d periods, and the last is %+v", len(all), last)
		}
		if later := h.After(last.EndMillis - 1); len(later) != 1 {
			t.Fatalf("%d periods end at the last moment", len(later))
		}
	})
}

func TestQuantilesAreOfAllBrokersTimesTogether(t *testing.T) {
	own := []Bucket{{1, 2, 40}, {4, 8, 2}}
	sum := Counts{Confirms: own}
	sum.Add(Counts{Confirms: []Bucket{{0, 1, 20}, {1, 2, 20}, {2, 4, 18}}})
	for q, want := range map[float64]float64{0.5: 1.5, 0.99: 6, 1: 8} {
		if got := *sum.Quantile(q); math.Abs(got-want) > 1e-9 {
			t.Errorf("quantile %v is %v, want %v", q, got, want)
		}
	}
	if own[0].Count != 40 || new(Counts).Quantile(0.5) != nil {
		t.Error("adding has changed a period that is kept, or an empty one has a median")
	}
}
