package export

import "math"

// folding is how a family's values go together over topics, and over surveys.
type folding int

const (
	summed folding = iota
	greatest
	// counted values are what has been added since the last survey, so that a series never falls when something leaves it.
	counted
	// unshared values are for a subject that is named, and for no remainder.
	unshared
	// countedIfNamed is both of those.
	countedIfNamed
)

type heading struct {
	name, help string
	folding    folding
}

// family is one metric of a T. A value of NaN leaves the series out.
type family[T any] struct {
	heading
	value func(*T) float64
}

func of[T any](name, help string, f folding, value func(*T) float64) family[T] {
	return family[T]{heading{name, help, f}, value}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// Each message that is sent is in one series of these: its subscription's if that is named, and otherwise its topic's.
const (
	outMessages, outMessagesHelp = "pulsar_out_messages_total", "Messages sent to consumers. Without a subscription, those to readers and to subscriptions that are not named."
	outBytes, outBytesHelp       = "pulsar_out_bytes_total", "The bytes of pulsar_out_messages_total."
)

var topicFamilies = append([]family[topicView]{
	of("pulsar_rate_in", "Messages stored a second.", summed, func(v *topicView) float64 { return v.rateOf(messagesIn) }),
	of("pulsar_rate_out", "Messages sent to consumers a second.", summed, func(v *topicView) float64 { return v.rateOf(messagesOut) }),
	of("pulsar_throughput_in", "Bytes stored a second.", summed, func(v *topicView) float64 { return v.rateOf(bytesIn) }),
	of("pulsar_throughput_out", "Bytes sent to consumers a second.", summed, func(v *topicView) float64 { return v.rateOf(bytesOut) }),
	of("pulsar_in_messages_total", "Messages stored.", counted, func(v *topicView) float64 { return v.addedTo(messagesIn) }),
	of("pulsar_in_bytes_total", "Bytes stored, as producers sent them.", counted, func(v *topicView) float64 { return v.addedTo(bytesIn) }),
	of(outMessages, outMessagesHelp, counted, func(v *topicView) float64 { return max(v.addedTo(messagesOut)-v.sentToNamed[messages], 0) }),
	of(outBytes, outBytesHelp, counted, func(v *topicView) float64 { return max(v.addedTo(bytesOut)-v.sentToNamed[bytes], 0) }),

	of("pulsar_producers_count", "Producers that are attached.", summed, func(v *topicView) float64 { return float64(v.Producers) }),
	of("pulsar_consumers_count", "Consumers and readers that are attached.", summed, func(v *topicView) float64 { return float64(v.Consumers) }),
	of("pulsar_subscriptions_count", "Subscriptions, with those of readers.", summed, func(v *topicView) float64 { return float64(len(v.Subscriptions) + v.Readers) }),
	of("varve_topic_over_quota", "Topics whose producers are stopped by a quota or a full disk.", summed, func(v *topicView) float64 { return flag(v.OverQuota) }),

	of("pulsar_msg_backlog", "Entries that are not acknowledged, added up over durable subscriptions.", summed, func(v *topicView) float64 { return v.backlog }),
	of("pulsar_storage_backlog_size", "Bytes from the start of the longest backlog on.", summed, func(v *topicView) float64 { return float64(v.BacklogBytes) }),
	of("pulsar_storage_backlog_age_seconds", "The greatest varve_subscription_backlog_age_seconds.", greatest, func(v *topicView) float64 { return v.ageSeconds }),
	of("pulsar_storage_backlog_quota_limit", "The policy backlog-size, where there is one.", unshared, func(v *topicView) float64 {
		if v.BacklogLimit == 0 {
			return math.NaN()
		}
		return float64(v.BacklogLimit)
	}),
	of("pulsar_storage_size", "Bytes on bookies times the copies that the quorum now asks for, and bytes in objects.", summed, func(v *topicView) float64 {
		return float64(v.BookieBytes*int64(v.Copies) + v.OffloadedBytes)
	}),
	of("pulsar_storage_logical_size", "Bytes of one copy of all that is kept.", summed, func(v *topicView) float64 { return float64(v.StoredBytes) }),
	of("pulsar_storage_offloaded_size", "Bytes of the ledgers that have an object.", summed, func(v *topicView) float64 { return float64(v.OffloadedBytes) }),
	of("pulsar_storage_write_rate", "Entries stored a second.", summed, func(v *topicView) float64 { return v.rateOfAll(bySize, topicTotals) }),
	of("pulsar_storage_write_latency_count", "Entries from producers stored a minute.", summed, func(v *topicView) float64 { return 60 * v.rateOfAll(byLatency, bySize) }),
}, append(
	buckets("pulsar_storage_write_latency_", "took up to this many milliseconds", byLatency, "0_5", "1", "5", "10", "20", "50", "100", "200", "1000"),
	buckets("pulsar_entry_size_", "had up to this many bytes", bySize, "128", "512", "1_kb", "2_kb", "4_kb", "16_kb", "100_kb", "1_mb")...,
)...)

func (f flow) rateOfAll(first, end int) (sum float64) {
	for i := first; i < end; i++ {
		sum += f.rateOf(i)
	}
	return sum
}

// buckets are Pulsar's kind: each is a gauge of entries a minute, and lacks those of the ones before.
// Its manual and its dashboards spell the last differently.
func buckets(prefix, within string, first int, bounds ...string) (all []family[topicView]) {
	bucket := func(name, help string, i int) {
		all = append(all, of(prefix+name, help, summed, func(v *topicView) float64 { return 60 * v.rateOf(first+i) }))
	}
	for i, bound := range bounds {
		bucket("le_"+bound, "Entries a minute that "+within+", and are in no earlier bucket.", i)
	}
	for _, name := range []string{"overflow", "le_overflow"} {
		bucket(name, "Entries a minute that are in no other bucket.", len(bounds))
	}
	return all
}

var subscriptionFamilies = []family[subscriptionView]{
	of("varve_subscription_backlog_age_seconds", "How long the oldest entry that is due and not acknowledged has waited; 0 if there is none.", greatest,
		func(v *subscriptionView) float64 { return v.ageSeconds }),
	of("pulsar_subscription_back_log", "Entries that are not acknowledged. A batch is one.", summed, func(v *subscriptionView) float64 { return float64(v.Entries) }),
	of("pulsar_subscription_back_log_no_delayed", "Those of them that are due.", summed, func(v *subscriptionView) float64 { return float64(v.Entries - v.Delayed) }),
	of("pulsar_subscription_delayed", "Entries that are not yet due.", summed, func(v *subscriptionView) float64 { return float64(v.Delayed) }),
	of("pulsar_subscription_unacked_messages", "Messages that consumers hold.", summed, func(v *subscriptionView) float64 { return float64(v.Unacked) }),
	of("pulsar_subscription_blocked_on_unacked_messages", "Subscriptions whose consumers hold as many as a subscription may.", summed,
		func(v *subscriptionView) float64 { return flag(v.Blocked) }),
	of("pulsar_subscription_consumers_count", "Consumers that are attached.", summed, func(v *subscriptionView) float64 { return float64(v.Consumers) }),
	of("pulsar_subscription_msg_rate_out", "Messages sent a second.", summed, func(v *subscriptionView) float64 { return v.rateOf(messages) }),
	of("pulsar_subscription_msg_throughput_out", "Bytes sent a second.", summed, func(v *subscriptionView) float64 { return v.rateOf(bytes) }),
	of("pulsar_subscription_msg_rate_redeliver", "Messages sent again a second.", summed, func(v *subscriptionView) float64 { return v.rateOf(redelivered) }),
	of(outMessages, outMessagesHelp, countedIfNamed, func(v *subscriptionView) float64 { return v.addedTo(messages) }),
	of(outBytes, outBytesHelp, countedIfNamed, func(v *subscriptionView) float64 { return v.addedTo(bytes) }),
}

const waitingName, waitingHelp = "varve_subscription_waiting", "1 while a subscription has a backlog, with what that waits for."

// subscriptionCost includes the series of waitingName.
var subscriptionCost = len(subscriptionFamilies) + 1

var linkFamilies = []family[linkView]{
	of("pulsar_replication_rate_in", "Messages that come from the other cluster a second.", summed, func(v *linkView) float64 { return v.in.rateOf(messages) }),
	of("pulsar_replication_rate_out", "Messages that it confirms a second.", summed, func(v *linkView) float64 { return v.out.rateOf(messages) }),
	of("pulsar_replication_throughput_in", "Bytes that come from it a second.", summed, func(v *linkView) float64 { return v.in.rateOf(bytes) }),
	of("pulsar_replication_throughput_out", "Bytes that it confirms a second.", summed, func(v *linkView) float64 { return v.out.rateOf(bytes) }),
	of("pulsar_replication_backlog", "Entries that it has yet to confirm.", summed, func(v *linkView) float64 { return float64(v.Entries) }),
	of("pulsar_replication_delay_in_seconds", "The age of the oldest of those.", greatest, func(v *linkView) float64 { return v.ageSeconds }),
	of("pulsar_replication_connected_count", "Topics that are attached there.", summed, func(v *linkView) float64 { return flag(v.Connected) }),
}
