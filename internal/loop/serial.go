package loop

import (
	"context"
	"sync"
	"time"
)

// Serial is the real Loop. It has a goroutine only while it has work, and its
// timers live in the Go runtime's heap, so an idle one costs only its own bytes.
type Serial struct {
	pool *Pool
	next *Serial // Under the pool's mutex.

	mu    sync.Mutex
	queue []func()
	spare []func() // Takes the queue's place when that is next taken.
	// running is set from the first Post until a worker finds the queue empty.
	running bool
}

// NewSerial returns a Loop whose blocking work is cancelled when ctx ends.
func NewSerial(ctx context.Context) *Serial { return NewPool(ctx).NewSerial() }

// Post implements Loop.
func (s *Serial) Post(f func()) {
	if s.enqueue(f) && s.pool.add(s) {
		go s.pool.work()
	}
}

// postAndStay is Post for a goroutine that has nothing else to do, and so need not start another.
func (s *Serial) postAndStay(f func()) {
	if s.enqueue(f) && s.pool.add(s) {
		s.pool.work()
	}
}

func (s *Serial) enqueue(f func()) (wasIdle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, f)
	wasIdle, s.running = !s.running, true
	return wasIdle
}

const (
	// keptQueueSlots is how much of a burst's queue an idle loop holds on to.
	keptQueueSlots = 8
	// batchesPerTurn lets what a batch has posted run while the loop's state is in the processor's cache.
	batchesPerTurn = 4
)

func (s *Serial) takeTurn() (unfinished bool) {
	for batches := 0; ; batches++ {
		s.mu.Lock()
		batch := s.queue
		if s.running = len(batch) > 0; !s.running && max(cap(s.queue), cap(s.spare)) > keptQueueSlots {
			s.queue, s.spare = nil, nil
		}
		if len(batch) == 0 || batches == batchesPerTurn {
			s.mu.Unlock()
			return len(batch) > 0
		}
		s.queue, s.spare = s.spare, batch[:0]
		s.mu.Unlock()

		for i, f := range batch {
			batch[i] = nil
			f()
		}
	}
}

// After implements Loop.
func (s *Serial) After(d time.Duration, f func()) Timer {
	t := &serialTimer{}
	t.timer = time.AfterFunc(d, func() {
		s.postAndStay(func() {
			if !t.stopped {
				f()
			}
		})
	})
	return t
}

type serialTimer struct {
	timer   *time.Timer
	stopped bool // Owned by the loop: the timer may have fired and be queued there.
}

func (t *serialTimer) Stop() {
	t.stopped = true
	t.timer.Stop()
}

// Go implements Loop.
func (s *Serial) Go(work func(context.Context), then func()) {
	go func() {
		GrowStack()
		work(s.pool.ctx)
		s.postAndStay(then)
	}()
}

// Now implements Loop.
func (*Serial) Now() time.Time { return time.Now() }
