package client

import (
	"time"
)

// Message is what a producer publishes. Only the payload is needed.
type Message struct {
	Payload []byte
	// Key chooses the partition, as in Pulsar's Java client, and the consumer of a key-shared subscription.
	Key        string
	Properties map[string]string
	// EventTime is the application's own. It is kept to the millisecond.
	EventTime time.Time
	// DeliverAt holds it back from shared and key-shared subscriptions until then.
	DeliverAt time.Time
	// TTL has it expire so long after it is stored, or due, unless its subscription's or its topic's is shorter. It travels as a property.
	TTL time.Duration
	// OrderingKey takes the key's place in a key-shared subscription.
	OrderingKey []byte
	// Clusters, if not empty, are the only ones that it is replicated to.
	Clusters []string
}

// Tombstone is the message that removes a key from a compacted topic: one with that key and no payload.
func Tombstone(key string) Message { return Message{Key: key} }

// IsTombstone reports whether it has a key and no payload.
func (m Message) IsTombstone() bool { return m.Key != "" && len(m.Payload) == 0 }

func millisOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// Delivery is a message as a consumer gets it. Its bytes share memory with the rest of its batch: copy those that are kept for long.
type Delivery struct {
	Message
	ID ID
	// PublishTime is by the clock of the Producer.
	PublishTime time.Time
	Producer    string
	// Redeliveries counts how often it has been given back. Without a delivery limit, that counts the other messages of its batch too.
	Redeliveries int
	// ReplicatedFrom is the cluster that it was published in, if that is another.
	ReplicatedFrom string
	// SchemaVersion is that of the topic's schema which it was written with, or [NoSchema].
	SchemaVersion int64
	// Undecodable, if not nil, is why the payload is a whole entry as it is stored: it is encrypted or malformed.
	Undecodable error

	from *receiver
	// seeks is its consumer's count when it was decoded.
	seeks int
}

// Ack says that the message is done with. That is sent shortly, and is durable
// within 200 ms more; a fault before then brings the message again. [Consumer.Ack] waits for it.
func (d *Delivery) Ack() { d.from.settleSoon(d.seeks, func(s *settlement) { s.ack(d.ID) }) }

// Nack has the message, and no other of its batch, delivered again after a delay.
func (d *Delivery) Nack(delay time.Duration) {
	d.from.settleSoon(d.seeks, func(s *settlement) { s.nack(d.ID, delay) })
}

// Reject gives up on the message, and on no other of its batch. It is a dead letter if the subscription
// has a topic for those, and is otherwise acknowledged. That becomes durable as [Delivery.Ack] does.
func (d *Delivery) Reject() { d.from.settleSoon(d.seeks, func(s *settlement) { s.reject(d.ID) }) }
