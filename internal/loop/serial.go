package loop

import (
	"context"
	"sync"
	"time"
)

// Serial is the real Loop. It has a goroutine only while it has work, and its
// timers live in the Go runtime's heap, so an idle one costs only its own bytes.
type Serial struct {
	ctx context.Context

	mu      sync.Mutex
	queue   []func()
	running bool
}

// NewSerial returns a Loop whose blocking work is cancelled when ctx ends.
func NewSerial(ctx context.Context) *Serial { return &Serial{ctx: ctx} }

// Post implements Loop.
func (s *Serial) Post(f func()) {
	s.mu.Lock()
	s.queue = append(s.queue, f)
	wasRunning := s.running
	s.running = true
	s.mu.Unlock()
	if !wasRunning {
		go s.drain()
	}
}

// keptQueueSlots is how much of a burst's queue an idle loop holds on to.
const keptQueueSlots = 64

func (s *Serial) drain() {
	var spare []func()
	for {
		s.mu.Lock()
		batch := s.queue
		if len(batch) == 0 {
			s.running = false
			if s.queue = spare; cap(spare) > keptQueueSlots {
				s.queue = nil
			}
			s.mu.Unlock()
			return
		}
		s.queue = spare
		s.mu.Unlock()

		for i, f := range batch {
			batch[i] = nil
			f()
		}
		spare = batch[:0]
	}
}

// After implements Loop.
func (s *Serial) After(d time.Duration, f func()) Timer {
	t := &serialTimer{}
	t.timer = time.AfterFunc(d, func() {
		s.Post(func() {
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
		work(s.ctx)
		s.Post(then)
	}()
}

// Now implements Loop.
func (*Serial) Now() time.Time { return time.Now() }
