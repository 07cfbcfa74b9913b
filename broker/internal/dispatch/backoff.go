package dispatch

import (
	"container/heap"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/queuerule"
)

// countFailure follows a delivery that has come back, and returns how long the next must wait.
func (s *Subscription) countFailure(n entry.Number, members entry.Members) (wait time.Duration) {
	if s.settings == nil || s.settings.MaxDeliveries == 0 {
		if s.cursor.CountRedelivery(n); s.settings == nil {
			return 0
		}
		return queuerule.WaitAfter(s.settings, s.cursor.Open(n).Redeliveries)
	}
	failures := s.cursor.CountFailure(n, members)
	if failures >= uint32(s.settings.MaxDeliveries) {
		s.steward.Exhausted(n)
		return 0
	}
	return queuerule.WaitAfter(s.settings, failures)
}

// fail is countFailure for an entry that goes back to the subscription.
func (s *Subscription) fail(n entry.Number, members entry.Members) {
	if wait := s.countFailure(n, members); wait > 0 {
		s.cursor.BackOff(n, s.config.Loop.Now().Add(wait).UnixMilli())
	}
}

// Blame counts a failure for a queue that is not shared, whose consumer is about to start over. With
// entry.Whole, it is the first member that is not acknowledged: the others came after it.
func (s *Subscription) Blame(c *Consumer, n entry.Number, member int) {
	if s.settings == nil || s.kind.IsShared() || !s.isWith(c, n) {
		return
	}
	open := s.cursor.Open(n)
	if member == entry.Whole {
		member = entry.Members(open.Unacked).First()
	}
	if member < int(max(open.BatchSize, s.largestBatch, 1)) && (open.Unacked == nil || entry.Members(open.Unacked).Has(member)) {
		s.fail(n, entry.OneMember(member))
	}
}

// backoffs is the entries that have been passed over until a time.
type backoffs struct {
	entries roaring64.Bitmap
	byTime  byTime
	timer   loop.Timer
	ringsAt int64
}

type backoff struct {
	untilMillis int64
	n           entry.Number
}

type byTime []backoff

func (q byTime) Len() int           { return len(q) }
func (q byTime) Less(i, j int) bool { return q[i].untilMillis < q[j].untilMillis }
func (q byTime) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *byTime) Push(b any)        { *q = append(*q, b.(backoff)) }
func (q *byTime) Pop() (b any) {
	b, *q = (*q)[len(*q)-1], (*q)[:len(*q)-1]
	return b
}

// backsOff also sees to it that the subscription is woken when that ends.
func (s *Subscription) backsOff(n entry.Number, now time.Time) bool {
	if s.settings == nil || s.settings.Backoff == 0 {
		return false
	}
	until := s.cursor.Open(n).NotBeforeMillis
	if s.backoffs == nil {
		s.backoffs = &backoffs{}
	}
	if b := s.backoffs; until <= now.UnixMilli() {
		if b.entries.CheckedRemove(uint64(n)) {
			s.releaseAbsent(n)
		}
		return false
	} else if s.kind.IsShared() && b.entries.CheckedAdd(uint64(n)) {
		heap.Push(&b.byTime, backoff{until, n})
	}
	s.endBackoffsAt(until)
	return true
}

func (s *Subscription) endBackoffsAt(millis int64) {
	b := s.backoffs
	if b.timer != nil && b.ringsAt <= millis {
		return
	} else if b.timer != nil {
		b.timer.Stop()
	}
	b.ringsAt, b.timer = millis, s.config.Loop.After(time.UnixMilli(millis).Sub(s.config.Loop.Now()), func() {
		b.timer = nil
		s.endBackoffs(s.config.Loop.Now().UnixMilli())
		s.Wake(nil)
	})
}

func (s *Subscription) endBackoffs(throughMillis int64) {
	b := s.backoffs
	for len(b.byTime) > 0 && b.byTime[0].untilMillis <= throughMillis {
		if n := heap.Pop(&b.byTime).(backoff).n; b.entries.CheckedRemove(uint64(n)) && s.Holder(n) == nil {
			s.releaseAbsent(n)
			s.replay.Add(uint64(n))
		}
	}
	if len(b.byTime) > 0 {
		s.endBackoffsAt(b.byTime[0].untilMillis)
	}
}

// stopTimers follows the last consumer.
func (s *Subscription) stopTimers() {
	if s.backoffs != nil && s.backoffs.timer != nil {
		s.backoffs.timer.Stop()
	}
	if s.deadlines.timer != nil {
		s.deadlines.timer.Stop()
	}
	s.backoffs, s.deadlines = nil, deadlines{}
}
