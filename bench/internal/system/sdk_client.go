package system

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/client"
)

// WithSDK is the same server with Varve's own client, on a topic of its own and set as like the Pulsar client as it can be.
func (s Server) WithSDK(topic string, settings PulsarSettings) *Server {
	settings.otherTopic = topic
	s.Client = sdkClient{s.grpcAddress, settings}
	return &s
}

type sdkClient struct {
	address  string
	settings PulsarSettings
}

// failingLog turns a dropped connection, which the SDK only logs, into a failure instead of a slower number.
type failingLog func(error)

func (fail failingLog) Write(line []byte) (int, error) {
	fail(fmt.Errorf("the SDK warns: %s", line))
	return len(line), nil
}

func (c sdkClient) connect(fail failingLog) (*client.Client, error) {
	warnings := slog.New(slog.NewTextHandler(fail, &slog.HandlerOptions{Level: slog.LevelWarn}))
	// As for the Pulsar client, PendingMessages is the only bound.
	return client.New(c.address, client.WithLogger(warnings), client.WithMemoryLimit(math.MaxInt64))
}

func (c sdkClient) NewPublisher(ctx context.Context, payloadBytes int, mode Mode) (_ Publisher, err error) {
	p := &sdkPublisher{
		payloads: message.NewPayloads(payloadBytes, c.settings.PendingMessages), maxPending: int64(c.settings.PendingMessages), answered: make(chan struct{}, 1),
	}
	p.onReceipt = p.record
	if p.client, err = c.connect(p.receipts.Fail); err != nil {
		return nil, err
	}
	batchBytes := int(c.settings.BatchBytes)
	if mode == PulsarUnbatched {
		batchBytes = 0
	}
	if p.producer, err = p.client.Producer(ctx, c.settings.topic(), client.Compress(client.NoCompression), client.BatchBytes(batchBytes)); err != nil {
		p.Close()
		return nil, fmt.Errorf("cannot open a producer: %w", err)
	}
	return p, nil
}

type sdkPublisher struct {
	client   *client.Client
	producer *client.Producer
	payloads *message.Payloads
	// maxPending is kept here, because the SDK bounds only bytes.
	maxPending int64
	answered   chan struct{}
	// onReceipt is made once, so that the allocations counted are the SDK's.
	onReceipt func(client.ID, error)
	receipts  message.Receipts
}

func (p *sdkPublisher) record(_ client.ID, err error) {
	p.receipts.Record(err)
	select {
	case p.answered <- struct{}{}:
	default:
	}
}

func (p *sdkPublisher) Send(ctx context.Context) error {
	for p.payloads.Taken()-p.receipts.Confirmed() >= p.maxPending && p.receipts.Err() == nil {
		select {
		case <-p.answered:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if err := p.producer.PublishAsync(ctx, client.Message{Payload: p.payloads.Next()}, p.onReceipt); err != nil {
		return err
	}
	return p.receipts.Err()
}

func (p *sdkPublisher) Flush(ctx context.Context) error {
	if err := p.producer.Flush(ctx); err != nil {
		return err
	}
	return p.receipts.Await(ctx, p.payloads.Taken())
}

func (p *sdkPublisher) Close() { _ = p.client.Close() }

// Subscribe takes and acknowledges one message at a time, as the Pulsar consumer does.
func (c sdkClient) Subscribe(ctx context.Context, arrivals *message.Arrivals) (func(), error) {
	connection, err := c.connect(arrivals.Fail)
	if err != nil {
		return nil, err
	}
	consumer, err := connection.Subscribe(ctx, c.settings.topic(), "bench",
		client.ConsumerType(client.Exclusive), client.StartAt(client.Earliest()), client.Prefetch(prefetchMessages))
	if err != nil {
		_ = connection.Close()
		return nil, fmt.Errorf("cannot subscribe: %w", err)
	}
	whileWanted, cancel := context.WithCancel(ctx)
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for delivery, err := range consumer.Messages(whileWanted) {
			if err != nil {
				if whileWanted.Err() == nil {
					arrivals.Fail(fmt.Errorf("cannot receive: %w", err))
				}
				return
			}
			arrivals.Record(delivery.Payload)
			delivery.Ack()
		}
	})
	return func() {
		cancel()
		receiving.Wait()
		// This frees the subscription for the next consumer. All that counts has been checked.
		_ = consumer.Close(ctx)
		_ = connection.Close()
	}, nil
}
