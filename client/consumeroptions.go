package client

import (
	"cmp"
	"math"
	"strconv"

	"github.com/varve-io/varve/client/queue"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// SubscriptionType is how the consumers of a subscription share its messages.
type SubscriptionType int

const (
	// Shared gives each message to any one consumer.
	Shared = SubscriptionType(varvev1.SubscriptionType_SUBSCRIPTION_TYPE_SHARED)
	// KeyShared gives each key's messages, in order, to one consumer at a time.
	KeyShared = SubscriptionType(varvev1.SubscriptionType_SUBSCRIPTION_TYPE_KEY_SHARED)
	// Exclusive has one consumer, which gets each partition in order.
	Exclusive = SubscriptionType(varvev1.SubscriptionType_SUBSCRIPTION_TYPE_EXCLUSIVE)
	// Failover gives each partition, in order, to one consumer while the others stand by.
	Failover = SubscriptionType(varvev1.SubscriptionType_SUBSCRIPTION_TYPE_FAILOVER)
)

// String is the name of its constant.
func (t SubscriptionType) String() string {
	return nameOf(t, map[SubscriptionType]string{Shared: "Shared", KeyShared: "KeyShared", Exclusive: "Exclusive", Failover: "Failover"})
}

func nameOf[T ~int](value T, known map[T]string) string {
	return cmp.Or(known[value], strconv.Itoa(int(value)))
}

type consumerConfig struct {
	// subscription is empty for a reader.
	subscription, name, onlyKey string
	kind                        SubscriptionType
	start                       Position
	replicated, mustExist       bool
	compacted                   bool
	schema                      *varvev1.Schema
	queue                       *queue.Settings
	// prefetch is -1 for the default.
	prefetch, prefetchBytes int
	// bounded has a reader stop where the topic ended when it began. The consumer's lock guards it.
	bounded bool
}

// ConsumerOption configures a Consumer.
type ConsumerOption func(*consumerConfig)

// ConsumerType is by default [Shared]. All consumers of a subscription must agree on it.
func ConsumerType(kind SubscriptionType) ConsumerOption {
	return func(c *consumerConfig) { c.kind = kind }
}

// StartAt is where a subscription starts if it is new; by default [Latest].
func StartAt(start Position) ConsumerOption { return func(c *consumerConfig) { c.start = start } }

// ConsumerName is shown in statistics. Failover consumers share partitions in its order.
func ConsumerName(name string) ConsumerOption { return func(c *consumerConfig) { c.name = name } }

// Replicated sends the subscription's acknowledgements to the topic's other clusters.
func Replicated() ConsumerOption { return func(c *consumerConfig) { c.replicated = true } }

// MustExist refuses with [ErrNotFound] to create the topic or the subscription.
func MustExist() ConsumerOption { return func(c *consumerConfig) { c.mustExist = true } }

// Compacted leaves out what compaction has removed, so of older messages only each key's last comes.
// It is for [Exclusive] and [Failover] subscriptions.
func Compacted() ConsumerOption { return func(c *consumerConfig) { c.compacted = true } }

// Prefetch bounds the messages that are fetched ahead, and so kept from other consumers. It is by default 1,000
// for the shared types, and otherwise only bytes count. With 0 they are fetched when they are asked for.
// A batch comes whole, so each partition may go past it by one.
func Prefetch(messages int) ConsumerOption {
	return func(c *consumerConfig) { c.prefetch = min(max(messages, 0), math.MaxInt32/2) }
}

// PrefetchBytes bounds those too; by default at 16 MiB.
func PrefetchBytes(bytes int) ConsumerOption {
	return func(c *consumerConfig) { c.prefetchBytes = min(max(bytes, 1), math.MaxInt32/2) }
}
