package latency

import (
	"math"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Quantiles cover what was recorded since the last mark but one, and a scrape sets a mark once the last is this old.
const markEvery = 30 * time.Second

// Dashboards match these as text. A summary of Prometheus's own would write the last as "1".
var quantileLabels = map[string]float64{"0.5": 0.5, "0.75": 0.75, "0.95": 0.95, "0.99": 0.99, "0.999": 0.999, "0.9999": 0.9999, "1.0": 1}

type quantiles struct {
	of                *Histogram
	value, count, sum *prometheus.Desc

	mu           sync.Mutex
	older, newer [buckets]uint64
	marked       time.Time
}

// ExportQuantiles shows the histogram as Pulsar and BookKeeper show theirs: recent quantiles in milliseconds, which are
// NaN while nothing is recorded, with a _count and a _sum. The registry may be nil.
func (h *Histogram) ExportQuantiles(registry prometheus.Registerer, name, help string, labels prometheus.Labels) {
	if registry != nil {
		registry.MustRegister(&quantiles{
			of: h, marked: time.Now(), value: prometheus.NewDesc(name, help, []string{"quantile"}, labels),
			count: prometheus.NewDesc(name+"_count", "How many have been timed for "+name+".", nil, labels),
			sum:   prometheus.NewDesc(name+"_sum", "The milliseconds of all that have been timed for "+name+".", nil, labels),
		})
	}
}

func (q *quantiles) Describe(to chan<- *prometheus.Desc) {
	to <- q.value
	to <- q.count
	to <- q.sum
}

func (q *quantiles) Collect(to chan<- prometheus.Metric) {
	recent := q.recent()
	for label, quantile := range quantileLabels {
		to <- prometheus.MustNewConstMetric(q.value, prometheus.GaugeValue, millisAt(quantile, &recent), label)
	}
	to <- prometheus.MustNewConstMetric(q.count, prometheus.CounterValue, float64(q.of.Count()))
	to <- prometheus.MustNewConstMetric(q.sum, prometheus.CounterValue, float64(q.of.micros.Load())/1e3)
}

func (q *quantiles) recent() (counts [buckets]uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range counts {
		counts[i] = q.of.counts[i].Load()
	}
	if now := time.Now(); now.Sub(q.marked) >= markEvery {
		q.older, q.newer, q.marked = q.newer, counts, now
	}
	for i := range counts {
		counts[i] -= q.older[i]
	}
	return counts
}

// millisAt is the upper bound of the bucket that the quantile falls in.
func millisAt(quantile float64, counts *[buckets]uint64) float64 {
	var total, reached uint64
	for _, count := range counts {
		total += count
	}
	for i, count := range counts {
		if reached += count; count > 0 && float64(reached) >= quantile*float64(total) {
			return float64(bounds[i]) / 1e6
		}
	}
	return math.NaN()
}
