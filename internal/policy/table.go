package policy

import (
	"slices"
	"time"
)

// The names that code refers to.
const (
	NameRetention   = "retention"
	NameInactive    = "delete-inactive"
	NameQuorum      = "quorum"
	NameAffinity    = "bookie-affinity"
	NameReplication = "replication-clusters"
)

// Table is every policy.
var Table = slices.Concat(messaging, schemas, rates, caps, tenancy, storage, offloading, inert)

var messaging = []*Policy{
	{
		Name: NameRetention, Default: "none", Levels: ofTopics, Help: "how much is kept of what every subscription has acknowledged",
		Pulsar: Route{Namespace: "retention", Topic: "retention", Field: "retention_policies"},
		kind:   retentionKind.at(func(e *Effective) *Retention { return &e.Retention }),
	},
	{
		Name: "ttl", Default: "none", Levels: ofTopics, Help: "how long a message may be delivered for, from when it is stored or due",
		Pulsar: Route{
			Namespace: "messageTTL", Topic: "messageTTL", TopicParameter: "messageTTL", Field: "message_ttl_in_seconds", Setting: "ttlDurationDefaultInSeconds",
		},
		kind: durationKind(time.Second).at(func(e *Effective) *time.Duration { return &e.TTL }),
	},
	{
		Name: "dedup", Default: "off", Levels: ofTopics, Help: "store each of a named producer's sequence ids once",
		Pulsar: Route{Namespace: "deduplication", Topic: "deduplicationEnabled", Field: "deduplicationEnabled", Setting: "brokerDeduplicationEnabled"},
		kind:   switchKind.at(func(e *Effective) *bool { return &e.Dedup }),
	},
	{
		Name: "subscription-expiry", Default: "none", Levels: ofTopics, Help: "delete a subscription that has had no consumer for this long",
		Pulsar: Route{
			Namespace: "subscriptionExpirationTime", Topic: "subscriptionExpirationTime", TopicParameter: "subscriptionExpirationTime",
			Field: "subscription_expiration_time_minutes", Setting: "subscriptionExpirationTimeMinutes",
			Refusal: "Invalid value for subscription expiration time",
		},
		kind: durationKind(time.Minute).at(func(e *Effective) *time.Duration { return &e.SubscriptionExpiry }),
	},
	{
		Name: NameInactive, Default: "off", Levels: ofTopics,
		Help:   "delete a topic that has had no client for this long, and has no subscription, or with caught-up no backlog",
		Pulsar: Route{Namespace: "inactiveTopicPolicies", Topic: "inactiveTopicPolicies", Field: "inactive_topic_policies"},
		kind:   inactiveKind.at(func(e *Effective) *Inactive { return &e.Inactive }),
	},
	{
		Name: "delayed-delivery", Default: "on", Levels: ofTopics, Help: "honour the delays of new messages, and refuse those longer than max",
		Pulsar: Route{Namespace: "delayedDelivery", Topic: "delayedDelivery", Field: "delayed_delivery_policies"},
		kind:   delaysKind.at(func(e *Effective) *Delays { return &e.Delays }),
	},
	{
		Name: "compaction-threshold", Default: "none", Levels: noFlag, Help: "compact a topic once it has this much that has not been",
		Pulsar: Route{Namespace: "compactionThreshold", Topic: "compactionThreshold", Put: true, Field: "compaction_threshold"},
		kind:   sizeKind.at(func(e *Effective) *int64 { return &e.CompactionThreshold }),
	},
	{
		Name: "auto-create-topics", Default: "on", Levels: ofNamespaces, Help: "create a topic when a client first uses it",
		Pulsar: Route{Namespace: "autoTopicCreation", Field: "autoTopicCreationOverride", Setting: "allowAutoTopicCreation"},
		kind:   autoTopicsKind.at(func(e *Effective) *AutoTopics { return &e.AutoTopics }),
	},
	{
		Name: "auto-create-subscriptions", Default: "on", Levels: ofTopics, Help: "create a durable subscription when a client first uses it",
		Pulsar: Route{
			Namespace: "autoSubscriptionCreation", Topic: "autoSubscriptionCreation", Field: "autoSubscriptionCreationOverride", Setting: "allowAutoSubscriptionCreation",
		},
		kind: autoSubscriptionsKind.at(func(e *Effective) *bool { return &e.AutoSubscriptions }),
	},
	{
		Name: "subscription-types", Default: "none", Levels: ofTopics, Help: "the only types that consumers may use",
		Pulsar: Route{Namespace: "subscriptionTypesEnabled", Topic: "subscriptionTypesEnabled", Field: "subscription_types_enabled"},
		kind:   listKind("Exclusive", "Failover", "Shared", "Key_Shared").at(func(e *Effective) *List { return &e.SubscriptionTypes }),
	},
	{
		Name: "subscription-role-prefix", Default: "off", Levels: ofNamespaces, Help: "a role may use only the subscriptions whose names start with its own",
		Pulsar: Route{Namespace: "subscriptionAuthMode", Applied: true, Field: "subscription_auth_mode"},
		kind:   rolePrefixKind.at(func(e *Effective) *bool { return &e.RolePrefixesName }),
	},
	{
		Name: "encryption-required", Default: "off", Levels: ofNamespaces, Help: "refuse messages that their producer has not encrypted",
		Pulsar: Route{Namespace: "encryptionRequired", Applied: true, Field: "encryption_required"},
		kind:   switchKind.at(func(e *Effective) *bool { return &e.EncryptionRequired }),
	},
}

