package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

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

// Reject gives up on the message, and on no other of its batch. It is a dead letter if the subscription
// has a topic for those, and is otherwise acknowledged. That becomes durable as [Delivery.Ack] does.
func (d *Delivery) Reject() { d.from.settleSoon(d.seeks, func(s *settlement) { s.reject(d.ID) }) }

// Reject is [Delivery.Reject] by id, and returns once that is durable.
func (s *Consumer) Reject(ctx context.Context, ids ...ID) error {
	if len(ids) == 0 {
		return nil
	}
	return s.settle(ctx, ids, (*settlement).reject)
}

func (c *Client) queues() varvev1.AdminServiceClient { return varvev1.NewAdminServiceClient(c.brokers) }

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
		_, err = c.queues().CreateSubscription(ctx, &varvev1.CreateSubscriptionRequest{Topic: topic, Subscription: subscription, Queue: q})
	}
	return err
}

// GetQueue gives a subscription's settings, or nil if it has none.
func (c *Client) GetQueue(ctx context.Context, topic, subscription string) (*queue.Settings, error) {
	response, err := c.queues().GetQueue(ctx, &varvev1.GetQueueRequest{Topic: topic, Subscription: subscription})
	if err != nil {
		return nil, err
	}
	return queuewire.FromProto(response.GetQueue())
}

// SetQueue replaces them while it runs, or with nil removes them.
func (c *Client) SetQueue(ctx context.Context, topic, subscription string, settings *queue.Settings) error {
	q, err := checked(settings)
	if err == nil {
		_, err = c.queues().SetQueue(ctx, &varvev1.SetQueueRequest{Topic: topic, Subscription: subscription, Queue: q})
	}
	return err
}

// Bind adds bindings to a subscription. They apply to what is published from then on.
func (c *Client) Bind(ctx context.Context, topic, subscription string, bindings ...queue.Binding) error {
	_, err := c.queues().Bind(ctx, &varvev1.BindRequest{Topic: topic, Subscription: subscription, Add: queuewire.ProtoOfBindings(bindings)})
	return err
}

// Unbind removes bindings. Without its last, a subscription takes everything.
func (c *Client) Unbind(ctx context.Context, topic, subscription string, bindings ...queue.Binding) error {
	_, err := c.queues().Bind(ctx, &varvev1.BindRequest{Topic: topic, Subscription: subscription, Remove: queuewire.ProtoOfBindings(bindings)})
	return err
}

// Redrive returns to a subscription the dead letters that it gave up on, up to a limit unless that is zero. No other gets them.
// It says how many have arrived, even if it then fails.
func (c *Client) Redrive(ctx context.Context, topic, subscription string, limit int64) (returned int64, err error) {
	stream, err := c.queues().Redrive(ctx, &varvev1.RedriveRequest{Topic: topic, Subscription: subscription, Limit: limit})
	for err == nil {
		var step *varvev1.RedriveResponse
		step, err = stream.Recv()
		returned += step.GetReturned()
	}
	if errors.Is(err, io.EOF) {
		return returned, nil
	}
	return returned, errorOf(err)
}

// Search is what a message must be like. All that is set must hold.
type Search struct {
	Key        string
	Conditions []queue.Condition
	// It was stored from Since on, and before Until. Only that much of the topic is read.
	Since, Until time.Time
}

// Find searches a topic on its brokers, in either tier, and yields each message with its state in every subscription.
// To leave the loop, or to end ctx, cancels the search.
func (c *Client) Find(ctx context.Context, topic string, search Search) iter.Seq2[*varvev1.Found, error] {
	request := &varvev1.FindRequest{Topic: topic, Conditions: queuewire.ProtoOfConditions(search.Conditions)}
	if search.Key != "" {
		request.Key = &search.Key
	}
	if !search.Since.IsZero() {
		request.Since = timestamppb.New(search.Since)
	}
	if !search.Until.IsZero() {
		request.Until = timestamppb.New(search.Until)
	}
	return func(yield func(*varvev1.Found, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := c.queues().Find(ctx, request)
		for err == nil {
			var step *varvev1.FindResponse
			step, err = stream.Recv()
			for _, found := range step.GetFound() {
				if !yield(found, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, errorOf(err))
		}
	}
}
