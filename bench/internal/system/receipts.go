package system

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/bench/internal/message"
)

// receipts counts confirmations, and keeps the first refusal.
type receipts struct {
	confirmed atomic.Int64
	failure   atomic.Pointer[error]
}

func (r *receipts) record(err error) {
	if err != nil {
		r.fail(err)
	} else {
		r.confirmed.Add(1)
	}
}

func (r *receipts) fail(err error) {
	r.failure.CompareAndSwap(nil, new(fmt.Errorf("a message was not confirmed: %w", err)))
}

func (r *receipts) err() error {
	if failure := r.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// await follows a client's own flush, which may return just ahead of the last callbacks.
func (r *receipts) await(ctx context.Context, sent int64) error {
	for start := time.Now(); ; time.Sleep(100 * time.Microsecond) {
		confirmed := r.confirmed.Load()
		if err := r.err(); err != nil || confirmed == sent {
			return err
		}
		if confirmed > sent || ctx.Err() != nil || time.Since(start) > message.Patience {
			return fmt.Errorf("%d messages were sent, and %d confirmed", sent, confirmed)
		}
	}
}