var rates = []*Policy{
	{
		Name: "publish-rate", Default: "none", Levels: ofTopics, Help: "what each topic or partition takes in a second",
		Pulsar: Route{Namespace: "publishRate", Topic: "publishRate", Field: "publishMaxMessageRate", ByCluster: true},
		kind:   publishRateKind.at(func(e *Effective) *Rate { return &e.PublishRate }),
	},
	{
		Name: "dispatch-rate", Default: "none", Levels: ofTopics, Help: "what each topic or partition sends to all its consumers in a second",
		Pulsar: Route{Namespace: "dispatchRate", Topic: "dispatchRate", Field: "topicDispatchRate", ByCluster: true},
		kind:   dispatchRateKind.at(func(e *Effective) *Rate { return &e.DispatchRate }),
	},
	{
		Name: "subscription-dispatch-rate", Default: "none", Levels: ofTopics, Help: "the same for each subscription",
		Pulsar: Route{Namespace: "subscriptionDispatchRate", Topic: "subscriptionDispatchRate", Field: "subscriptionDispatchRate", ByCluster: true},
		kind:   dispatchRateKind.at(func(e *Effective) *Rate { return &e.SubscriptionRate }),
	},
	{
		Name: "replication-rate", Default: "none", Levels: noFlag, Help: "the same for each other cluster",
		Pulsar: Route{Namespace: "replicatorDispatchRate", Topic: "replicatorDispatchRate", Field: "replicatorDispatchRate", ByCluster: true},
		kind:   dispatchRateKind.at(func(e *Effective) *Rate { return &e.ReplicationRate }),
	},
	{
		Name: "subscribe-rate", Default: "none", Levels: ofTopics, Help: "how often a consumer, known by its host and name, may attach in a second",
		Pulsar: Route{Namespace: "subscribeRate", Topic: "subscribeRate", Field: "clusterSubscribeRate", ByCluster: true},
		kind:   subscribeRateKind.at(func(e *Effective) *Rate { return &e.SubscribeRate }),
	},
	{
		Name: "backlog-size", Default: "none", Levels: ofTopics, Help: "the most that a subscription may leave unacknowledged",
		Pulsar: Route{Namespace: "backlogQuota", Topic: "backlogQuota", QuotaType: "destination_storage", Field: "backlog_quota_map"},
		kind:   backlogSizeKind.at(func(e *Effective) *Quota[int64] { return &e.BacklogSize }),
	},
	{
		Name: "backlog-age", Default: "none", Levels: ofTopics, Help: "the longest that it may leave a message unacknowledged",
		Pulsar: Route{Namespace: "backlogQuota", Topic: "backlogQuota", QuotaType: "message_age", Field: "backlog_quota_map"},
		kind:   backlogAgeKind.at(func(e *Effective) *Quota[time.Duration] { return &e.BacklogAge }),
	},
}

