package latency

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

func TestHistogramCountsEachOfAGroup(t *testing.T) {
	h := NewHistogram(prometheus.NewRegistry(), "took_seconds", "")
	h.Record(250*time.Microsecond, 90)
	h.Record(10*time.Millisecond, 9)
	h.Record(time.Hour, 1)
	h.Record(-time.Second, 1)
	var metric dto.Metric
	if err := h.Write(&metric); err != nil {
		t.Fatal(err)
	}
	within := map[float64]uint64{}
	for _, bucket := range metric.GetHistogram().GetBucket() {
		within[bucket.GetUpperBound()] = bucket.GetCumulativeCount()
	}
	for bound, want := range map[float64]uint64{0.0001: 1, 0.0002: 1, 0.0003: 91, 0.007: 91, 0.01: 100, 100: 100} {
		if within[bound] != want {
			t.Errorf("%d are within %v s; want %d", within[bound], bound, want)
		}
	}
	if got := metric.GetHistogram(); got.GetSampleCount() != 101 || got.GetSampleSum() != 3600.1125 {
		t.Errorf("the count is %d, and the sum %v", got.GetSampleCount(), got.GetSampleSum())
	}
}

func TestQuantilesAreAtMostASeventhTooHigh(t *testing.T) {
	for took := 10 * time.Microsecond; took < 900*time.Second; took += took / 50 {
		h := &Histogram{}
		h.Record(took, 1)
		counts := (&quantiles{of: h}).recent()
		if ratio := millisAt(0.5, &counts) / (took.Seconds() * 1000); ratio < 0.999999 || ratio > 8.0/7 {
			t.Fatalf("%v is shown as %v times that", took, ratio)
		}
	}
}

func TestQuantilesForgetAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry, h := prometheus.NewRegistry(), &Histogram{}
		h.ExportQuantiles(registry, "took", "", nil)
		scrape := func() map[string]float64 {
			families, err := registry.Gather()
			if err != nil {
				t.Fatal(err)
			}
			values := map[string]float64{"count": families[1].GetMetric()[0].GetCounter().GetValue()}
			for _, m := range families[0].GetMetric() {
				values[m.GetLabel()[0].GetValue()] = m.GetGauge().GetValue()
			}
			return values
		}
		h.Record(2*time.Millisecond, 998)
		h.Record(40*time.Millisecond, 1)
		h.Record(time.Second, 1)
		for range 2 {
			if got := scrape(); got["0.5"] != 2 || got["0.99"] != 2 || got["0.999"] != 40 || got["1.0"] != 1000 {
				t.Fatalf("the quantiles are %v", got)
			}
			time.Sleep(markEvery)
		}
		if got := scrape(); !math.IsNaN(got["1.0"]) || got["count"] != 1000 {
			t.Fatalf("a minute on, the quantiles are %v", got)
		}
	})
}
