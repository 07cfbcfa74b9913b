package flow

import (
	"slices"
	"testing"
	"time"
)

func TestAStallIsChargedToEveryMessageItHoldsUp(t *testing.T) {
	plan := Schedule{Start: time.Now(), PerSecond: 1}
	afterStall := plan.Start.Add(3 * time.Second)
	got := plan.LatencyMillis([]time.Time{afterStall, afterStall, afterStall})
	if want := []float64{3000, 2000, 1000}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
