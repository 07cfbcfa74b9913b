package workload

import (
	"context"
	"log/slog"
	"time"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/test/chaos/history"
)

// SDKConsumer is an SDKActor that acknowledges what it gets, and waits until that is durable.
type SDKConsumer struct {
	Name, Subscription string
	Topic              Topic
	Type               client.SubscriptionType
	// ResubscribeAfter is as in Consumer.
	ResubscribeAfter int
}

// Describe implements SDKActor.
func (c SDKConsumer) Describe() history.Client {
	return history.Client{Name: c.Name, Role: history.Consumer, Topics: c.Topic.Parts(), Subscription: c.Subscription, KeyShared: c.Type == client.KeyShared}
}

// Run implements SDKActor.
func (c SDKConsumer) Run(ctx context.Context, route Route, record *history.Recorder) error {
	streams := &streamTimes{record: record}
	route.log = slog.NewMultiHandler(route.log, streams)
	sdk, err := route.connect(c.Name)
	if err != nil {
		return err
	}
	defer func() { _ = sdk.Close() }()
	for ctx.Err() == nil {
		consumer, err := open(ctx, func() (*client.Consumer, error) {
			streams.noteOpening(c.Topic.Parts()...)
			return sdk.Subscribe(ctx, c.Topic.Name, c.Subscription,
				client.ConsumerName(c.Name), client.ConsumerType(c.Type), client.StartAt(client.Earliest()), client.Prefetch(maxAckIDs))
		})
		if err != nil {
			return err
		}
		err = c.consume(ctx, consumer, streams, record)
		_ = consumer.Close(context.WithoutCancel(ctx)) // Each ack has its own outcome.
		if err != nil {
			return err
		}
	}
	return nil
}

func (c SDKConsumer) consume(ctx context.Context, consumer *client.Consumer, streams *streamTimes, record *history.Recorder) error {
	pace := time.NewTicker(ackEvery)
	defer pace.Stop()
	for acks := 0; c.ResubscribeAfter == 0 || acks < c.ResubscribeAfter; <-pace.C {
		fetched, subscribed, err := streams.fetch(ctx, consumer)
		if err != nil {
			return err
		}
		var ids []client.ID
		for _, d := range fetched {
			m := c.Topic.sdkMessageOf(d)
			delivery := history.Delivery{Message: m, Subscription: c.Subscription, At: record.Now(), Subscribed: subscribed[m.ID.Topic]}
			record.Record(func(h *history.History) { h.Deliveries = append(h.Deliveries, delivery) })
			if !leavesUnacked(d.Payload, c.Type == client.KeyShared) {
				ids = append(ids, d.ID)
			}
		}
		if err := c.acknowledge(ctx, consumer, ids, record); err != nil {
			return err
		}
		acks += len(ids)
	}
	return nil
}

// acknowledge should fail only when ctx ends, since the SDK sends an ack again until it is durable.
func (c SDKConsumer) acknowledge(ctx context.Context, consumer *client.Consumer, ids []client.ID, record *history.Recorder) error {
	ack := history.Ack{Subscription: c.Subscription, Consumer: c.Name, Began: record.Now(), Outcome: history.Confirmed}
	err := consumer.Ack(ctx, ids...)
	if ack.Ended = record.Now(); err != nil {
		ack.Outcome = history.Unknown
	}
	record.Record(func(h *history.History) {
		for _, id := range ids {
			ack.ID = c.Topic.sdkIDOf(id)
			h.Acks = append(h.Acks, ack)
		}
	})
	return err
}
