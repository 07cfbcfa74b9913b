// Package flow drives one publisher and its consumer, flat out or on a schedule, and checks every message.
package flow

import (
	"context"
	"time"

	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/system"
)

// Flow is a publisher and, if it has Arrivals, the consumer of its messages.
type Flow struct {
	Publisher system.Publisher
	Arrivals  *message.Arrivals
	Sent      int64

	stopConsumer func()
}

// Open takes nil for arrivals to have no consumer.
func Open(ctx context.Context, client system.Client, payloadBytes int, mode system.Mode, arrivals *message.Arrivals) (f *Flow, err error) {
	f = &Flow{Arrivals: arrivals, stopConsumer: func() {}}
	if arrivals != nil {
		if f.stopConsumer, err = client.Subscribe(ctx, arrivals); err != nil {
			return nil, err
		}
	}
	if f.Publisher, err = client.NewPublisher(ctx, payloadBytes, mode); err != nil {
		f.stopConsumer()
		return nil, err
	}
	return f, nil
}

// Send publishes the next message, and does not wait for its receipt.
func (f *Flow) Send(ctx context.Context) error {
	f.Sent++
	return f.Publisher.Send(ctx)
}

// SendFlatOut publishes until either bound is reached, and then finishes.
func (f *Flow) SendFlatOut(ctx context.Context, maxTime time.Duration, maxMessages int64) (messages int64, err error) {
	// Reading the clock for every message would take from the client's time.
	const messagesPerLook = 64
	for start := time.Now(); messages < maxMessages; {
		if err := f.Send(ctx); err != nil {
			return 0, err
		}
		if messages++; messages%messagesPerLook == 0 && (time.Since(start) >= maxTime || ctx.Err() != nil) {
			break
		}
	}
	return messages, f.Finish(ctx)
}

// SendOnSchedule goes on until the flow has sent total messages.
func (f *Flow) SendOnSchedule(ctx context.Context, plan Schedule, total int) error {
	for f.Sent < int64(total) && ctx.Err() == nil {
		host.SleepUntil(plan.Due(int(f.Sent)))
		if err := f.Send(ctx); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// Finish returns nil once all that was sent is confirmed and has reached the consumer.
func (f *Flow) Finish(ctx context.Context) error {
	if err := f.Publisher.Flush(ctx); err != nil {
		return err
	}
	if f.Arrivals != nil {
		if err := f.Arrivals.Wait(ctx, f.Sent); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// Close ends the publisher and the consumer.
func (f *Flow) Close() {
	f.Publisher.Close()
	f.stopConsumer()
}
