package system

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/message"
)

// WithLean is the same server with the lean load generator, whose batches are as large as the stock client's.
// It takes one that has a PulsarURL.
func (s Server) WithLean(topic string, settings PulsarSettings) *Server {
	s.Client = leanClient{s.PulsarURL, topic, lean.Batching{Messages: settings.BatchMessages, Bytes: int(settings.BatchBytes)}}
	return &s
}

type leanClient struct {
	url, topic string
	batching   lean.Batching
}

func (c leanClient) NewPublisher(ctx context.Context, payloadBytes int, mode Mode) (Publisher, error) {
	conn, err := lean.Dial(ctx, c.url, c.topic)
	if err != nil {
		return nil, err
	}
	if mode == PulsarUnbatched {
		c.batching = lean.Batching{}
	}
	publisher, err := conn.NewPublisher(payloadBytes, c.batching)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot open a producer: %w", err)
	}
	return publisher, nil
}

func (c leanClient) Subscribe(ctx context.Context, arrivals *message.Arrivals) (func(), error) {
	conn, err := lean.Dial(ctx, c.url, c.topic)
	if err != nil {
		return nil, err
	}
	stop, err := conn.Consume("bench", arrivals)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot subscribe: %w", err)
	}
	return stop, nil
}
