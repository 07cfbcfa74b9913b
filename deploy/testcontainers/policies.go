package main

import (
	"fmt"
	"strconv"
	"strings"
)

// limits are the settings that are one number, with Varve's flag and Pulsar's unit. Zero or less is no limit.
var limits = []struct{ setting, flag, unit string }{
	{"maxMessageSize", "max-message-size", "B"},
	{"keepAliveIntervalSeconds", "keep-alive", "s"},
	{"managedLedgerMaxEntriesPerLedger", "ledger-max-entries", ""},
	{"managedLedgerMaxSizePerLedgerMbytes", "ledger-max-bytes", "MiB"},
	{"managedLedgerMaxLedgerRolloverTimeMinutes", "ledger-max-age", "m"},
	{"ttlDurationDefaultInSeconds", "ttl", "s"},
	{"subscriptionExpirationTimeMinutes", "subscription-expiry", "m"},
	{"maxUnackedMessagesPerConsumer", "max-unacked-per-consumer", ""},
	{"maxUnackedMessagesPerSubscription", "max-unacked-per-subscription", ""},
	{"maxProducersPerTopic", "max-producers", ""},
	{"maxConsumersPerTopic", "max-consumers", ""},
	{"maxConsumersPerSubscription", "max-consumers-per-subscription", ""},
	{"maxSubscriptionsPerTopic", "max-subscriptions", ""},
	{"maxTopicsPerNamespace", "max-topics", ""},
	{"maxNumPartitionsPerPartitionedTopic", "max-partitions", ""},
	{"maxNamespacesPerTenant", "tenant-max-namespaces", ""},
	{"brokerMaxConnections", "max-connections", ""},
	{"brokerMaxConnectionsPerIp", "max-connections-per-host", ""},
}

// thresholds are like limits, but zero is at once.
var thresholds = []struct{ setting, flag, unit string }{
	{"managedLedgerOffloadAutoTriggerSizeThresholdBytes", "offload-size", "B"},
	{"managedLedgerOffloadThresholdInSeconds", "offload-age", "s"},
	{"managedLedgerOffloadDeletionLagMs", "offload-lag", "ms"},
}

var switches = []struct{ setting, flag string }{
	{"brokerDeduplicationEnabled", "dedup"},
	{"allowAutoSubscriptionCreation", "auto-create-subscriptions"},
	{"encryptionRequireOnProducer", "encryption-required"},
}

var rates = []struct{ messages, bytes, flag string }{
	{"maxPublishRatePerTopicInMessages", "maxPublishRatePerTopicInBytes", "publish-rate"},
	{"dispatchThrottlingRatePerTopicInMsg", "dispatchThrottlingRatePerTopicInByte", "dispatch-rate"},
	{"dispatchThrottlingRatePerSubscriptionInMsg", "dispatchThrottlingRatePerSubscriptionInByte", "subscription-dispatch-rate"},
}

var alwaysOn = []string{
	"transactionCoordinatorEnabled", "acknowledgmentAtBatchIndexLevelEnabled", "topicLevelPoliciesEnabled",
	"forceDeleteTenantAllowed", "forceDeleteNamespaceAllowed", "exposingBrokerEntryMetadataToClientEnabled",
}

func (t *translation) policies() {
	t.set("cluster", t.text("clusterName", ""))
	t.set("subscription-types", t.text("subscriptionTypesEnabled", ""))
	for _, l := range limits {
		t.set(l.flag, orNone(positive(t.number(l.setting, 0), "", l.unit)))
	}
	for _, l := range thresholds {
		if n := t.number(l.setting, 0); n < 0 {
			t.set(l.flag, "never")
		} else {
			t.set(l.flag, fmt.Sprint(n, l.unit))
		}
	}
	for _, s := range switches {
		t.set(s.flag, strconv.FormatBool(t.isOn(s.setting, false)))
	}
	for _, r := range rates {
		t.set(r.flag, orNone(positive(t.number(r.messages, 0), "", ""), positive(t.number(r.bytes, 0), "bytes=", "B")))
	}
	for _, name := range alwaysOn {
		if t.isOn(name, true) {
			t.note("applied %s: in Varve it is always on")
		} else {
			t.note("IGNORED %s: in Varve it is always on")
		}
	}
	t.set("auto-create-topics", t.autoCreation())
	t.set("retention", t.retention())
	t.set("delete-inactive", t.inactiveDeletion())
	t.set("delayed-delivery", t.delayedDelivery())
	t.set("subscribe-rate", t.subscribeRate())
	t.backlogQuotas()
}

