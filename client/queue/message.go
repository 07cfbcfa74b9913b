package queue

// PropertyTTL is the property in which a message, or a subscription, has its time to live: 30s, 1h30m, or a number of milliseconds.
const PropertyTTL = "varve.ttl"

// The properties that a broker gives to a dead letter.
const (
	// PropertyDeadTopic is the partition that it came from, or the topic if that has none.
	PropertyDeadTopic        = "varve.dead-letter.topic"
	PropertyDeadSubscription = "varve.dead-letter.subscription"
	// PropertyDeadID is its place there, as ledger:entry:index.
	PropertyDeadID = "varve.dead-letter.id"
	// PropertyDeadReason is a [Reason].
	PropertyDeadReason = "varve.dead-letter.reason"
	// PropertyDeadDeliveries is how many deliveries of it failed.
	PropertyDeadDeliveries = "varve.dead-letter.deliveries"
	// PropertyDeadCount is how often it has been a dead letter. It stays when the message is redriven.
	PropertyDeadCount = "varve.dead-letter.count"
	// PropertyDeadSchemaVersion is the version of its schema there, if it names one.
	PropertyDeadSchemaVersion = "varve.dead-letter.schema-version"
)

// PropertyVia is the property in which a forwarded message lists the topics that it has been through, escaped and separated by spaces.
const PropertyVia = "varve.via"

// Reason is why a subscription gave up on a message.
type Reason string

// The reasons.
const (
	Rejected      Reason = "rejected"
	DeliveryLimit Reason = "delivery-limit"
	Expired       Reason = "expired"
	Overflowed    Reason = "overflow"
	// TooLarge is for a message that the topic which it was to be forwarded to cannot take.
	TooLarge Reason = "too-large"
)
