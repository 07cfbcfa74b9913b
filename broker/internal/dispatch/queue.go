package dispatch

import (
	"math"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
)

// Steward applies a queue's settings, and messages' own times to live, for a subscription. None of its methods wakes that at once.
type Steward interface {
	Open(e *entry.Entry) batch.Opened
	// Vet gives up on those of some members that are not to be delivered. With pass, the rest is not to be either.
	Vet(e *entry.Entry, among entry.Members) (pass bool)
	// Exhausted says that a member of an entry has had its last delivery.
	Exhausted(n entry.Number)
	// Pause says in words why nothing may be sent now, or is empty. The subscription is woken afterwards.
	Pause() string
	// Evict has a consumer attach again.
	Evict(c *Consumer)
}

// Configure takes nil settings for a subscription that is no queue.
func (s *Subscription) Configure(steward Steward, settings *queue.Settings) {
	before := s.ackDeadline()
	if s.steward, s.settings = steward, settings; s.deadlines.timer != nil && s.ackDeadline() != before {
		s.deadlines.timer.Stop()
		s.deadlines.timer = s.config.Loop.After(s.ackDeadline()/deadlineTicks, s.checkDeadlines)
	}
	if s.watchDeadlines(); s.backoffs != nil {
		s.endBackoffs(math.MaxInt64) // Each is looked at again.
	}
}

func (s *Subscription) pause() string {
	if s.settings == nil && !s.cursor.Details().Apart || s.steward == nil {
		return ""
	}
	return s.steward.Pause()
}

func (s *Subscription) deadLettersExpired() bool {
	return s.settings != nil && s.settings.DeadLetter != ""
}

// isForAnother is true of a dead letter that has been returned to some other subscription.
func (s *Subscription) isForAnother(e *entry.Entry) bool {
	return e.For != 0 && (s.steward == nil || e.For != entry.Addressee(s.name))
}

// passes reports whether the steward has left nothing of an entry to send.
func (s *Subscription) passes(e *entry.Entry, to *Consumer) bool {
	if s.settings == nil && !e.HasTTL || s.steward == nil || to.Compacted {
		return false
	}
	return s.steward.Vet(e, s.cursor.Unacked(e.Number, e.Messages)) || s.cursor.IsAcked(e.Number)
}
