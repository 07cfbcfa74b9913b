package main

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/bench/internal/swarm"
	"github.com/varve-io/varve/internal/units"
)

var (
	small        = swarm.Shape{Messages: 1, MessageBytes: 100}
	unbatched    = swarm.Shape{Messages: 1, MessageBytes: 1 << 10}
	smallBatches = swarm.Shape{Messages: 16, MessageBytes: 1 << 10}
	largeBatches = swarm.Shape{Messages: 64, MessageBytes: 1 << 10}
)

const (
	// inFlight is how many messages all producers together have unconfirmed, as in the other benchmarks.
	inFlight = 8192
	// messagesPerStep are sent between two looks at the clock or the consumers.
	messagesPerStep = 1024
	// liveLead is how many messages a live consumer may fall behind before the producers wait for it.
	liveLead = 4 * inFlight

	connectionsPerBroker = 4
	parallelAdminCalls   = 64
	subscriptionName     = "scale"
)

func describe(shape swarm.Shape) string {
	if shape.Messages == 1 {
		return fmt.Sprintf("%v unbatched", units.Size(shape.MessageBytes))
	}
	return fmt.Sprintf("batches of %d x %v", shape.Messages, units.Size(shape.MessageBytes))
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return names
}

func newClient(ctx context.Context, url string) *swarm.Client {
	return swarm.New(ctx, swarm.Config{URL: url, Connections: connectionsPerBroker})
}

func fromEach(messages int64) func(int) int64 { return func(int) int64 { return messages } }

// fill gives the topics an entry each in turn.
func fill(ctx context.Context, url string, topics []string, shape swarm.Shape, entriesEach int64) error {
	client := newClient(ctx, url)
	defer client.Close()
	producers, err := client.OpenProducers(topics, shape, inFlight)
	if err != nil {
		return err
	}
	return producers.Publish(entriesEach * int64(len(topics)))
}

// readBack fails unless each topic holds exactly what was confirmed.
func readBack(client *swarm.Client, topics []string, shape swarm.Shape, producers *swarm.Producers) (*swarm.Consumers, error) {
	readers, err := client.Subscribe(swarm.OnEach(topics, ""), shape)
	if err != nil {
		return nil, err
	}
	readers.Start()
	return readers, readers.Await(producers.Confirmed)
}

// publishLive sends for as long as goesOn says, to topics that have so many subscriptions each.
func publishLive(producers *swarm.Producers, shape swarm.Shape, consumers *swarm.Consumers, subscriptions int64, goesOn func() bool) error {
	for goesOn() {
		if err := producers.Send(max(messagesPerStep/shape.Messages, 1)); err != nil {
			return err
		}
		if err := consumers.AwaitTotal(subscriptions * (producers.Sent() - liveLead)); err != nil {
			return err
		}
	}
	return producers.Flush()
}
