package message

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"
)

// Keys is how many keys there are. Messages take them in turn.
const Keys = 100

// Tally checks that payloads arrive once each and at full size, at any number of consumers.
type Tally struct {
	size       int
	keyOrdered bool
	arrived    []atomic.Bool
	count      atomic.Int64
	outcome    chan error
}

// NewTally expects the first sent payloads, and with keyOrdered, those of each key in order.
func NewTally(size int, sent int64, keyOrdered bool) *Tally {
	return &Tally{size: size, keyOrdered: keyOrdered, arrived: make([]atomic.Bool, sent), outcome: make(chan error, 1)}
}

// SequenceOf is a payload's number.
func SequenceOf(payload []byte) uint64 { return binary.BigEndian.Uint64(payload[:sequenceBytes]) }

// Record must come before the ack, which lets the key move to another consumer.
func (t *Tally) Record(payload []byte) {
	if len(payload) != t.size {
		t.Fail(fmt.Errorf("a message arrived with %d bytes instead of %d", len(payload), t.size))
		return
	}
	switch sequence := SequenceOf(payload); {
	case sequence >= uint64(len(t.arrived)):
		t.Fail(fmt.Errorf("message %d arrived, but only %d were sent", sequence, len(t.arrived)))
	case t.keyOrdered && sequence >= Keys && !t.arrived[sequence-Keys].Load():
		t.Fail(fmt.Errorf("message %d arrived before %d, which has the same key", sequence, sequence-Keys))
	case t.arrived[sequence].Swap(true):
		t.Fail(fmt.Errorf("message %d arrived twice", sequence))
	case t.count.Add(1) == int64(len(t.arrived)):
		t.conclude(nil)
	}
}

// Fail makes Wait return the first error given.
func (t *Tally) Fail(err error) { t.conclude(err) }

func (t *Tally) conclude(outcome error) {
	select {
	case t.outcome <- outcome:
	default:
	}
}

// Wait returns nil once all have arrived. It may be called once.
func (t *Tally) Wait(ctx context.Context) error {
	for {
		before := t.count.Load()
		select {
		case err := <-t.outcome:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(Patience):
			if t.count.Load() == before {
				return fmt.Errorf("only %d of %d messages arrived, and none for %v", before, len(t.arrived), Patience)
			}
		}
	}
}
