package system

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/varve-io/varve/bench/internal/message"
)

type jetStreamClient struct {
	url string
	// stream is also the name of its one subject.
	stream string
	// windowMessages is how many may be unconfirmed.
	windowMessages int
	persistMode    jetstream.PersistModeType
}

// OnStream is the same JetStream server with a client for another stream.
func (s Server) OnStream(name string) *Server {
	client := s.Client.(jetStreamClient)
	client.stream = name
	s.Client = client
	return &s
}

// DeleteStream removes the stream of a JetStream server's client.
func (s *Server) DeleteStream(ctx context.Context) error {
	client := s.Client.(jetStreamClient)
	js, _, err := client.connect(ctx)
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	return js.DeleteStream(ctx, client.stream)
}

// connect creates the stream, unless it is there.
func (c jetStreamClient) connect(ctx context.Context, options ...jetstream.JetStreamOpt) (jetstream.JetStream, jetstream.Stream, error) {
	conn, err := nats.Connect(c.url, nats.NoReconnect())
	if err != nil {
		return nil, nil, err
	}
	js, err := jetstream.New(conn, append(options, jetstream.WithDefaultTimeout(message.Patience))...)
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{
		Name: c.stream, Storage: jetstream.FileStorage, PersistMode: c.persistMode,
		AllowBatchPublish: true, AllowAtomicPublish: c.persistMode != jetstream.AsyncPersistMode,
	})
	if err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("cannot create the stream: %w", err)
	}
	return js, stream, nil
}

// Subscribe acknowledges in the cheapest way that JetStream has: one ack for all the
// messages before it. The client sends each ack by itself, so one for every message
// would cost far more than it does with Pulsar's client.
func (c jetStreamClient) Subscribe(ctx context.Context, arrivals *message.Arrivals) (func(), error) {
	const messagesPerAck = 1000
	js, stream, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	consumer, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: "bench", AckPolicy: jetstream.AckAllPolicy, MaxAckPending: -1, AckWait: time.Hour,
	})
	if err != nil {
		js.Conn().Close()
		return nil, fmt.Errorf("cannot create the consumer: %w", err)
	}
	count := 0
	consuming, err := consumer.Consume(func(received jetstream.Msg) {
		if count++; count%messagesPerAck == 0 {
			if err := received.Ack(); err != nil {
				arrivals.Fail(fmt.Errorf("cannot acknowledge: %w", err))
			}
		}
		arrivals.Record(received.Data())
	}, jetstream.PullMaxMessages(prefetchMessages))
	if err != nil {
		js.Conn().Close()
		return nil, fmt.Errorf("cannot consume: %w", err)
	}
	return func() {
		consuming.Stop()
		js.Conn().Close()
	}, nil
}
