package stats

import (
	"math"
	"testing"
)

func TestMedianAndSpread(t *testing.T) {
	for _, c := range []struct {
		values         []float64
		median, spread float64
	}{
		{[]float64{7}, 7, 0},
		{[]float64{120, 70, 100}, 100, 0.25},
		{[]float64{9, 1, 3, 5}, 4, 1},
	} {
		if median, spread := Median(c.values), Spread(c.values); median != c.median || spread != c.spread {
			t.Errorf("%v: median %v and spread %v, want %v and %v", c.values, median, spread, c.median, c.spread)
		}
	}
}

func TestPercentile(t *testing.T) {
	var descending []float64
	for value := 1000.0; value >= 1; value-- {
		descending = append(descending, value)
	}
	for percent, want := range map[float64]float64{0: 1, 50: 500, 99: 990, 99.9: 999, 99.95: 1000, 100: 1000} {
		if got := Percentile(descending, percent); got != want {
			t.Errorf("p%v is %v, want %v", percent, got, want)
		}
	}
}

func TestNothingMeasuredIsUnknown(t *testing.T) {
	if !math.IsNaN(Median(nil)) || !math.IsNaN(Spread(nil)) || !math.IsNaN(Percentile(nil, 50)) {
		t.Error("no values gave a number")
	}
}