var caps = []*Policy{
	{
		Name: "max-unacked-per-consumer", Default: "50000", Levels: ofTopics, Help: "stop sending to a Shared or Key_Shared consumer that holds this many messages",
		Pulsar: Route{
			Namespace: "maxUnackedMessagesPerConsumer", Topic: "maxUnackedMessagesOnConsumer",
			Field: "max_unacked_messages_per_consumer", Setting: "maxUnackedMessagesPerConsumer",
		},
		kind: countKind.at(func(e *Effective) *int64 { return &e.MaxUnackedOfConsumer }),
	},
	{
		Name: "max-unacked-per-subscription", Default: "200000", Levels: ofTopics, Help: "the same for all of a subscription's consumers together",
		Pulsar: Route{
			Namespace: "maxUnackedMessagesPerSubscription", Topic: "maxUnackedMessagesOnSubscription",
			Field: "max_unacked_messages_per_subscription", Setting: "maxUnackedMessagesPerSubscription",
		},
		kind: countKind.at(func(e *Effective) *int64 { return &e.MaxUnackedOfSubscription }),
	},
	{
		Name: "max-producers", Default: "none", Levels: ofTopics, Help: "the most producers of a topic or partition",
		Pulsar: Route{Namespace: "maxProducersPerTopic", Topic: "maxProducers", Field: "max_producers_per_topic", Setting: "maxProducersPerTopic"},
		kind:   countKind.at(func(e *Effective) *int64 { return &e.MaxProducers }),
	},
	{
		Name: "max-consumers", Default: "none", Levels: ofTopics, Help: "the most consumers and readers of a topic or partition",
		Pulsar: Route{Namespace: "maxConsumersPerTopic", Topic: "maxConsumers", Field: "max_consumers_per_topic", Setting: "maxConsumersPerTopic"},
		kind:   countKind.at(func(e *Effective) *int64 { return &e.MaxConsumers }),
	},
	{
		Name: "max-consumers-per-subscription", Default: "none", Levels: ofTopics, Help: "the most consumers of a subscription",
		Pulsar: Route{
			Namespace: "maxConsumersPerSubscription", Topic: "maxConsumersPerSubscription",
			Field: "max_consumers_per_subscription", Setting: "maxConsumersPerSubscription",
		},
		kind: countKind.at(func(e *Effective) *int64 { return &e.MaxConsumersOfSubscription }),
	},
	{
		Name: "max-subscriptions", Default: "none", Levels: ofTopics, Help: "the most durable subscriptions of a topic",
		Pulsar: Route{
			Namespace: "maxSubscriptionsPerTopic", Topic: "maxSubscriptionsPerTopic", Field: "max_subscriptions_per_topic", Setting: "maxSubscriptionsPerTopic",
		},
		kind: countKind.at(func(e *Effective) *int64 { return &e.MaxSubscriptions }),
	},
	{
		Name: "max-message-size", Default: "none", Levels: noFlag, Help: "the largest message, batch or chunk, where that is less than the broker's flag",
		Pulsar: Route{Topic: "maxMessageSize"},
		kind:   sizeKind.at(func(e *Effective) *int64 { return &e.MaxMessageBytes }),
	},
	{
		Name: "max-topics", Default: "none", Levels: ofNamespaces, Help: "the most topics of a namespace, counting each partition",
		Pulsar: Route{
			Namespace: "maxTopicsPerNamespace", Applied: true, Field: "max_topics_per_namespace", Setting: "maxTopicsPerNamespace",
			Refusal: "maxTopicsPerNamespace must be 0 or more",
		},
		kind: countKind.at(func(e *Effective) *int64 { return &e.MaxTopics }),
	},
	{
		Name: "max-partitions", Default: "none", Levels: ofNamespaces, Help: "the most partitions of a topic",
		Pulsar: Route{Setting: "maxNumPartitionsPerPartitionedTopic"},
		kind:   countKind.at(func(e *Effective) *int64 { return &e.MaxPartitions }),
	},
	{
		Name: "max-connections", Default: "50000", Levels: ofBrokers, Help: "the most connections to each port of a broker",
		Pulsar: Route{Setting: "brokerMaxConnections"},
		kind:   countKind.at(func(e *Effective) *int64 { return &e.MaxConnections }),
	},
	{
		Name: "max-connections-per-host", Default: "none", Levels: ofBrokers, Help: "the most Pulsar and gRPC connections from one IP address",
		Pulsar: Route{Setting: "brokerMaxConnectionsPerIp"},
		kind:   countKind.at(func(e *Effective) *int64 { return &e.MaxConnectionsOfHost }),
	},
	{
		Name: "max-connections-per-role", Default: "none", Levels: ofBrokers, Help: "the most of those with one role",
		kind: countKind.at(func(e *Effective) *int64 { return &e.MaxConnectionsOfRole }),
	},
}

