package client

import (
	"context"
	"errors"
	"io"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/queuewire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// Queue gives the subscription its settings, unless it has had any. [Client.SetQueue] and [Client.Bind] change them.
func Queue(settings queue.Settings) ConsumerOption {
	return func(c *consumerConfig) { c.queue = &settings }
}

// Matching has the broker send a reader only the messages that match one of some bindings. It needs [Follow].
func Matching(bindings ...queue.Binding) ReaderOption {
	return func(c *readerConfig) { c.queue = &queue.Settings{Bindings: bindings} }
}

func checked(settings *queue.Settings) (*varvev1.Queue, error) {
	if settings == nil {
		return nil, nil
	} else if err := settings.Check(); err != nil {
		return nil, invalid("%v", err)
	}
	return queuewire.ProtoOf(settings), nil
}

// CreateQueue makes a subscription with no consumer, at the topic's end. It fails with [ErrExists] if there is one.
func (c *Client) CreateQueue(ctx context.Context, topic, subscription string, settings queue.Settings) error {
	q, err := checked(&settings)
	if err == nil {
		_, err = c.Admin().CreateSubscription(ctx, &varvev1.CreateSubscriptionRequest{Topic: topic, Subscription: subscription, Queue: q})
	}
	return err
}

// GetQueue gives a subscription's settings, or nil if it has none.
func (c *Client) GetQueue(ctx context.Context, topic, subscription string) (*queue.Settings, error) {
	response, err := c.Admin().GetQueue(ctx, &varvev1.GetQueueRequest{Topic: topic, Subscription: subscription})
	if err != nil {
		return nil, err
	}
	return queuewire.FromProto(response.GetQueue())
}

// SetQueue replaces a subscription's settings while it runs, or with nil removes them.
func (c *Client) SetQueue(ctx context.Context, topic, subscription string, settings *queue.Settings) error {
	q, err := checked(settings)
	if err == nil {
		_, err = c.Admin().SetQueue(ctx, &varvev1.SetQueueRequest{Topic: topic, Subscription: subscription, Queue: q})
	}
	return err
}

// Bind adds bindings to a subscription. They apply to what is published from then on.
func (c *Client) Bind(ctx context.Context, topic, subscription string, bindings ...queue.Binding) error {
	if err := checkBindings(bindings); err != nil {
		return err
	}
	_, err := c.Admin().Bind(ctx, &varvev1.BindRequest{Topic: topic, Subscription: subscription, Add: queuewire.ProtoOfBindings(bindings)})
	return err
}

// checkBindings refuses what would change its meaning on the way, such as a key with conditions.
func checkBindings(bindings []queue.Binding) error {
	for _, b := range bindings {
		if err := b.Check(); err != nil {
			return invalid("%v", err)
		}
	}
	return nil
}

// Unbind removes bindings. Without its last, a subscription takes everything.
func (c *Client) Unbind(ctx context.Context, topic, subscription string, bindings ...queue.Binding) error {
	if err := checkBindings(bindings); err != nil {
		return err
	}
	_, err := c.Admin().Bind(ctx, &varvev1.BindRequest{Topic: topic, Subscription: subscription, Remove: queuewire.ProtoOfBindings(bindings)})
	return err
}

// Redrive returns to a subscription the dead letters that it gave up on, up to a limit unless that is zero. No other gets them.
// It says how many have arrived, even if it then fails.
func (c *Client) Redrive(ctx context.Context, topic, subscription string, limit int64) (returned int64, err error) {
	stream, err := c.Admin().Redrive(ctx, &varvev1.RedriveRequest{Topic: topic, Subscription: subscription, Limit: limit})
	for err == nil {
		var step *varvev1.RedriveResponse
		step, err = stream.Recv()
		returned += step.GetReturned()
	}
	if errors.Is(err, io.EOF) {
		return returned, nil
	}
	return returned, err
}
