// Package queue has the settings that make a subscription a queue: what it is bound to, when it gives up on a
// message, and how long it may grow. They are stored as the subscription's properties, so any client can give
// them. With Pulsar's, pass [Settings.Properties] as the subscription properties.
//
// Structs may gain fields, so name those in a literal. [BindingKind], [Overflow] and [Reason] may gain values.
package queue

import (
	"fmt"
	"slices"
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
	has := identitiesOf(s.Bindings)
	s.Bindings = slices.Clip(s.Bindings)
	for _, b := range bindings {
		if id := b.identity(); !has[id] {
			s.Bindings, has[id] = append(s.Bindings, b), true
		}
	}
}

// Unbind removes bindings.
func (s *Settings) Unbind(bindings ...Binding) {
	unwanted := identitiesOf(bindings)
	s.Bindings = slices.DeleteFunc(slices.Clone(s.Bindings), func(b Binding) bool { return unwanted[b.identity()] })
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
