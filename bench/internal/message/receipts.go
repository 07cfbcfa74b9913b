package message

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// Receipts counts confirmations, and keeps the first refusal. Any goroutine records, and one waits.
type Receipts struct {
	confirmed atomic.Int64
	failure   atomic.Pointer[error]
	waiting   atomic.Pointer[waiter]
}

type waiter struct {
	confirmed int64
	wake      chan struct{}
}

// Record takes the answer to one message.
func (r *Receipts) Record(err error) {
	if err != nil {
		r.Fail(err)
	} else {
		r.Add(1)
	}
}

// Add takes the confirmation of several messages.
func (r *Receipts) Add(messages int64) {
	confirmed := r.confirmed.Add(messages)
	if w := r.waiting.Load(); w != nil && confirmed >= w.confirmed {
		r.release(w)
	}
}

// Fail takes a refusal, or a reason why no more receipts will come.
func (r *Receipts) Fail(err error) {
	r.failure.CompareAndSwap(nil, new(fmt.Errorf("a message was not confirmed: %w", err)))
	if w := r.waiting.Load(); w != nil {
		r.release(w)
	}
}

func (r *Receipts) release(w *waiter) {
	if r.waiting.CompareAndSwap(w, nil) {
		close(w.wake)
	}
}

// Confirmed is the count so far.
func (r *Receipts) Confirmed() int64 { return r.confirmed.Load() }

// Err is the first failure.
func (r *Receipts) Err() error {
	if failure := r.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Await returns nil once exactly as many messages are confirmed as were sent.
func (r *Receipts) Await(ctx context.Context, sent int64) error {
	if err := r.awaitAtLeast(ctx, sent); err != nil {
		return err
	}
	if confirmed := r.Confirmed(); confirmed > sent {
		return fmt.Errorf("%d messages were sent, and %d confirmed", sent, confirmed)
	}
	return nil
}

// AwaitRoom returns once fewer than window of the messages sent are unconfirmed.
func (r *Receipts) AwaitRoom(ctx context.Context, sent, window int64) error {
	if sent-r.Confirmed() < window {
		return r.Err()
	}
	// Waking for each receipt would take from the client's time.
	return r.awaitAtLeast(ctx, sent-window+1+window/8)
}

func (r *Receipts) awaitAtLeast(ctx context.Context, confirmed int64) error {
	w := &waiter{confirmed, make(chan struct{})}
	r.waiting.Store(w)
	defer r.waiting.Store(nil)
	if r.Err() == nil && r.Confirmed() < confirmed {
		select {
		case <-w.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(Patience):
			return fmt.Errorf("only %d of %d messages were confirmed in %v", r.Confirmed(), confirmed, Patience)
		}
	}
	return r.Err()
}
