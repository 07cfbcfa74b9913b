package topic

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/varve-io/varve/broker/internal/history"
)

// Totals is the broker's traffic since it started.
func (m *Metrics) Totals() history.Counts {
	read := func(metric prometheus.Metric) (now *dto.Metric) {
		now = &dto.Metric{}
		_ = metric.Write(now) // Counters and histograms never fail.
		return now
	}
	value := func(counter prometheus.Counter) float64 { return read(counter).GetCounter().GetValue() }
	totals := history.Counts{
		MessagesIn: value(m.publishedMessages), BytesIn: value(m.publishedBytes), MessagesOut: value(m.deliveredMessages), BytesOut: value(m.deliveredBytes),
	}
	confirms := read(m.confirmSeconds).GetHistogram()
	var (
		above  float64
		before uint64
	)
	for _, b := range confirms.GetBucket() {
		totals.Confirms = append(totals.Confirms, history.Bucket{Above: above, UpTo: b.GetUpperBound(), Count: b.GetCumulativeCount() - before})
		above, before = b.GetUpperBound(), b.GetCumulativeCount()
	}
	totals.Confirms = append(totals.Confirms, history.Bucket{Above: above, UpTo: 2 * above, Count: confirms.GetSampleCount() - before})
	return totals
}
