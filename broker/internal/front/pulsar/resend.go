package pulsar

import (
	"sync/atomic"
	"time"
)

// resendWithin is how long later messages are skipped for before their client is asked to send them again.
const resendWithin = 2 * time.Second

// resend keeps the order of a producer that attaches again on the same connection.
//
// The Go client's request to attach can overtake sends that it queued earlier. They would be stored ahead of
// the unanswered ones before them. It then resends all of those, so a sequence id that does not rise marks the place to go on.
type resend struct {
	// The reading goroutine owns these two.
	last    uint64
	started bool

	// failed belongs to the slot's requests.
	failed bool
	// answered is one more than the sequence id of the last receipt.
	answered atomic.Uint64
	// awaited is new at each return of the producer, and nil once its messages are in order.
	awaited atomic.Pointer[awaitedResend]
}

type awaitedResend struct{ timed bool }

// await comes just before a producer is told that it is attached.
func (r *resend) await(returns bool) {
	if r.failed {
		r.awaited.Store(nil)
	} else if returns {
		r.awaited.Store(&awaitedResend{})
	}
	r.failed = false
}

// note runs for every send, and reports whether it must be skipped.
func (r *resend) note(a *attachment, sequence uint64) (skip bool) {
	previous, started := r.last, r.started
	r.last, r.started = sequence, true
	if !a.isLive() {
		return true
	}
	awaited := r.awaited.Load()
	if awaited == nil {
		return false
	}
	if !started || sequence <= previous || r.answered.Load() == previous+1 {
		r.awaited.CompareAndSwap(awaited, nil)
		return false
	}
	// If the earlier messages have timed out, no resend is coming.
	if !awaited.timed {
		awaited.timed = true
		time.AfterFunc(resendWithin, func() {
			if r.awaited.Load() == awaited {
				a.recall(nil)
			}
		})
	}
	return true
}
