package perf

import (
	"context"
	"time"
)

// leastNap has a fast producer send a few messages each time that it wakes, and not spend its core on waking.
const leastNap = 100 * time.Microsecond

// sleeper returns early once the context that it was made with ends.
type sleeper func(time.Duration)

func (sleep sleeper) until(due time.Time) {
	if left := time.Until(due); left > 0 {
		sleep(max(left, leastNap))
	}
}

func newTimerSleeper(ctx context.Context) sleeper {
	timer := time.NewTimer(0)
	return func(d time.Duration) {
		timer.Reset(d)
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}
