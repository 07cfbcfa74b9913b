package offload

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	calls, failures *prometheus.CounterVec
	readSeconds     prometheus.Histogram

	uploads, uploadedBytes, readBytes, verified, removed, damaged, waits prometheus.Counter
	garbage                                                              prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer, t *Tier) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: "varve_offload_" + name, Help: help})
	}
	byOperation := func(name, help string) *prometheus.CounterVec {
		counters := with.NewCounterVec(prometheus.CounterOpts{Name: "varve_offload_" + name, Help: help}, []string{"operation"})
		for _, operation := range []string{"put", "read", "size", "remove"} {
			counters.WithLabelValues(operation)
		}
		return counters
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "varve_offload_failing_stores", Help: "Destinations whose last call failed, unless that was to delete."}, t.health.countFailing)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "varve_offload_queued_ledgers", Help: "Ledgers being uploaded or verified, or waiting for that."},
		t.turns.total)
	return &metrics{
		calls:         byOperation("calls_total", "Calls on stores. A put is a whole object."),
		failures:      byOperation("failures_total", "Those of them that failed."),
		uploads:       counter("uploaded_ledgers_total", "Ledgers stored as objects."),
		uploadedBytes: counter("uploaded_bytes_total", "The size of those objects."),
		readBytes:     counter("read_bytes_total", "Bytes asked of stores."),
		verified:      counter("verified_ledgers_total", "Objects that were read back whole, so that their copies on bookies could go."),
		removed:       counter("removed_objects_total", "Objects and abandoned uploads that were deleted."),
		damaged:       counter("damaged_reads_total", "Reads that found an object missing or damaged."),
		waits:         counter("cache_misses_total", "Times that a reader had to wait for a block or an index."),
		garbage:       with.NewGauge(prometheus.GaugeOpts{Name: "varve_offload_garbage_objects", Help: "Objects that the last sweep could not delete."}),
		readSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "varve_offload_read_seconds", Help: "Time until a store begins to answer a read.", Buckets: prometheus.ExponentialBuckets(0.002, 2, 14),
		}),
	}
}

func (m *metrics) observe(operation string, took time.Duration, failed bool) {
	if m.calls.WithLabelValues(operation).Inc(); failed {
		m.failures.WithLabelValues(operation).Inc()
	} else if operation == "read" {
		m.readSeconds.Observe(took.Seconds())
	}
}