// positive is empty for a number that is not.
func positive(n int64, prefix, unit string) string {
	if n <= 0 {
		return ""
	}
	return prefix + strconv.FormatInt(n, 10) + unit
}

// orNone joins the parts that are not empty.
func orNone(parts ...string) string {
	if joined := strings.Trim(strings.Join(parts, ","), ","); joined != "" {
		return joined
	}
	return "none"
}

func (t *translation) autoCreation() string {
	on := t.isOn("allowAutoTopicCreation", true)
	kind, partitions := t.choice("allowAutoTopicCreationType", "non-partitioned", "partitioned"), t.number("defaultNumPartitions", 1)
	if on && kind == "partitioned" {
		return fmt.Sprint("on,partitions=", partitions)
	}
	return strconv.FormatBool(on)
}

// retention keeps nothing unless both limits allow it, as in Pulsar.
func (t *translation) retention() string {
	minutes, size := t.number("defaultRetentionTimeInMinutes", 0), t.number("defaultRetentionSizeInMB", 0)
	switch {
	case minutes == 0 || size == 0:
		return "none"
	case minutes < 0 && size < 0:
		return "forever"
	}
	return orNone(positive(minutes, "", "m"), positive(size, "", "MiB"))
}

func (t *translation) inactiveDeletion() string {
	const caughtUp = "delete_when_subscriptions_caught_up"
	on := t.isOn("brokerDeleteInactiveTopicsEnabled", true)
	seconds := t.number("brokerDeleteInactiveTopicsMaxInactiveDurationSeconds", t.number("brokerDeleteInactiveTopicsFrequencySeconds", 60))
	mode := t.choice("brokerDeleteInactiveTopicsMode", "delete_when_no_subscriptions", caughtUp)
	switch {
	case !on:
		return "off"
	case mode == caughtUp:
		return fmt.Sprint(seconds, "s,caught-up")
	}
	return fmt.Sprint(seconds, "s")
}

func (t *translation) delayedDelivery() string {
	on, longest := t.isOn("delayedDeliveryEnabled", true), t.number("delayedDeliveryMaxDelayInMillis", 0)
	if !on {
		return "off"
	}
	return orNone("on", positive(longest, "max=", "ms"))
}

func (t *translation) subscribeRate() string {
	count, seconds := t.number("subscribeThrottlingRatePerConsumer", 0), t.number("subscribeRatePeriodPerConsumerInSecond", 30)
	if count <= 0 {
		return "none"
	}
	return fmt.Sprintf("%d,per=%ds", count, seconds)
}

func (t *translation) backlogQuotas() {
	const hold, reject, evict = "producer_request_hold", "producer_exception", "consumer_backlog_eviction"
	quota := func(limit string) string {
		if limit == "" {
			return "none"
		}
		action := t.choice("backlogQuotaDefaultRetentionPolicy", hold, reject, evict)
		return limit + ",then=" + map[string]string{hold: "hold", reject: "reject", evict: "evict"}[action]
	}
	// The older setting wins where it is positive, and may have a fraction.
	const older = "backlogQuotaDefaultLimitGB"
	gib, err := strconv.ParseFloat(t.text(older, "0"), 64)
	if err != nil {
		t.refuse(older, "it is not a number")
	}
	bytes := int64(gib * (1 << 30))
	if bytes <= 0 {
		bytes = t.number("backlogQuotaDefaultLimitBytes", 0)
	}
	t.set("backlog-size", quota(positive(bytes, "", "B")))
	t.set("backlog-age", quota(positive(t.number("backlogQuotaDefaultLimitSecond", 0), "", "s")))
}
