package traffic

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// topic is one topic's producer and consumer, and the record of what they saw.
type topic struct {
	name     string
	producer pulsar.Producer
	consumer pulsar.Consumer

	mu sync.Mutex
	// These are of the steady client. It has had no receipt for message confirmedUpTo or a later one.
	sent, confirmedUpTo int64
	receipts            []time.Time
	// These are of both clients.
	unanswered, failed int
	confirmed          []stamp
	deliveries         map[stamp]int
}

func (t *topic) open(client pulsar.Client) (err error) {
	// This subscription acknowledges nothing, so that all is still there to be read back.
	keeper, err := client.Subscribe(pulsar.ConsumerOptions{Topic: t.name, SubscriptionName: "keep"})
	if err != nil {
		return err
	}
	keeper.Close()
	if t.consumer, err = client.Subscribe(pulsar.ConsumerOptions{Topic: t.name, SubscriptionName: "bench"}); err != nil {
		return err
	}
	t.producer, err = client.CreateProducer(pulsar.ProducerOptions{Topic: t.name})
	return err
}

func (t *topic) sendSteadily(ctx context.Context, stop <-chan struct{}, offset time.Duration) {
	time.Sleep(offset)
	ticker := time.NewTicker(SendInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			t.sendNext(ctx)
		case <-stop:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (t *topic) sendNext(ctx context.Context) {
	t.mu.Lock()
	s := stamp{steadyClient, t.sent}
	t.sent++
	t.unanswered++
	t.mu.Unlock()
	t.producer.SendAsync(ctx, &pulsar.ProducerMessage{Payload: s.payload()}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unanswered--
		if t.recordOutcome(s, err); err == nil {
			t.confirmedUpTo, t.receipts = s.sequence+1, append(t.receipts, time.Now())
		}
	})
}

// recordOutcome needs the lock.
func (t *topic) recordOutcome(s stamp, err error) {
	if err != nil {
		t.failed++
	} else {
		t.confirmed = append(t.confirmed, s)
	}
}

func (t *topic) consume(ctx context.Context) error {
	for {
		received, err := t.consumer.Receive(ctx)
		if err != nil {
			return nil // Only the end of ctx or of the consumer does this.
		}
		s, err := stampOf(received.Payload())
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		_ = t.consumer.Ack(received) // One that is lost in a fault shows as a repeated delivery.
		t.mu.Lock()
		t.deliveries[s]++
		t.mu.Unlock()
	}
}

// await polls a condition under the lock. No figure depends on how soon it returns.
func (t *topic) await(ctx context.Context, what string, holds func() bool) error {
	for start := time.Now(); ctx.Err() == nil; time.Sleep(SendInterval) {
		t.mu.Lock()
		done := holds()
		t.mu.Unlock()
		if done {
			return nil
		}
		if time.Since(start) > Patience {
			return fmt.Errorf("waited %v for %s", Patience, what)
		}
	}
	return context.Cause(ctx)
}

func (t *topic) awaitProgress(ctx context.Context) error {
	t.mu.Lock()
	next := stamp{steadyClient, t.sent}
	t.mu.Unlock()
	if err := t.await(ctx, "a receipt", func() bool { return t.confirmedUpTo > next.sequence }); err != nil {
		return err
	}
	return t.awaitDeliveries(ctx)
}

// awaitDeliveries returns nil once the consumer has had all that is confirmed so far.
func (t *topic) awaitDeliveries(ctx context.Context) error {
	t.mu.Lock()
	missing := slices.Clone(t.confirmed)
	t.mu.Unlock()
	err := t.await(ctx, "the consumer", func() bool {
		missing = slices.DeleteFunc(missing, func(s stamp) bool { return t.deliveries[s] > 0 })
		return len(missing) == 0
	})
	if err != nil && len(missing) > 0 {
		return fmt.Errorf("%w to get %d confirmed messages, from %v on", err, len(missing), missing[0])
	}
	return err
}

// readBack uses a subscription, which starts over if its topic moves. The Go client's reader
// can skip an entry then.
func (t *topic) readBack(ctx context.Context, client pulsar.Client) (stored []stamp, err error) {
	keeper, err := client.Subscribe(pulsar.ConsumerOptions{Topic: t.name, SubscriptionName: "keep"})
	if err != nil {
		return nil, err
	}
	defer keeper.Close()
	last, err := keeper.GetLastMessageIDs()
	if err != nil {
		return nil, err
	}
	place := func(id pulsar.MessageID) [3]int64 {
		return [3]int64{id.LedgerID(), id.EntryID(), int64(max(id.BatchIdx(), 0))}
	}
	for seen := map[[3]int64]bool{}; !seen[place(last[0])]; {
		received, err := keeper.Receive(ctx)
		if err != nil {
			return nil, err
		}
		s, err := stampOf(received.Payload())
		if err != nil {
			return nil, err
		}
		if at := place(received.ID()); !seen[at] {
			seen[at], stored = true, append(stored, s)
		}
	}
	return stored, nil
}
