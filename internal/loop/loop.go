// Package loop puts events in order. Everything that belongs to one topic runs
// on one Loop, and so needs no lock; time and blocking calls reach it only through
// the Loop, so a test can replace them.
package loop

import (
	"context"
	"time"
)

// Loop runs functions one at a time. Its methods may be called from any goroutine.
type Loop interface {
	// Post runs f after everything posted earlier. It never blocks, so whoever
	// posts on a client's behalf must bound how much it has outstanding.
	Post(f func())
	// After posts f once d has passed, unless the Timer is stopped first.
	After(d time.Duration, f func()) Timer
	// Go runs work off the loop, where it may block, and then posts then.
	Go(work func(context.Context), then func())
	Now() time.Time
}

// Timer is a pending After.
type Timer interface {
	// Stop must be called on the loop. The function will not run afterwards.
	Stop()
}

// Call runs blocking work off the loop and hands its result to then, on the loop.
func Call[T any](l Loop, work func(context.Context) (T, error), then func(T, error)) {
	var (
		result T
		err    error
	)
	l.Go(func(ctx context.Context) { result, err = work(ctx) }, func() { then(result, err) })
}

// Await runs start on the loop and waits for it to call done, once. It is how
// code outside a loop asks for something inside. If ctx ends first, the work goes on.
func Await[T any](ctx context.Context, l Loop, start func(done func(T, error))) (T, error) {
	type outcome struct {
		result T
		err    error
	}
	finished := make(chan outcome, 1)
	l.Post(func() { start(func(result T, err error) { finished <- outcome{result, err} }) })
	select {
	case o := <-finished:
		return o.result, o.err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}

// Do is Await for work with no result.
func Do(ctx context.Context, l Loop, start func(done func(error))) error {
	_, err := Await(ctx, l, func(done func(struct{}, error)) {
		start(func(err error) { done(struct{}{}, err) })
	})
	return err
}

// Backoff is the wait before the given retry, counted from 0: 20 ms, doubling up to 1 s.
func Backoff(retry int) time.Duration {
	return min(20*time.Millisecond<<min(retry, 6), time.Second)
}
