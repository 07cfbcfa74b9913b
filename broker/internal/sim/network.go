package sim

import (
	"context"
	"time"
)

const callTimeout = 300 * time.Millisecond

// wire loses, delays and reorders both ways, and a request may arrive long after its caller has given up.
type wire struct {
	world *world
	loss  float64
}

func (path wire) carry(then func()) {
	w := path.world
	delay := w.upTo(2 * time.Millisecond)
	if w.faulty && w.chance(path.loss) {
		if w.chance(0.5) {
			return
		}
		delay = w.upTo(2 * callTimeout)
	}
	w.after(delay, then)
}

func call[T any](path wire, done func(T, error), serve func(answer func(T, error))) {
	answered := false
	answer := func(result T, err error) {
		if !answered {
			answered = true
			done(result, err)
		}
	}
	var none T
	path.world.after(callTimeout/10+path.world.upTo(callTimeout), func() { answer(none, errTimeout) })
	path.carry(func() { serve(func(result T, err error) { path.carry(func() { answer(result, err) }) }) })
}

// askOver is call for a goroutine of a process, which sends and hears nothing while it is paused.
func askOver[T any](ctx context.Context, p *process, path wire, from origin, serve func(answer func(T, error))) (T, error) {
	from.who = p.name + from.who
	return ask(ctx, p.clock.bubble, from, func(answer func(T, error)) {
		p.enqueue(func() {
			call(path, func(result T, err error) { p.enqueue(func() { answer(result, err) }) }, serve)
		})
	})
}
