package perf

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// slot is all that one pending message needs. It is made once, to keep our allocations out of the client's limit.
type slot struct {
	message   pulsar.ProducerMessage
	onReceipt func(pulsar.MessageID, *pulsar.ProducerMessage, error)
	due       time.Time
	meter     *meter
	pending   atomic.Bool
}

// window is a ring of one producer's slots. One goroutine takes them, and any may answer.
type window struct {
	slots []slot
	next  int
	// awaited is the slot that the taker waits for, if any. Only its answer touches freed.
	awaited atomic.Pointer[slot]
	freed   chan struct{}
}

// newWindow gives each slot random bytes of its own, so that no batch repeats itself. A compressible payload's second half is zeros.
func newWindow(slots, payloadBytes int, compressible bool, answered func(*slot, error)) *window {
	w := &window{slots: make([]slot, slots), freed: make(chan struct{}, 1)}
	payloads := make([]byte, slots*payloadBytes)
	_, _ = rand.Read(payloads) // It never fails.
	for i := range w.slots {
		s := &w.slots[i]
		s.message.Payload, payloads = payloads[:payloadBytes:payloadBytes], payloads[payloadBytes:]
		if compressible {
			clear(s.message.Payload[payloadBytes/2:])
		}
		s.onReceipt = func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			answered(s, err)
			w.free(s)
		}
	}
	return w
}

func (w *window) free(s *slot) {
	s.pending.Store(false)
	if w.awaited.Load() == s {
		select {
		case w.freed <- struct{}{}:
		default:
		}
	}
}

// take waits for the oldest slot, and is nil if ctx ends first.
func (w *window) take(ctx context.Context) *slot {
	s := &w.slots[w.next]
	if !w.await(ctx, s) || ctx.Err() != nil {
		return nil
	}
	s.pending.Store(true)
	if w.next++; w.next == len(w.slots) {
		w.next = 0
	}
	return s
}

// drain waits until no slot is pending, or ctx ends.
func (w *window) drain(ctx context.Context) {
	for i := range w.slots {
		if !w.await(ctx, &w.slots[i]) {
			return
		}
	}
}

func (w *window) await(ctx context.Context, s *slot) bool {
	if !s.pending.Load() {
		return true
	}
	w.awaited.Store(s)
	defer w.awaited.Store(nil)
	for s.pending.Load() {
		select {
		case <-w.freed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
