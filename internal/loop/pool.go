package loop

import (
	"context"
	"sync"
)

// Pool runs many loops on few goroutines, which it has only while there is work.
//
// Whenever a loop is ready, one more worker has been started and not yet scheduled. So the pool grows just as
// fast as Go finds a processor for it, and a loop that is slow or blocked holds up no other.
type Pool struct {
	ctx context.Context

	mu          sync.Mutex
	first, last *Serial // Those with work that no worker has taken, linked by next.
	summoned    bool
}

// NewPool returns a pool whose loops' blocking work is cancelled when ctx ends.
func NewPool(ctx context.Context) *Pool { return &Pool{ctx: ctx} }

// NewSerial returns a loop of the pool.
func (p *Pool) NewSerial() *Serial { return &Serial{pool: p} }

// add reports whether the caller is to be the next worker, or start it.
func (p *Pool) add(s *Serial) (summoned bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.link(s)
	summoned, p.summoned = !p.summoned, true
	return summoned
}

func (p *Pool) link(s *Serial) {
	if p.first == nil {
		p.first = s
	} else {
		p.last.next = s
	}
	p.last = s
}

func (p *Pool) work() {
	GrowStack()
	var unfinished *Serial
	for isNew := true; ; isNew = false {
		s, summon := p.take(unfinished, isNew)
		if s == nil {
			return
		}
		if summon {
			go p.work()
		}
		if unfinished = nil; s.takeTurn() {
			unfinished = s
		}
	}
}

// take puts a loop that has more to do behind the others.
func (p *Pool) take(unfinished *Serial, isNew bool) (s *Serial, summon bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.summoned = p.summoned && !isNew; unfinished != nil {
		p.link(unfinished)
	}
	if s = p.first; s == nil {
		return nil, false
	}
	if p.first, s.next = s.next, nil; p.first == nil {
		p.last = nil
	} else {
		summon, p.summoned = !p.summoned, true
	}
	return s, summon
}