var tenancy = []*Policy{
	{
		Name: "tenant-publish-rate", Default: "none", Levels: ofTenants, Help: "what all of a tenant's topics take in a second, on all brokers",
		kind: publishRateKind.at(func(e *Effective) *Rate { return &e.TenantPublishRate }),
	},
	{
		Name: "tenant-storage", Default: "none", Levels: ofTenants, Help: "hold a tenant's producers while one copy of its topics is larger than this",
		kind: sizeKind.at(func(e *Effective) *int64 { return &e.TenantStorageBytes }),
	},
	{
		Name: "tenant-max-namespaces", Default: "1000", Levels: ofTenants, Help: "the most namespaces of a tenant",
		Pulsar: Route{Setting: "maxNamespacesPerTenant"},
		kind:   countKind.at(func(e *Effective) *int64 { return &e.TenantMaxNamespaces }),
	},
	{
		Name: "tenant-max-topics", Default: "none", Levels: ofTenants, Help: "the most topics of a tenant, counting each partition",
		kind: countKind.at(func(e *Effective) *int64 { return &e.TenantMaxTopics }),
	},
}

var storage = []*Policy{
	{
		Name: NameQuorum, Default: "none", Levels: noFlag, Help: "the ensemble, write quorum and ack quorum of new ledgers, in place of the broker's",
		Pulsar: Route{Namespace: "persistence", Topic: "persistence", Field: "persistence"},
		kind:   quorumKind.at(func(e *Effective) *Quorum { return &e.Quorum }),
	},
	{
		Name: NameAffinity, Default: "none", Levels: namespaceOwn, Reserved: true, Help: "the groups of bookies that new ledgers go to",
		Pulsar: Route{Namespace: "persistence/bookieAffinity"},
		kind:   affinityKind.at(func(e *Effective) *Affinity { return &e.Affinity }),
	},
	{
		Name: NameReplication, Default: "none", Levels: noFlag, Help: "the clusters that are sent what is published here",
		Pulsar: Route{Namespace: "replication", Topic: "replication", Applied: true, Field: "replication_clusters"},
		kind:   listKind().at(func(e *Effective) *List { return &e.ReplicationClusters }),
	},
}

// Tools such as Terraform write these and read them back.
var inert = []*Policy{
	{
		Name: "dedup-snapshot-interval", Default: "none", Levels: noFlag, Inert: "snapshots go by entries and bytes",
		Pulsar: Route{
			Namespace: "deduplicationSnapshotInterval", Topic: "deduplicationSnapshotInterval", EmptyRemoves: true, Field: "deduplicationSnapshotIntervalSeconds",
		},
		kind: durationKind(time.Second).unused(),
	},
	{
		Name: "anti-affinity", Default: "none", Levels: namespaceOwn, Inert: "bundles are placed by load alone",
		Pulsar: Route{Namespace: "antiAffinity", Field: "antiAffinityGroup"},
		kind:   nameKind.unused(),
	},
}
