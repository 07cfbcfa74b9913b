package bookie

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/varve-io/varve/internal/latency"
)

// exportAsBookKeeper repeats some metrics under the names that BookKeeper's dashboards read.
// The log is the journal here, so an add to either is the same thing.
func (b *Bookie) exportAsBookKeeper(registry prometheus.Registerer) {
	with, m := promauto.With(registry), &b.metrics
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "bookie_SERVER_STATUS", Help: "1 while the bookie takes messages, and 0 while it is read-only."}, func() float64 {
		if b.Condition().ReadOnly {
			return 0
		}
		return 1
	})
	repeat := func(name, help string, of prometheus.Counter) {
		with.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 {
			var metric dto.Metric
			_ = of.Write(&metric) // A counter's never fails.
			return metric.GetCounter().GetValue()
		})
	}
	repeat("bookie_WRITE_BYTES", "The same as varve_bookie_written_bytes_total.", m.writtenBytes)
	repeat("bookie_READ_BYTES", "The same as varve_bookie_read_bytes_total.", m.readBytes)

	for success, of := range map[string]struct{ syncs, adds, reads *latency.Histogram }{
		"true": {m.syncs.succeeded, m.adds.succeeded, m.reads.succeeded}, "false": {m.syncs.failed, m.adds.failed, m.reads.failed},
	} {
		labels := prometheus.Labels{"success": success}
		count := func(name, help string, of *latency.Histogram) {
			with.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(of.Count()) })
		}
		count("bookkeeper_server_ADD_ENTRY_count", "Entries that were stored, or refused.", of.adds)
		count("bookkeeper_server_READ_ENTRY_count", "Entries that were read, or reads that gave none.", of.reads)
		of.adds.ExportQuantiles(registry, "bookkeeper_server_ADD_ENTRY_REQUEST", "Recent quantiles of varve_bookie_add_seconds, in milliseconds.", labels)
		of.reads.ExportQuantiles(registry, "bookkeeper_server_READ_ENTRY_REQUEST", "Recent quantiles of varve_bookie_read_seconds, in milliseconds.", labels)
		of.adds.ExportQuantiles(registry, "bookie_journal_JOURNAL_ADD_ENTRY", "The same as bookkeeper_server_ADD_ENTRY_REQUEST.", labels)
		of.syncs.ExportQuantiles(registry, "bookie_journal_JOURNAL_SYNC", "Recent quantiles of varve_bookie_sync_seconds, in milliseconds.", labels)
	}
}
