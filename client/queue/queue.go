// Package queue has the settings that make a subscription a queue: what it is bound to, when it gives up on a
// message, and how long it may grow. They are stored as the subscription's properties, so any client can give
// them. With Pulsar's, pass [Settings.Properties] as the subscription properties.
package queue

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/internal/names"
)

// The limits of settings. They are not exported, so that they can be raised.
const (
	maxBindings   = 256
	maxConditions = 64
	// maxKeyBytes is AMQP's, for a key or a pattern.
	maxKeyBytes   = 255
	maxDeliveries = 10_000
	// minAckDeadline leaves a client time to send its acknowledgements.
	minAckDeadline = 100 * time.Millisecond
	// maxDuration bounds every duration.
	maxDuration = 10 * 365 * 24 * time.Hour
)

// Settings are one subscription's. The zero value takes every message, and keeps it until it is acknowledged or its own time is up.
type Settings struct {
	// Bindings let in what matches any of them. With none, and without Unmatched, everything comes in.
	Bindings []Binding
	// Unmatched also lets in what no binding of any durable subscription matches.
	Unmatched bool
	// Forward is a topic that gets the messages, in place of the consumers.
	Forward string

	// DeadLetter is the topic for messages that are given up on. Without one they are dropped.
	DeadLetter string
	// MaxDeliveries gives up on a message once it has come back so often.
	MaxDeliveries int
	// Backoff is the wait before a message's second delivery. It doubles up to MaxBackoff, if that is set.
	Backoff, MaxBackoff time.Duration
	// AckDeadline takes a message back that has been with a consumer for so long.
	AckDeadline time.Duration
	// TTL gives up on a message so long after it was stored, or due.
	TTL time.Duration

	// MaxMessages and MaxBytes bound what waits for a consumer, in each partition.
	MaxMessages, MaxBytes int64
	Overflow              Overflow
}

// Overflow is what happens at a length limit. By default the oldest message is a dead letter, or is dropped if there is no topic for those.
type Overflow string

// The kinds of overflow.
const (
	DropOldest       Overflow = "drop"
	DeadLetterOldest Overflow = "dead-letter"
	RefusePublishers Overflow = "refuse"
)

// Bind adds those bindings that it lacks.
func (s *Settings) Bind(bindings ...Binding) {
	s.Bindings = slices.Clip(s.Bindings)
	for _, b := range bindings {
		if !slices.ContainsFunc(s.Bindings, b.Equal) {
			s.Bindings = append(s.Bindings, b)
		}
	}
}

// Unbind removes bindings.
func (s *Settings) Unbind(bindings ...Binding) {
	s.Bindings = slices.DeleteFunc(slices.Clone(s.Bindings), func(b Binding) bool { return slices.ContainsFunc(bindings, b.Equal) })
}

// Check reports what a broker would refuse of any topic. It names settings by their properties.
func (s Settings) Check() error {
	if len(s.Bindings) > maxBindings {
		return fmt.Errorf("a subscription has at most %d bindings, not %d", maxBindings, len(s.Bindings))
	}
	for _, b := range s.Bindings {
		if err := b.Check(); err != nil {
			return err
		}
	}
	for _, target := range [][2]string{{propertyForward, s.Forward}, {propertyDeadLetter, s.DeadLetter}} {
		if topic, err := names.ParseTopic(target[1]); target[1] != "" && err != nil {
			return fmt.Errorf("%s: %w", target[0], err)
		} else if topic.Volatile {
			return fmt.Errorf("%s: %v stores nothing, so messages would be lost", target[0], topic)
		}
	}
	for _, d := range s.durations() {
		if *d.value != 0 && (*d.value < d.least || *d.value > maxDuration) {
			return fmt.Errorf("%s must be from %v to 10 years, not %v", d.property, d.least, *d.value)
		}
	}
	switch {
	case s.MaxDeliveries < 0 || s.MaxDeliveries > maxDeliveries:
		return fmt.Errorf("%s must be from 1 to %d, not %d", propertyMaxDeliveries, maxDeliveries, s.MaxDeliveries)
	case s.MaxMessages < 0 || s.MaxBytes < 0:
		return fmt.Errorf("%s and %s cannot be negative", propertyMaxMessages, propertyMaxBytes)
	case s.MaxBackoff != 0 && (s.Backoff == 0 || s.MaxBackoff < s.Backoff):
		return fmt.Errorf("%s needs a %s that is no longer than it", propertyMaxBackoff, propertyBackoff)
	case !slices.Contains([]Overflow{"", DropOldest, DeadLetterOldest, RefusePublishers}, s.Overflow):
		return fmt.Errorf("%s must be %s, %s or %s, not %s", propertyOverflow, DropOldest, DeadLetterOldest, RefusePublishers, names.Quote(string(s.Overflow)))
	case s.Overflow != "" && s.MaxMessages == 0 && s.MaxBytes == 0:
		return fmt.Errorf("%s needs %s or %s", propertyOverflow, propertyMaxMessages, propertyMaxBytes)
	case s.Overflow == DeadLetterOldest && s.DeadLetter == "":
		return fmt.Errorf("%s=%s needs %s", propertyOverflow, DeadLetterOldest, propertyDeadLetter)
	}
	return nil
}

