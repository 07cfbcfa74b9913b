// Package perf measures a cluster's rate and latency through the stock Pulsar client.
package perf

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar/backoff"
)

// Span says how long a run is. It ends at whichever of Duration and Count comes first, and zero is no bound.
type Span struct {
	// WarmUp comes before Duration, and is left out of the summary.
	WarmUp, Duration time.Duration
	// Count includes the warm-up and leaves out repeats, so that a producer's and a consumer's agree.
	Count int64
	// Interval is the time between live figures.
	Interval time.Duration
}

// TopicError is a failure to attach.
type TopicError struct {
	Topic string
	Err   error
}

func (e *TopicError) Error() string { return e.Topic + ": " + e.Err.Error() }
func (e *TopicError) Unwrap() error { return e.Err }

// ErrSilent is why a run fails when what it waits for does not come.
var ErrSilent = errors.New("gave up waiting")

// awaitSilence returns true once progress has stood still for limit while more was expected, and false if ctx ends first.
func awaitSilence(ctx context.Context, limit time.Duration, progress func() (done int64, expectsMore bool)) bool {
	// Waiting is counted in ticks so that a sleep of this machine is not silence.
	const checks = 20
	check := time.NewTicker(limit / checks)
	defer check.Stop()
	for last, stalls := int64(0), 0; stalls <= checks; stalls++ {
		select {
		case <-ctx.Done():
			return false
		case <-check.C:
		}
		if done, expectsMore := progress(); done != last || !expectsMore {
			last, stalls = done, 0
		}
	}
	return true
}

// reconnects counts how often the client has had to attach a producer or a consumer again.
type reconnects struct{ atomic.Int64 }

// newBackoff is the only sign of it that the client gives: it asks for a policy each time.
func (r *reconnects) newBackoff() backoff.Policy {
	r.Add(1)
	return backoff.NewDefaultBackoff()
}
