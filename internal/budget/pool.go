// Package budget accounts for memory, so that whoever would exceed it waits.
package budget

import (
	"context"
	"sync"
	"sync/atomic"
)

// Pool is a number of bytes to share. It admits a request of any size while it
// is under its limit, so a large one can neither starve nor deadlock, and it goes
// over by at most that one request. Waiters are served in order.
type Pool struct {
	limit int64
	grew  func() // Optional; called without the lock.

	mu      sync.Mutex
	used    atomic.Int64 // Written under mu.
	waiters []*waiter
}

type waiter struct {
	bytes     int64
	granted   func()
	withdrawn bool
	served    bool
}

// NewPool returns a pool of limit bytes.
func NewPool(limit int64) *Pool { return &Pool{limit: limit} }

// Used is the number of bytes held.
func (p *Pool) Used() int64 { return p.used.Load() }

// Full reports whether a request would have to wait.
func (p *Pool) Full() bool { return p.used.Load() >= p.limit }

// TryAcquire takes bytes if that needs no wait.
func (p *Pool) TryAcquire(bytes int64) bool {
	p.mu.Lock()
	room := !p.Full()
	if room {
		p.used.Add(bytes)
	}
	p.mu.Unlock()
	if room {
		p.noteGrowth()
	}
	return room
}

// Acquire waits for bytes. It holds none when it returns an error.
func (p *Pool) Acquire(ctx context.Context, bytes int64) error {
	if p.TryAcquire(bytes) {
		return nil
	}
	granted := make(chan struct{})
	w := p.enqueue(bytes, func() { close(granted) })
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
		p.mu.Lock()
		served := w.served
		w.withdrawn = true
		p.mu.Unlock()
		if served {
			p.Release(bytes)
		}
		return context.Cause(ctx)
	}
}

// AcquireThen calls granted once the bytes are held: at once, or from a Release.
// granted must not block.
func (p *Pool) AcquireThen(bytes int64, granted func()) { p.enqueue(bytes, granted) }

func (p *Pool) enqueue(bytes int64, granted func()) *waiter {
	w := &waiter{bytes: bytes, granted: granted}
	p.mu.Lock()
	p.waiters = append(p.waiters, w)
	p.serveAndUnlock()
	return w
}

// Charge records bytes that already exist, whatever the limit.
func (p *Pool) Charge(bytes int64) {
	p.mu.Lock()
	p.used.Add(bytes)
	p.mu.Unlock()
	p.noteGrowth()
}

// Release gives bytes back.
func (p *Pool) Release(bytes int64) {
	p.mu.Lock()
	if p.used.Add(-bytes) < 0 {
		panic("budget: released more than was held")
	}
	p.serveAndUnlock()
}

func (p *Pool) serveAndUnlock() {
	var served []*waiter
	for len(p.waiters) > 0 && !p.Full() {
		w := p.waiters[0]
		p.waiters[0] = nil
		p.waiters = p.waiters[1:]
		if !w.withdrawn {
			w.served = true
			p.used.Add(w.bytes)
			served = append(served, w)
		}
	}
	p.mu.Unlock()
	if len(served) > 0 {
		p.noteGrowth()
	}
	for _, w := range served {
		w.granted()
	}
}

func (p *Pool) noteGrowth() {
	if p.grew != nil {
		p.grew()
	}
}
