package queue

// PropertyTTL is the property in which a message, or a subscription, has its time to live: 30s, 1h30m, or a number of milliseconds.
const PropertyTTL = "varve.ttl"

// The properties that a broker gives to a dead letter.
const (
	// DeadTopic is the partition that it came from, or the topic if that has none.
	DeadTopic        = "varve.dead-letter.topic"
	DeadSubscription = "varve.dead-letter.subscription"
	// DeadID is its place there, as ledger:entry:index.
	DeadID = "varve.dead-letter.id"
	// DeadReason is a [Reason].
	DeadReason = "varve.dead-letter.reason"
	// DeadDeliveries is how many deliveries of it failed.
	DeadDeliveries = "varve.dead-letter.deliveries"
	// DeadCount is how often it has been a dead letter. It stays when the message is redriven.
	DeadCount = "varve.dead-letter.count"
	// DeadSchemaVersion is the version of its schema there, if it names one.
	DeadSchemaVersion = "varve.dead-letter.schema-version"
)

// Via is the property in which a forwarded message lists the topics that it has been through, escaped and separated by spaces.
const Via = "varve.via"

// Reason is why a subscription gave up on a message.
type Reason string

// The reasons.
const (
	Rejected      Reason = "rejected"
	DeliveryLimit Reason = "delivery-limit"
	Expired       Reason = "expired"
	Overflowed    Reason = "overflow"
)
