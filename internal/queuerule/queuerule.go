// Package queuerule says what follows from a queue's settings, for the broker and the commands.
package queuerule

import (
	"slices"
	"time"

	"github.com/varve-io/varve/client/queue"
)

// Binds reports whether any message may be left out.
func Binds(s *queue.Settings) bool { return len(s.Bindings) > 0 || s.Unmatched }

// IsLimited reports whether it has a length limit.
func IsLimited(s *queue.Settings) bool { return s.MaxMessages > 0 || s.MaxBytes > 0 }

// Targets lists the topics that it publishes to.
func Targets(s *queue.Settings) []string {
	return slices.DeleteFunc([]string{s.Forward, s.DeadLetter}, func(topic string) bool { return topic == "" })
}

// WaitAfter is the backoff after so many failed deliveries.
func WaitAfter(s *queue.Settings, failures uint32) time.Duration {
	wait := s.Backoff
	for ; failures > 1 && 0 < wait && wait < s.MaxBackoff; failures-- {
		wait = min(2*wait, s.MaxBackoff)
	}
	return wait
}
