package topic

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/varve-io/varve/broker/internal/history"
	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/latency"
)

// Metrics are totals over all of a broker's topics.
type Metrics struct {
	producers, consumers prometheus.Gauge
	loaded               atomic.Int64

	publishedMessages, publishedBytes                                  prometheus.Counter
	deliveredMessages, deliveredBytes                                  prometheus.Counter
	duplicates, expiredEntries, trimmedLedgers, loads, replayedEntries prometheus.Counter
	acks, redeliveryRequests                                           prometheus.Counter

	compactionRounds, compactionFailures, compactedEntries prometheus.Counter
	transactionConflicts, forgottenTransactions            prometheus.Counter

	openedBatches, overdueEntries, moveFailures prometheus.Counter
	shed, moved                                 *prometheus.CounterVec

	// Published is publishedBytes, for the broker to read.
	Published atomic.Int64

	evictedEntries                                               prometheus.Counter
	throttled, replicatedMessages, replicatedBytes, linkFailures *prometheus.CounterVec
	confirmSeconds                                               *latency.Histogram
	remoteClusters                                               labelCap
}

// What can hold a client back.
const (
	throttledPublish     = "publish-rate"
	throttledTenant      = "tenant-publish-rate"
	throttledDispatch    = "dispatch-rate"
	throttledReplication = "replication-rate"
	throttledSubscribe   = "subscribe-rate"
	throttledQuota       = "backlog-or-storage"
)

// What becomes of a message that a subscription gives up on.
const (
	fateDropped      = "dropped"
	fateDeadLettered = "dead-lettered"
)

// NewMetrics registers with registry, which may be nil.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &Metrics{
		producers:             gauge("varve_producers", "Producers that are attached."),
		consumers:             gauge("varve_consumers", "Consumers and readers that are attached."),
		publishedMessages:     counter("varve_published_messages_total", "Messages confirmed to producers."),
		publishedBytes:        counter("varve_published_bytes_total", "Bytes confirmed to producers, as they sent them."),
		deliveredMessages:     counter("varve_delivered_messages_total", "Messages sent to consumers, repeats included."),
		deliveredBytes:        counter("varve_delivered_bytes_total", "Bytes sent to consumers."),
		acks:                  counter("varve_acks_total", "Message ids acknowledged."),
		redeliveryRequests:    counter("varve_redelivery_requests_total", "Requests from consumers to send messages again."),
		duplicates:            counter("varve_duplicate_messages_total", "Messages that were confirmed without being stored again."),
		expiredEntries:        counter("varve_expired_entries_total", "Entries acknowledged for outliving their time to live, once for each subscription."),
		loads:                 counter("varve_topic_loads_total", "Times that a topic was loaded."),
		trimmedLedgers:        counter("varve_trimmed_ledgers_total", "Ledgers deleted by retention."),
		replayedEntries:       counter("varve_replayed_entries_total", "Entries read at loads to bring deduplication and delays up to date."),
		evictedEntries:        counter("varve_evicted_entries_total", "Entries acknowledged to keep a backlog within its size, once for each subscription."),
		compactionRounds:      counter("varve_compaction_rounds_total", "Rounds of compaction that have been stored."),
		compactionFailures:    counter("varve_compaction_failures_total", "Rounds that have failed, and are tried again."),
		compactedEntries:      counter("varve_compacted_entries_total", "Entries that those rounds have taken in."),
		transactionConflicts:  counter("varve_transaction_conflicts_total", "Acknowledgements in a transaction that were refused, since the message had another."),
		forgottenTransactions: counter("varve_forgotten_transactions_total", "Transactions whose messages were delivered because their coordinator had lost the outcome."),
		openedBatches:         counter("varve_opened_batches_total", "Batches that were decoded for bindings, expiry, limits or moves."),
		overdueEntries:        counter("varve_overdue_entries_total", "Entries taken back from consumers at their ack deadline."),
		moveFailures:          counter("varve_move_failures_total", "Attempts to move messages to another topic that have failed, and are made again."),
		shed: with.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_given_up_messages_total", Help: "Messages that a subscription has given up on.",
		}, []string{"reason", "fate"}),
		moved: with.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_moved_messages_total", Help: "Messages that another topic has confirmed, as dead letters, forwarded or redriven.",
		}, []string{"purpose"}),
		throttled: with.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_throttled_total", Help: "Times that a quota made a client wait, or turned it away.",
		}, []string{"quota"}),
		replicatedMessages: with.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_replicated_messages_total", Help: "Messages that another cluster has confirmed (out), or that came from it and were new (in).",
		}, []string{"direction", "remote_cluster"}),
		replicatedBytes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_replicated_bytes_total", Help: "Their bytes.",
		}, []string{"direction", "remote_cluster"}),
		linkFailures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "varve_replication_failures_total", Help: "Times that a topic could not attach in another cluster, or was cut off from it.",
		}, []string{"remote_cluster"}),
		confirmSeconds: latency.NewHistogram(registry, "varve_confirm_seconds", "Time from a topic's taking an entry from a producer until it is durable."),
	}
	for _, reason := range []queue.Reason{queue.Rejected, queue.DeliveryLimit, queue.Expired, queue.Overflowed, queue.TooLarge} {
		m.shed.WithLabelValues(string(reason), fateDropped)
		m.shed.WithLabelValues(string(reason), fateDeadLettered)
	}
	for _, purpose := range []outbox.Purpose{outbox.DeadLetter, outbox.Forward, outbox.Redrive} {
		m.moved.WithLabelValues(purpose.String())
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "varve_topics", Help: "Topics that are loaded."}, func() float64 { return float64(m.loaded.Load()) })
	return m
}

// ExportPublishLatency shows the time to confirm under Pulsar's name too. The registry may be nil.
func (m *Metrics) ExportPublishLatency(registry prometheus.Registerer, cluster string) {
	m.confirmSeconds.ExportQuantiles(registry, "pulsar_broker_publish_latency", "Recent quantiles of varve_confirm_seconds, in milliseconds.", prometheus.Labels{"cluster": cluster})
}

func (m *Metrics) observeReplicated(direction, cluster string, messages, bytes int) {
	cluster = m.remoteClusters.admit(cluster)
	m.replicatedMessages.WithLabelValues(direction, cluster).Add(float64(messages))
	m.replicatedBytes.WithLabelValues(direction, cluster).Add(float64(bytes))
}

func (m *Metrics) observeConfirmed(messages, bytes int) {
	m.publishedMessages.Add(float64(messages))
	m.publishedBytes.Add(float64(bytes))
	m.Published.Add(int64(bytes))
}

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
