// Package sim runs the real bookie, ledger client, topic log, state store and ownership on a
// simulated clock, network, disk and etcd. One seed decides everything, so a seed that
// fails replays its failure. It is for tests.
package sim

import (
	"container/heap"
	"context"
	"math/rand/v2"
	"time"

	"github.com/varve-io/varve/internal/loop"
)

// clock runs events in order of time, and of scheduling within one time.
type clock struct {
	random    *rand.Rand
	now       time.Duration
	scheduled int
	events    events
}

type event struct {
	at    time.Duration
	order int
	run   func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].order < e[j].order
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (c *clock) after(d time.Duration, run func()) {
	c.scheduled++
	heap.Push(&c.events, event{c.now + d, c.scheduled, run})
}

// runUntil stops when done says so, or at the deadline, and reports which.
func (c *clock) runUntil(deadline time.Duration, done func() bool) bool {
	for !done() {
		if len(c.events) == 0 || c.events[0].at > deadline {
			c.now = deadline
			return false
		}
		next := heap.Pop(&c.events).(event)
		c.now = next.at
		next.run()
	}
	return true
}

func (c *clock) chance(p float64) bool { return c.random.Float64() < p }

func (c *clock) upTo(d time.Duration) time.Duration { return time.Duration(c.random.Int64N(int64(d))) }

// process is a loop.Loop that can be paused and killed.
type process struct {
	clock *clock
	// skew is how wrong its wall clock is.
	skew     time.Duration
	dead     bool
	resumeAt time.Duration
	queue    []func()
}

func (p *process) Post(f func()) {
	if p.queue = append(p.queue, f); len(p.queue) == 1 {
		p.clock.after(0, p.step)
	}
}

func (p *process) step() {
	if p.dead {
		return
	}
	if wait := p.resumeAt - p.clock.now; wait > 0 {
		p.clock.after(wait, p.step)
		return
	}
	p.queue[0]()
	if p.queue = p.queue[1:]; len(p.queue) > 0 {
		p.clock.after(0, p.step)
	}
}

type timer struct{ stopped bool }

func (t *timer) Stop() { t.stopped = true }

func (p *process) After(d time.Duration, f func()) loop.Timer {
	t := &timer{}
	p.clock.after(d, func() {
		p.Post(func() {
			if !t.stopped {
				f()
			}
		})
	})
	return t
}

// Go does the work at one instant, some time after it is asked for and before it is answered.
func (p *process) Go(work func(context.Context), then func()) {
	p.clock.after(p.clock.upTo(3*time.Millisecond), func() {
		if !p.dead {
			work(context.Background())
			p.clock.after(p.clock.upTo(3*time.Millisecond), func() { p.Post(then) })
		}
	})
}

func (p *process) Now() time.Time { return time.UnixMilli(1e12).Add(p.clock.now + p.skew) }