// BindingKind is what a binding looks at.
type BindingKind string

// The kinds of binding.
const (
	ByKey     BindingKind = "key"
	ByPattern BindingKind = "pattern"
	ByAll     BindingKind = "all"
	ByAny     BindingKind = "any"
)

// Binding is one way for a message to get into a subscription.
type Binding struct {
	Kind BindingKind `json:"kind"`
	// Key is the key or the pattern.
	Key        string      `json:"key,omitempty"`
	Conditions []Condition `json:"conditions,omitempty"`
}

// Condition is met by a message that has a property with a value, or with AnyValue has it at all.
type Condition struct {
	Name     string `json:"name"`
	Value    string `json:"value,omitempty"`
	AnyValue bool   `json:"anyValue,omitempty"`
}

// Key matches one key exactly. A message with no key has the empty one.
func Key(key string) Binding { return Binding{Kind: ByKey, Key: key} }

// Pattern matches keys by their words, which dots separate: * stands for one word, and # for any number.
func Pattern(pattern string) Binding { return Binding{Kind: ByPattern, Key: pattern} }

// All matches a message that meets every condition.
func All(conditions ...Condition) Binding { return Binding{Kind: ByAll, Conditions: conditions} }

// Any matches a message that meets at least one.
func Any(conditions ...Condition) Binding { return Binding{Kind: ByAny, Conditions: conditions} }

// Is wants a property to have a value.
func Is(name, value string) Condition { return Condition{Name: name, Value: value} }

// Has wants a property to be there.
func Has(name string) Condition { return Condition{Name: name, AnyValue: true} }

// Equal reports whether two are the same, whatever the order of their conditions.
func (b Binding) Equal(other Binding) bool { return b.Kind == other.Kind && b.text() == other.text() }

func (b Binding) String() string { return string(b.Kind) + " " + b.text() }

// Check reports a binding that a broker would refuse.
func (b Binding) Check() error {
	bad := func(format string, args ...any) error {
		return fmt.Errorf("the binding %s %s", names.Quote(b.String()), fmt.Sprintf(format, args...))
	}
	switch byKey := b.Kind == ByKey || b.Kind == ByPattern; {
	case !byKey && b.Kind != ByAll && b.Kind != ByAny:
		return fmt.Errorf("a binding is of kind %s, %s, %s or %s, not %s", ByKey, ByPattern, ByAll, ByAny, names.Quote(string(b.Kind)))
	case byKey && len(b.Conditions) > 0 || !byKey && b.Key != "":
		return bad("has both a key and conditions")
	case len(b.Key) > maxKeyBytes:
		return bad("has %d bytes; the limit is %d", len(b.Key), maxKeyBytes)
	case !byKey && (len(b.Conditions) == 0 || len(b.Conditions) > maxConditions):
		return bad("must have from 1 to %d conditions, such as region=eu&tier=gold", maxConditions)
	}
	for word := range strings.SplitSeq(b.Key, ".") {
		if b.Kind == ByPattern && len(word) > 1 && strings.ContainsAny(word, "*#") {
			return bad("has the word %s, but * and # stand only for whole words, between dots", names.Quote(word))
		}
	}
	for _, c := range b.Conditions {
		contradicts := func(other Condition) bool { return other.Name == c.Name && !other.AnyValue && other.Value != c.Value }
		if c.Name == "" || c.AnyValue && c.Value != "" {
			return bad("has a condition with no name, or with both a value and any value")
		} else if b.Kind == ByAll && !c.AnyValue && slices.ContainsFunc(b.Conditions, contradicts) {
			return bad("wants two values of %s at once, so nothing would match; use %s", names.Quote(c.Name), ByAny)
		}
	}
	return nil
}
