// Package latency records durations, many at a time, and exports them as Prometheus histograms and as the quantiles
// that Pulsar's dashboards read.
package latency

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// Each decade from 10 µs to 1,000 s is cut at these tenths, so no bound is more than a seventh above the one before.
var (
	keptTenths     = [...]time.Duration{10, 11, 12, 13, 14, 15, 16, 18, 20, 22, 25, 28, 30, 33, 36, 40, 45, 50, 55, 60, 65, 70, 75, 80, 90}
	exportedTenths = []time.Duration{10, 15, 20, 30, 50, 70}
)

const (
	buckets                     = 8 * len(keptTenths)
	leastExported, mostExported = 100 * time.Microsecond, 100 * time.Second
)

var bounds = func() (all [buckets]time.Duration) {
	tenth := time.Microsecond
	for i := range all {
		if all[i] = tenth * keptTenths[i%len(keptTenths)]; (i+1)%len(keptTenths) == 0 {
			tenth *= 10
		}
	}
	return all
}()

func isExported(bucket int) bool {
	return leastExported <= bounds[bucket] && bounds[bucket] <= mostExported && slices.Contains(exportedTenths, keptTenths[bucket%len(keptTenths)])
}

// Histogram is safe for concurrent use. It keeps finer buckets than it exports, for quantiles.
type Histogram struct {
	desc   *prometheus.Desc
	counts [buckets]atomic.Uint64
	// micros is their sum. In nanoseconds it could overflow within days.
	micros atomic.Uint64
}

// NewHistogram registers with registry, which may be nil. The zero Histogram serves for one that is never registered.
func NewHistogram(registry prometheus.Registerer, name, help string) *Histogram {
	h := &Histogram{desc: prometheus.NewDesc(name, help, nil, nil)}
	if registry != nil {
		registry.MustRegister(h)
	}
	return h
}

// Record notes that count things each took this long, at the cost of one.
func (h *Histogram) Record(took time.Duration, count int) {
	bucket, _ := slices.BinarySearch(bounds[:buckets-1], took)
	h.counts[bucket].Add(uint64(count))
	h.micros.Add(uint64(max(took+time.Microsecond/2, 0).Microseconds()) * uint64(count))
}

// Count is how many have been recorded.
func (h *Histogram) Count() (total uint64) {
	for i := range h.counts {
		total += h.counts[i].Load()
	}
	return total
}

// Desc implements prometheus.Metric.
func (h *Histogram) Desc() *prometheus.Desc { return h.desc }

// Write implements prometheus.Metric.
func (h *Histogram) Write(out *dto.Metric) error {
	out.Histogram = &dto.Histogram{SampleSum: new(float64(h.micros.Load()) / 1e6)}
	var total uint64
	for i := range h.counts {
		if total += h.counts[i].Load(); isExported(i) {
			out.Histogram.Bucket = append(out.Histogram.Bucket, &dto.Bucket{UpperBound: new(float64(bounds[i]) / 1e9), CumulativeCount: new(total)})
		}
	}
	out.Histogram.SampleCount = &total
	return nil
}

// Describe implements prometheus.Collector.
func (h *Histogram) Describe(to chan<- *prometheus.Desc) { to <- h.desc }

// Collect implements prometheus.Collector.
func (h *Histogram) Collect(to chan<- prometheus.Metric) { to <- h }
