package bookie

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varve-io/varve/bookie/internal/segment"
)

type metrics struct {
	records, writtenBytes, readBytes, readErrors, indexRebuilds prometheus.Counter

	queuedCalls prometheus.Gauge
	syncSeconds prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return metrics{
		records:       counter("varve_bookie_records_total", "Entries and fences written to the log."),
		writtenBytes:  counter("varve_bookie_written_bytes_total", "Bytes of records written to the log."),
		readBytes:     counter("varve_bookie_read_bytes_total", "Bytes read from the log."),
		readErrors:    counter("varve_bookie_read_errors_total", "Reads that met damage or an I/O error."),
		indexRebuilds: counter("varve_bookie_index_rebuilds_total", "Times that the index was found damaged and rebuilt."),
		queuedCalls: with.NewGauge(prometheus.GaugeOpts{
			Name: "varve_bookie_queued_calls", Help: "Adds and fences waiting for the next fsync.",
		}),
		syncSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "varve_bookie_sync_seconds", Help: "Time to write and fsync one group.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 2, 16),
		}),
	}
}

func (m metrics) observeGroup(group segment.Group, took time.Duration) {
	m.records.Add(float64(len(group.Records)))
	m.writtenBytes.Add(float64(group.End.Offset - group.Records[0].At.Offset))
	m.syncSeconds.Observe(took.Seconds())
}
