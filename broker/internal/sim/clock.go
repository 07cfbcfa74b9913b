// Package sim runs the real bookies, ledgers, topics, ownership, transactions, offloading and repair on a
// simulated clock, network, disk, etcd and object store. One seed decides everything, so a seed that
// fails replays its failure. It is for tests.
package sim

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// clock runs events in order of time, and of scheduling within one time.
type clock struct {
	random    *rand.Rand
	now       time.Duration
	scheduled int
	events    events
	// bubble is nil unless the schedule has goroutines.
	bubble *bubble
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
	for c.bubble.settle(); !done(); c.bubble.settle() {
		next := deadline
		if len(c.events) > 0 {
			next = min(next, c.events[0].at)
		}
		switch {
		case c.now < next:
			c.now = c.bubble.sleep(c.now, next)
		case len(c.events) == 0 || c.events[0].at > deadline:
			return false
		default:
			heap.Pop(&c.events).(event).run()
		}
	}
	return true
}

func (c *clock) chance(p float64) bool { return c.random.Float64() < p }

func (c *clock) upTo(d time.Duration) time.Duration { return time.Duration(c.random.Int64N(int64(d))) }
