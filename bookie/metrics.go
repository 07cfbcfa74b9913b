package bookie

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/latency"
)

type metrics struct {
	records, writtenBytes, readBytes, readErrors, indexRebuilds prometheus.Counter

	deletedLedgers, removedSegments, compactedBytes, compactionErrors prometheus.Counter

	copiedBytes, shedLedgers, scrubbedBytes, scrubs, flawedSegments prometheus.Counter

	queuedCalls, logBytes prometheus.Gauge
	syncs, adds, reads    outcomes
}

// outcomes keeps failures apart, since a quick refusal would make a bookie look fast.
type outcomes struct{ succeeded, failed *latency.Histogram }

func (o outcomes) record(took time.Duration, count int, err error) {
	if err == nil {
		o.succeeded.Record(took, count)
	} else {
		o.failed.Record(took, count)
	}
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	timed := func(name, help string) outcomes {
		return outcomes{latency.NewHistogram(registry, name, help), &latency.Histogram{}}
	}
	return metrics{
		records:       counter("varve_bookie_records_total", "Entries and fences written to the log."),
		writtenBytes:  counter("varve_bookie_written_bytes_total", "Bytes of records written to the log."),
		readBytes:     counter("varve_bookie_read_bytes_total", "Bytes read from the log."),
		readErrors:    counter("varve_bookie_read_errors_total", "Reads that met damage or an I/O error."),
		indexRebuilds: counter("varve_bookie_index_rebuilds_total", "Times that the index was found damaged and rebuilt."),

		deletedLedgers:   counter("varve_bookie_deleted_ledgers_total", "Ledgers dropped because etcd no longer has them."),
		removedSegments:  counter("varve_bookie_removed_segments_total", "Segment files removed."),
		compactedBytes:   counter("varve_bookie_compacted_bytes_total", "Bytes of live records rewritten so that their segments could go."),
		compactionErrors: counter("varve_bookie_compaction_errors_total", "Compactions put off by a damaged entry, a failed read or a full disk."),

		copiedBytes:    counter("varve_bookie_copied_bytes_total", "Bytes of records fetched from other bookies for repair."),
		shedLedgers:    counter("varve_bookie_shed_ledgers_total", "Ledgers dropped because they have moved to other bookies."),
		scrubbedBytes:  counter("varve_bookie_scrubbed_bytes_total", "Bytes of the log that the scrub found intact."),
		scrubs:         counter("varve_bookie_scrubs_total", "Passes of the scrub that have ended."),
		flawedSegments: counter("varve_bookie_damaged_segments_total", "Segments found damaged, short or missing."),

		logBytes: with.NewGauge(prometheus.GaugeOpts{Name: "varve_bookie_log_bytes", Help: "Size of all segment files."}),
		queuedCalls: with.NewGauge(prometheus.GaugeOpts{
			Name: "varve_bookie_queued_calls", Help: "Adds and fences waiting for the next fsync.",
		}),
		syncs: timed("varve_bookie_sync_seconds", "Time to write and fsync one group."),
		adds:  timed("varve_bookie_add_seconds", "Time from an entry's arrival until it is durable."),
		reads: timed("varve_bookie_read_seconds", "Time from the arrival of a read until its answer, for each entry that it gives."),
	}
}

func (b *Bookie) exportGauges(registry prometheus.Registerer) {
	gauge := func(name, help string, value func() int64) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("varve_bookie_live_bytes", "Bytes of the log that are entries of ledgers not deleted.", func() int64 { return sum(b.index.LiveBytes()) })
	gauge("varve_bookie_damaged_entries", "Entries with no intact copy on this bookie.", b.damage.count)
	gauge("varve_bookie_free_bytes", "Free space on the disk.", func() int64 { return b.Condition().FreeBytes })
	gauge("varve_bookie_read_only", "1 while the disk is too full for new messages.", func() int64 {
		if b.Condition().ReadOnly {
			return 1
		}
		return 0
	})
	b.exportAsBookKeeper(registry)
}

func (m *metrics) observeGroup(group segment.Group) {
	m.records.Add(float64(len(group.Records)))
	if len(group.Records) > 0 {
		m.writtenBytes.Add(float64(group.End.Offset - group.Records[0].At.Offset))
	}
}

func (m *metrics) observeAdds(g group, now time.Time, err error) {
	for i := range g.calls {
		if c := &g.calls[i]; c.offered > 0 {
			m.adds.record(now.Sub(c.arrived), c.offered, cmp.Or(err, c.refusal))
		}
	}
}
