package system

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bench/internal/message"
)

// Messaging is the stock client, for what only Pulsar's protocol has.
type Messaging struct{ client pulsarClient }

// NewMessaging takes a server that has a PulsarURL.
func NewMessaging(server *Server, settings PulsarSettings) Messaging {
	return Messaging{pulsarClient{server.PulsarURL, settings}}
}

// Traffic is numbered messages, which take the keys in turn.
type Traffic struct {
	Messages     int64
	PayloadBytes int
	// Batched batches by key, as Key_Shared needs.
	Batched bool
	// Amend, if set, may change each message.
	Amend func(sequence int64, m *pulsar.ProducerMessage)
}

// Publish returns once every message is confirmed.
func (m Messaging) Publish(ctx context.Context, traffic Traffic) error {
	client, err := m.client.connect()
	if err != nil {
		return err
	}
	defer CloseSoon(client)
	settings := m.client.settings
	producer, err := client.CreateProducer(pulsar.ProducerOptions{
		Topic: settings.topic(), MaxPendingMessages: settings.PendingMessages, MaxReconnectToBroker: noReconnects,
		DisableBatching: !traffic.Batched, BatcherBuilderType: pulsar.KeyBasedBatchBuilder,
		BatchingMaxMessages: uint(settings.BatchMessages), BatchingMaxSize: uint(settings.BatchBytes),
	})
	if err != nil {
		return fmt.Errorf("cannot open a producer: %w", err)
	}
	var confirmed message.Receipts
	onReceipt := func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { confirmed.Record(err) }
	payloads := message.NewPayloads(traffic.PayloadBytes, settings.PendingMessages+settings.BatchMessages+1)
	for sequence := range traffic.Messages {
		next := &pulsar.ProducerMessage{Payload: payloads.Next(), Key: strconv.FormatInt(sequence%message.Keys, 10)}
		if traffic.Amend != nil {
			traffic.Amend(sequence, next)
		}
		if producer.SendAsync(ctx, next, onReceipt); confirmed.Err() != nil {
			return confirmed.Err()
		}
	}
	if err := producer.FlushWithCtx(ctx); err != nil {
		return err
	}
	return confirmed.Await(ctx, traffic.Messages)
}

// Group is the consumers of one subscription, each with a connection of its own.
type Group struct {
	Subscription string
	Type         pulsar.SubscriptionType
	Consumers    int
}

// Join subscribes them all at once. They record and acknowledge what arrives until stop is called.
func (m Messaging) Join(ctx context.Context, group Group, to Recorder) (stop func(), err error) {
	stops, failures := make([]func(), group.Consumers), make([]error, group.Consumers)
	var joining sync.WaitGroup
	for i := range group.Consumers {
		joining.Go(func() { stops[i], failures[i] = m.client.subscribe(ctx, group.Subscription, group.Type, to) })
	}
	joining.Wait()
	stop = func() {
		for i, stopOne := range stops {
			if failures[i] == nil {
				stopOne()
			}
		}
	}
	if err := errors.Join(failures...); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}
