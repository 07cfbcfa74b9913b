// Package policy declares each policy once, and works out which apply to a topic: its own,
// then its partitioned topic's, its namespace's and the broker's. Routes, flags, the command line
// and the reference all follow from Table.
package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/names"
)

// Effective is the policies that apply to one topic. A zero limit or time stands for none.
type Effective struct {
	Retention          Retention
	TTL                time.Duration
	Dedup              bool
	SubscriptionExpiry time.Duration
	Inactive           Inactive

	MaxUnackedOfConsumer, MaxUnackedOfSubscription int64
}

// Level is where a policy is set. A higher one wins.
type Level int

// The levels.
const (
	Broker Level = iota
	Namespace
	Topic
)

func (l Level) String() string { return [...]string{"broker", "namespace", "topic"}[l] }

// The names that code refers to.
const (
	NameRetention = "retention"
	NameInactive  = "delete-inactive"
)

// Table is every policy.
var Table = []*Policy{
	{
		Name: NameRetention, Default: "none", Help: "how much is kept of what every subscription has acknowledged",
		Pulsar: Route{Namespace: "retention", Topic: "retention", Field: "retention_policies"},
		kind:   retentionKind.at(func(e *Effective) *Retention { return &e.Retention }),
	},
	{
		Name: "ttl", Default: "none", Help: "how long a message may be delivered for, from when it is stored or due",
		Pulsar: Route{Namespace: "messageTTL", Topic: "messageTTL", TopicParameter: "messageTTL", Field: "message_ttl_in_seconds"},
		kind:   durationKind(time.Second).at(func(e *Effective) *time.Duration { return &e.TTL }),
	},
	{
		Name: "dedup", Default: "off", Help: "store each of a named producer's sequence ids once",
		Pulsar: Route{Namespace: "deduplication", Topic: "deduplicationEnabled", Field: "deduplicationEnabled"},
		kind:   switchKind.at(func(e *Effective) *bool { return &e.Dedup }),
	},
	{
		Name: "subscription-expiry", Default: "none", Help: "delete a subscription that has had no consumer for this long",
		Pulsar: Route{
			Namespace: "subscriptionExpirationTime", Field: "subscription_expiration_time_minutes", Refusal: "Invalid value for subscription expiration time",
		},
		kind: durationKind(time.Minute).at(func(e *Effective) *time.Duration { return &e.SubscriptionExpiry }),
	},
	{
		Name: NameInactive, Default: "off", Help: "delete a topic that has had no client for this long, and has no subscription, or with caught-up no backlog",
		Pulsar: Route{Namespace: "inactiveTopicPolicies", Topic: "inactiveTopicPolicies", Field: "inactive_topic_policies"},
		kind:   inactiveKind.at(func(e *Effective) *Inactive { return &e.Inactive }),
	},
	{
		Name: "max-unacked-per-consumer", Default: "50000", Help: "stop sending to a Shared or Key_Shared consumer that holds this many messages",
		Pulsar: Route{Namespace: "maxUnackedMessagesPerConsumer", Topic: "maxUnackedMessagesOnConsumer", Field: "max_unacked_messages_per_consumer"},
		kind:   countKind.at(func(e *Effective) *int64 { return &e.MaxUnackedOfConsumer }),
	},
	{
		Name: "max-unacked-per-subscription", Default: "200000", Help: "the same for all of a subscription's consumers together",
		Pulsar: Route{Namespace: "maxUnackedMessagesPerSubscription", Topic: "maxUnackedMessagesOnSubscription", Field: "max_unacked_messages_per_subscription"},
		kind:   countKind.at(func(e *Effective) *int64 { return &e.MaxUnackedOfSubscription }),
	},
}

// Policy is one row of the Table. Each can be set at every Level. Its values are kept as people write them.
type Policy struct {
	Name, Default, Help string
	Pulsar              Route
	kind
}

// Route is where Pulsar's admin API has a policy.
type Route struct {
	// Namespace and Topic end the paths. Topic is empty if Pulsar has no such route.
	Namespace, Topic string
	// TopicParameter, if set, is the query parameter that carries a topic's value, in place of the body.
	TopicParameter string
	// Field is its key among all of a namespace's policies.
	Field string
	// Refusal, if set, is Pulsar's reason for a bad value, which programs compare.
	Refusal string
}

// Named finds a policy.
func Named(name string) (*Policy, error) {
	if i := slices.IndexFunc(Table, func(p *Policy) bool { return p.Name == name }); i >= 0 {
		return Table[i], nil
	}
	return nil, fmt.Errorf("there is no policy %s", names.Quote(name))
}

// Check returns a value in its usual spelling.
func (p *Policy) Check(text string) (string, error) {
	canonical, err := p.apply(text, &Effective{})
	if err != nil {
		return "", fmt.Errorf("%s: %w; write %s", p.Name, err, p.Syntax)
	}
	return canonical, nil
}

// FromPulsar reads a value in the JSON of Pulsar's admin API.
func (p *Policy) FromPulsar(body []byte) (string, error) {
	text, err := p.fromPulsar(body)
	if err != nil {
		return "", fmt.Errorf("%s: %w", p.Name, err)
	}
	return p.Check(text)
}

// ToPulsar takes a checked value. It rounds up to Pulsar's units.
func (p *Policy) ToPulsar(text string) any { return p.toPulsar(text) }
