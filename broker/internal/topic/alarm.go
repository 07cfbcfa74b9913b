package topic

import (
	"time"

	"github.com/varve-io/varve/internal/loop"
)

// alarm is a timer that only ever moves earlier, so that setting it often costs nothing.
type alarm struct {
	timer loop.Timer
	at    time.Time
}

func (a *alarm) ringsBy(at time.Time) bool { return a.timer != nil && !at.Before(a.at) }

func (a *alarm) setBy(l loop.Loop, at time.Time, ring func()) {
	if a.ringsBy(at) {
		return
	}
	a.stop()
	a.at, a.timer = at, l.After(at.Sub(l.Now()), func() {
		a.timer = nil
		ring()
	})
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// retryPause is the wait before another topic or cluster is tried again. It grows by a second with each 60 failures in a row, to five.
func retryPause(failures int) time.Duration {
	return loop.Backoff(failures) * time.Duration(min(1+failures/60, 5))
}
