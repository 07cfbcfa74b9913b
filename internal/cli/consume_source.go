package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/cli/position"
)

const sourceBuffer = 64

// source is where `varve consume` gets its messages.
type source struct {
	messages <-chan pulsar.ConsumerMessage
	// err says why messages was closed; nil at the topic's end.
	err error
	// consumer is nil for a reader.
	consumer   pulsar.Consumer
	cumulative bool
}

func subscribe(_ context.Context, client pulsar.Client, topic string, options consumeOptions) (*source, error) {
	if !options.from.Time.IsZero() {
		if err := wantNew(client, topic, options); err != nil {
			return nil, err
		}
	}
	start := pulsar.SubscriptionPositionLatest
	if options.from.Text == "earliest" {
		start = pulsar.SubscriptionPositionEarliest
	}
	consumer, err := client.Subscribe(pulsar.ConsumerOptions{
		Topic: topic, SubscriptionName: options.subscription, SubscriptionInitialPosition: start, ReplicateSubscriptionState: options.replicated,
		Type: options.kind, ReadCompacted: options.compacted,
		// With -n, a run may end inside a batch.
		EnableBatchIndexAcknowledgment: true, AckWithResponse: true,
		MessageChannel: make(chan pulsar.ConsumerMessage, sourceBuffer),
	})
	if err != nil {
		return nil, err
	}
	s := &source{messages: consumer.Chan(), consumer: consumer, cumulative: options.kind == pulsar.Exclusive || options.kind == pulsar.Failover}
	return s, seekSubscription(consumer, options.from)
}

// wantNew keeps a time from moving a subscription, which a command that is run again would do each time, dropping its backlog.
// The protocol has no way to ask, but a reader is refused a durable subscription's name.
func wantNew(client pulsar.Client, topic string, options consumeOptions) error {
	reader, err := client.CreateReader(pulsar.ReaderOptions{Topic: topic, SubscriptionName: options.subscription, StartMessageID: pulsar.LatestMessageID(), ReceiverQueueSize: 1})
	if err == nil {
		reader.Close()
	} else if text := strings.ToLower(err.Error()); strings.Contains(text, "notallowederror") && strings.Contains(text, "durable") {
		return coded(exitConflict, fmt.Errorf("subscription %q exists, and a time in --from is only for a new one; leave that out to go on from where it is, "+
			"or move it with `varve subscription reset --to %s`, which has a dry run and an undo", options.subscription, shellWord(options.from.Text)))
	}
	return err
}

func seekSubscription(consumer pulsar.Consumer, from position.Position) error {
	if from.Time.IsZero() {
		return nil
	}
	return consumer.SeekByTime(from.Time)
}

// readTopic gives each partition a reader of its own. One over all of them would ask
// the server before every message whether any has more.
func readTopic(ctx context.Context, client pulsar.Client, topic string, options consumeOptions) (*source, error) {
	partitions, err := client.TopicPartitions(topic)
	if err != nil {
		return nil, err
	}
	messages := make(chan pulsar.ConsumerMessage, sourceBuffer)
	s := &source{messages: messages}
	readers, ctx := errgroup.WithContext(ctx)
	for _, partition := range partitions {
		r := &partitionReader{client: client, topic: partition, compacted: options.compacted}
		if err := r.start(options.from); err != nil {
			return nil, err
		}
		readers.Go(func() error { return r.copyTo(ctx, messages, options.exitAtEnd) })
	}
	go func() {
		if err := readers.Wait(); !errors.Is(err, context.Canceled) {
			s.err = err
		}
		close(messages)
	}()
	return s, nil
}

type partitionReader struct {
	client    pulsar.Client
	topic     string
	reader    pulsar.Reader
	compacted bool
}

func (r *partitionReader) start(from position.Position) error {
	start := pulsar.LatestMessageID()
	if from.Text == "earliest" {
		start = pulsar.EarliestMessageID()
	}
	if err := r.openAfter(start); err != nil || from.Time.IsZero() {
		return err
	}
	return r.reader.SeekByTime(from.Time)
}

func (r *partitionReader) openAfter(id pulsar.MessageID) (err error) {
	r.reader, err = r.client.CreateReader(pulsar.ReaderOptions{Topic: r.topic, StartMessageID: id, ReadCompacted: r.compacted})
	return err
}

func (r *partitionReader) copyTo(ctx context.Context, messages chan<- pulsar.ConsumerMessage, exitAtEnd bool) error {
	var last pulsar.MessageID // Nil until this reader has given a message.
	for !exitAtEnd || r.reader.HasNext() {
		message, err := r.reader.Next(ctx)
		if err != nil {
			return err
		}
		// When it reconnects, the client's reader can skip the batch that it was in
		// the middle of. Any step that is not plainly the next is read again, unless gaps are the rule.
		if last != nil && !r.compacted && !follows(last, message.ID()) {
			r.reader.Close()
			if err := r.openAfter(last); err != nil {
				return err
			}
			last = nil
			continue
		}
		select {
		case messages <- pulsar.ConsumerMessage{Message: message}:
			last = message.ID()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func follows(last, next pulsar.MessageID) bool {
	if next.LedgerID() != last.LedgerID() {
		return false
	}
	if last.BatchIdx()+1 < last.BatchSize() {
		return next.EntryID() == last.EntryID() && next.BatchIdx() == last.BatchIdx()+1
	}
	return next.EntryID() == last.EntryID()+1 && next.BatchIdx() <= 0
}
