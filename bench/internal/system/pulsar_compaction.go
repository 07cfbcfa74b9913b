package system

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bench/internal/message"
)

// PublishValues returns once a version of every step-th key is confirmed. It takes a server that has a PulsarURL.
func (s *Server) PublishValues(ctx context.Context, keys, step, version int64) error {
	client, producer, err := s.Client.(pulsarClient).openProducer(PulsarBatched)
	if err != nil {
		return err
	}
	defer CloseSoon(client)
	var (
		confirmed message.Receipts
		sent      int64
	)
	onReceipt := func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { confirmed.Record(err) }
	for number := int64(0); number < keys && confirmed.Err() == nil; number, sent = number+step, sent+1 {
		producer.SendAsync(ctx, &pulsar.ProducerMessage{Key: message.Key(number), Payload: message.Value(number, version)}, onReceipt)
	}
	if err := producer.FlushWithCtx(ctx); err != nil {
		return err
	}
	return confirmed.Await(ctx, sent)
}

// ReadView reads compacted, up to a message with no key that it first adds to the log.
func (s *Server) ReadView(ctx context.Context, into *message.View) error {
	c := s.Client.(pulsarClient)
	client, producer, err := c.openProducer(PulsarUnbatched)
	if err != nil {
		return err
	}
	defer CloseSoon(client)
	_, endErr := producer.Send(ctx, &pulsar.ProducerMessage{Payload: []byte("end")})
	reader, err := client.CreateReader(pulsar.ReaderOptions{
		Topic: c.settings.topic(), StartMessageID: pulsar.EarliestMessageID(), ReadCompacted: true, ReceiverQueueSize: prefetchMessages,
	})
	if err := errors.Join(endErr, err); err != nil {
		return fmt.Errorf("cannot read compacted: %w", err)
	}
	for {
		received, err := reader.Next(ctx)
		if err != nil {
			return err
		} else if received.Key() == "" {
			return into.Complete()
		}
		if err := into.Record(received.Key(), received.Payload()); err != nil {
			return err
		}
	}
}
