package tenant

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/bench/internal/message"
)

// PendingMessages is the stock client's default for each producer.
const PendingMessages = 1000

// Connect makes a client, which has one connection to each broker and reconnects as it does by default.
func Connect(url string) (pulsar.Client, error) {
	return pulsar.NewClient(pulsar.ClientOptions{
		URL: url, Logger: pulsarlog.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry(),
		// With a limit, one producer's queue would stop the client's others before the broker had a say.
		MemoryLimitBytes: -1,
	})
}

// Producer numbers its messages from zero. One goroutine at a time sends.
type Producer struct {
	pulsar.Producer
	payloadBytes int
	payloads     *message.Payloads
	// next stays the same until the client has taken it.
	next *pulsar.ProducerMessage

	taken                       int64
	offered, refused, confirmed atomic.Int64
	failure                     atomic.Pointer[error]
}

// OpenFlooder batches, and never waits: what does not fit in the client's queue is turned away there.
func OpenFlooder(client pulsar.Client, topic string, payloadBytes int) (*Producer, error) {
	return open(client, pulsar.ProducerOptions{Topic: topic, DisableBlockIfQueueFull: true}, payloadBytes)
}

// OpenQuiet sends each message at once.
func OpenQuiet(client pulsar.Client, topic string, payloadBytes int) (*Producer, error) {
	return open(client, pulsar.ProducerOptions{Topic: topic, DisableBatching: true}, payloadBytes)
}

func open(client pulsar.Client, options pulsar.ProducerOptions, payloadBytes int) (*Producer, error) {
	options.MaxPendingMessages = PendingMessages
	producer, err := client.CreateProducer(options)
	if err != nil {
		return nil, fmt.Errorf("cannot open a producer of %s: %w", options.Topic, err)
	}
	// The client frees a message's place in its queue before it is quite done with it.
	return &Producer{Producer: producer, payloadBytes: payloadBytes, payloads: message.NewPayloads(payloadBytes, 2*PendingMessages)}, nil
}

// Offer gives the client the next message. onReceipt may be nil.
func (p *Producer) Offer(ctx context.Context, onReceipt func()) {
	if p.next == nil {
		p.next = &pulsar.ProducerMessage{Payload: p.payloads.Next()}
	}
	p.offered.Add(1)
	refusedBefore := p.refused.Load()
	p.SendAsync(ctx, p.next, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		switch {
		case errors.Is(err, pulsar.ErrSendQueueIsFull):
			// The client says so before SendAsync returns.
			p.refused.Add(1)
		case err != nil:
			p.failure.CompareAndSwap(nil, new(fmt.Errorf("a message to %s was not confirmed: %w", p.Topic(), err)))
		default:
			if onReceipt != nil {
				onReceipt()
			}
			p.confirmed.Add(1)
		}
	})
	if p.refused.Load() == refusedBefore {
		p.next = nil
		p.taken++
	}
}

// Await returns nil once all that the client took is confirmed.
func (p *Producer) Await(ctx context.Context) error {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		confirmed := p.confirmed.Load()
		switch failure := p.failure.Load(); {
		case failure != nil:
			return *failure
		case confirmed == p.taken:
			return nil
		case ctx.Err() != nil || time.Since(start) > message.Patience:
			return fmt.Errorf("%d messages were sent to %s, and %d confirmed", p.taken, p.Topic(), confirmed)
		}
	}
}

// Verify fails unless the topic has each confirmed message once and in order, and nothing else.
func (p *Producer) Verify(ctx context.Context, reading pulsar.Client) error {
	// A repeat at the topic's end would go unseen without a message after it.
	p.Offer(ctx, nil)
	if err := p.Await(ctx); err != nil {
		return err
	}
	consumer, err := reading.Subscribe(pulsar.ConsumerOptions{Topic: p.Topic(), SubscriptionName: subscription})
	if err != nil {
		return err
	}
	defer consumer.Close()
	ctx, cancel := context.WithCancel(ctx)
	var receiving sync.WaitGroup
	defer receiving.Wait()
	defer cancel()
	arrivals := message.NewArrivals(p.payloadBytes, nil)
	receiving.Go(func() {
		for seen := map[[3]int64]bool{}; ; {
			received, err := consumer.Receive(ctx)
			if err != nil {
				arrivals.Fail(err)
				return
			}
			// A consumer that reconnects is sent the same ids again. A message that was stored twice has two.
			id := received.ID()
			if at := [3]int64{id.LedgerID(), id.EntryID(), int64(max(id.BatchIdx(), 0))}; !seen[at] {
				seen[at] = true
				arrivals.Record(received.Payload())
			}
		}
	})
	if err := arrivals.Wait(ctx, p.taken); err != nil {
		return fmt.Errorf("reading %s back: %w", p.Topic(), err)
	}
	return nil
}
