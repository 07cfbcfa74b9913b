package topic

import (
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// seekGrace is how long a reader's cursor waits for it to come back after a seek.
const seekGrace = time.Minute

// subscription exists only while it is in use. A durable one at rest is just its cursor.
type subscription struct {
	topic          *Topic
	name           string
	durable        bool
	cursor         *cursor.Cursor
	dispatch       *dispatch.Subscription
	consumers      []*Consumer
	expiry         loop.Timer // Set while a reader is away after a seek.
	since, lastAck time.Time
	out            meter
	waking, listed bool
}

func (s *subscription) detach(c *Consumer) {
	c.endRests()
	s.dispatch.Detach(c.attachment)
	c.attachment = nil
	s.consumers = slices.DeleteFunc(s.consumers, func(other *Consumer) bool { return other == c })
	s.topic.config.Metrics.consumers.Dec()
}

// leave is detach, with what follows for the others.
func (s *subscription) leave(c *Consumer) {
	if s.detach(c); len(s.consumers) == 0 {
		s.release()
	} else {
		s.wake()
	}
}

// evictConsumers detaches each before telling it, so that it is not refused when it returns.
func (s *subscription) evictConsumers() {
	for _, c := range slices.Clone(s.consumers) {
		s.detach(c)
		c.client.Evicted(s.topic.heir)
	}
}

// release forgets a subscription that has no consumers.
func (s *subscription) release() {
	s.stopExpiry()
	t := s.topic
	t.subscriptions.remove(s.name)
	if t.forgetSoon(); !s.durable {
		t.dropQueue(s.name)
	}
	t.tendSoon()
	if t.noteUse(); s.durable && !t.closing {
		t.noteUnused(s.cursor)
	}
}

func (s *subscription) stopExpiry() {
	if s.expiry != nil {
		s.expiry.Stop()
		s.expiry = nil
	}
}

// sync calls done once the cursor is as durable as it ever gets.
func (s *subscription) sync(done func(error)) {
	if s.durable {
		s.topic.state.Sync(done)
	} else {
		done(nil)
	}
}

func (s *subscription) wake() {
	s.dispatch.Wake(nil)
	s.noteProgress()
	if t := s.topic; !t.forgetting && t.log.CachesBefore(s.dispatch.Wanted()) {
		t.forgetSoon()
	}
}

// reconcile follows a change to the cursor that no consumer made.
func (s *subscription) reconcile() {
	s.dispatch.Reconcile()
	s.wake()
	s.tellIfEnded()
}

// moveTo evicts the consumers first, so that none reads from the old place afterwards.
func (s *subscription) moveTo(n entry.Number, unacked []uint64) {
	s.evictConsumers()
	s.topic.resetCursor(s.name, s.cursor, n)
	if len(unacked) > 0 {
		s.cursor.AckMembers(n, unacked)
	}
	if s.durable {
		s.release()
	} else {
		s.stopExpiry()
		s.expiry = s.topic.loop.After(seekGrace, s.release)
	}
}

func (s *subscription) wakeSoon() {
	if !s.waking {
		s.waking = true
		s.topic.loop.Post(func() {
			s.waking = false
			s.wake()
			s.tellIfEnded()
		})
	}
}

func (t *Topic) wakeAll() {
	for s := range t.subscriptions.all {
		s.wake()
		s.tellIfEnded()
	}
}
