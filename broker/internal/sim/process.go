package sim

import (
	"context"
	"time"

	"github.com/varve-io/varve/internal/loop"
)

// epoch is where a synctest bubble's clock starts.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// process is a loop.Loop that can be paused and killed.
type process struct {
	clock *clock
	name  string
	// skew is how wrong its wall clock is.
	skew     time.Duration
	dead     bool
	resumeAt time.Duration
	queue    []func()
	// steps counts what it has run. It changes only while every goroutine is blocked.
	steps uint64
	// undone is what its death has cut short.
	undone []func()
}

func (p *process) Post(f func()) {
	p.clock.bubble.hand(origin{who: p.name}, func() { p.enqueue(f) })
}

func (p *process) enqueue(f func()) {
	if p.queue = append(p.queue, f); len(p.queue) == 1 {
		p.clock.after(0, p.step)
	}
}

func (p *process) step() {
	if p.dead {
		p.undone = append(p.undone, p.step)
		return
	}
	if wait := p.resumeAt - p.clock.now; wait > 0 {
		p.clock.after(wait, p.step)
		return
	}
	p.steps++
	p.queue[0]()
	if p.queue = p.queue[1:]; len(p.queue) > 0 {
		p.clock.after(0, p.step)
	}
}

// revive is for after the judgement, to let go of the goroutines that wait for it.
func (p *process) revive() {
	for _, run := range p.undone {
		p.clock.after(0, run)
	}
	p.dead, p.undone = false, nil
}

type timer struct{ stopped bool }

func (t *timer) Stop() { t.stopped = true }

func (p *process) After(d time.Duration, f func()) loop.Timer {
	t := &timer{}
	p.clock.after(max(d, 0), func() {
		if t.stopped {
			return
		}
		p.enqueue(func() {
			if !t.stopped {
				f()
			}
		})
	})
	return t
}

// Go does the work at one instant, some time after it is asked for and before it is answered.
func (p *process) Go(work func(context.Context), then func()) {
	var do func()
	do = func() {
		if p.dead {
			p.undone = append(p.undone, do)
			return
		}
		work(context.Background())
		p.clock.after(p.clock.upTo(3*time.Millisecond), func() { p.enqueue(then) })
	}
	p.clock.after(p.clock.upTo(3*time.Millisecond), do)
}

func (p *process) Now() time.Time {
	if p.clock.bubble != nil {
		return time.Now().Add(p.skew) // Any goroutine may ask.
	}
	return epoch.Add(p.clock.now + p.skew)
}
