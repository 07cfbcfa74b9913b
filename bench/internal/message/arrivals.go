package message

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"
)

// Patience is how long nothing may arrive before the rest counts as lost.
const Patience = 15 * time.Second

// Arrivals checks that payloads arrive once each, in order and at full size.
// One goroutine records, and another waits.
type Arrivals struct {
	size      int
	onArrival func(sequence int64)

	count, awaited atomic.Int64
	failure        atomic.Pointer[error]
	wake           chan struct{}
}

// NewArrivals calls onArrival, unless it is nil, for each payload that passes.
func NewArrivals(size int, onArrival func(sequence int64)) *Arrivals {
	return &Arrivals{size: size, onArrival: onArrival, wake: make(chan struct{}, 1)}
}

// Record takes the next payload that arrived.
func (a *Arrivals) Record(payload []byte) {
	expected := a.count.Load()
	if len(payload) != a.size {
		a.Fail(fmt.Errorf("message %d arrived with %d bytes instead of %d", expected, len(payload), a.size))
		return
	}
	if sequence := int64(binary.BigEndian.Uint64(payload[:sequenceBytes])); sequence != expected {
		a.Fail(fmt.Errorf("message %d arrived when %d was due", sequence, expected))
		return
	}
	if a.onArrival != nil {
		a.onArrival(expected)
	}
	if a.count.Add(1) == a.awaited.Load() {
		a.notify()
	}
}

// Fail makes Wait return the first error given.
func (a *Arrivals) Fail(err error) {
	a.failure.CompareAndSwap(nil, &err)
	a.notify()
}

func (a *Arrivals) notify() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

// Wait returns nil once exactly the first sent payloads have arrived.
func (a *Arrivals) Wait(ctx context.Context, sent int64) error {
	a.awaited.Store(sent)
	progressCheck := time.NewTicker(Patience)
	defer progressCheck.Stop()
	for atLastCheck := a.count.Load(); ; {
		count := a.count.Load()
		switch failure := a.failure.Load(); {
		case failure != nil:
			return *failure
		case count > sent:
			return fmt.Errorf("%d messages arrived, but only %d were sent", count, sent)
		case count == sent:
			return nil
		}
		select {
		case <-a.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-progressCheck.C:
			if count = a.count.Load(); count == atLastCheck {
				return fmt.Errorf("only %d of %d messages arrived, and none for %v", count, sent, Patience)
			}
			atLastCheck = count
		}
	}
}
