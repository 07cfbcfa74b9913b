package rpc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/names"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// withPool makes a call at the one broker that lends out a topic's messages: the owner of its name, whoever owns its partitions.
func withPool[Request, Response any](ctx context.Context, s *Server, wanted *varvev1.Subscribe, pulls bool, request *Request,
	forward func(varvev1.MessagingServiceClient, context.Context, *Request, ...grpc.CallOption) (*Response, error), use func(*pool) (*Response, error),
) (response *Response, err error) {
	topic, err := service.ParseTopic(wanted.GetTopic())
	if err := cmp.Or(err, service.CheckSubscription(wanted.GetSubscription())); err != nil {
		return nil, err
	}
	err = s.byOwner(ctx, topic, func() error {
		digest, err := s.checkPuller(ctx, topic, wanted)
		if err != nil {
			return err
		}
		p, leave, err := s.poolFor(ctx, topic, wanted, pulls)
		if err == nil {
			p.admit(digest)
			response, err = use(p)
			leave()
		}
		return err
	}, func(ctx context.Context, owner *grpc.ClientConn) (err error) {
		response, err = forward(varvev1.NewMessagingServiceClient(owner), ctx, request)
		return err
	})
	return response, err
}

// checkPuller has a worker's schema and settings taken as any consumer's are, unless its pool has admitted those. The digest is empty for none.
func (s *Server) checkPuller(ctx context.Context, topic names.Topic, wanted *varvev1.Subscribe) (digest string, err error) {
	if wanted.GetSchema() == nil && wanted.GetQueue() == nil {
		return "", nil
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(&varvev1.Subscribe{Schema: wanted.GetSchema(), Queue: wanted.GetQueue()})
	sum := sha256.Sum256(encoded)
	if digest = string(sum[:]); err != nil || s.pools.hasAdmitted(poolKey{topic, wanted.GetSubscription(), callerOf(ctx).Role}, digest) {
		return digest, err
	}
	sdk := s.clientFor(ctx)
	defer sdk.Close() //nolint:errcheck // It has no connection of its own.
	consumer, err := subscribe(ctx, sdk, wanted)
	if err != nil {
		return "", err
	}
	return digest, consumer.Close(ctx)
}

func (s messagingService) Pull(ctx context.Context, request *varvev1.PullRequest) (*varvev1.PullResponse, error) {
	wait, waitErr := durationOf("wait", request.GetWait(), time.Second, time.Minute)
	deadline, deadlineErr := durationOf("ack_deadline", request.GetAckDeadline(), 30*time.Second, time.Hour)
	if err := cmp.Or(waitErr, deadlineErr); err != nil {
		return nil, err
	} else if request.GetMaxMessages() > maxMessagesPerCall {
		return nil, invalid("max_messages is at most %d, not %d", maxMessagesPerCall, request.GetMaxMessages())
	}
	wanted := &varvev1.Subscribe{Topic: request.GetTopic(), Subscription: request.GetSubscription(), Start: request.GetStart(), Schema: request.GetSchema(), Queue: request.GetQueue()}
	return withPool(ctx, s.Server, wanted, true, request, varvev1.MessagingServiceClient.Pull, func(p *pool) (*varvev1.PullResponse, error) {
		if err := p.checkRoom(); err != nil {
			return nil, err
		}
		// With less, it could not be sure of what is there already.
		const leastWait = 100 * time.Millisecond
		waiting, cancel := context.WithTimeout(ctx, max(wait, leastWait))
		defer cancel()
		fetched, err := p.consumer.Fetch(waiting, int(max(request.GetMaxMessages(), 1)))
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			err = nil
		}
		p.lend(fetched, deadline)
		return &varvev1.PullResponse{Deliveries: deliveriesOf(fetched)}, err
	})
}

func (s messagingService) Ack(ctx context.Context, request *varvev1.AckRequest) (*varvev1.AckResponse, error) {
	wanted := &varvev1.Subscribe{Topic: request.GetTopic(), Subscription: request.GetSubscription()}
	return withPool(ctx, s.Server, wanted, false, request, varvev1.MessagingServiceClient.Ack, func(p *pool) (*varvev1.AckResponse, error) {
		if request.GetTransaction() != "" {
			return &varvev1.AckResponse{}, p.claim(ctx, request)
		}
		return &varvev1.AckResponse{}, p.settle(request.GetIds(), func(ids ...client.ID) error { return p.consumer.Ack(ctx, ids...) })
	})
}

func (s messagingService) Nack(ctx context.Context, request *varvev1.NackRequest) (*varvev1.NackResponse, error) {
	delay, err := durationOf("delay", request.GetDelay(), 0, maxNackDelay)
	if err != nil {
		return nil, err
	}
	wanted := &varvev1.Subscribe{Topic: request.GetTopic(), Subscription: request.GetSubscription()}
	return withPool(ctx, s.Server, wanted, false, request, varvev1.MessagingServiceClient.Nack, func(p *pool) (*varvev1.NackResponse, error) {
		p.keepFor(delay)
		return &varvev1.NackResponse{}, p.settle(request.GetIds(), func(ids ...client.ID) error { return p.consumer.Nack(ctx, delay, ids...) })
	})
}

func (s messagingService) Reject(ctx context.Context, request *varvev1.RejectRequest) (*varvev1.RejectResponse, error) {
	wanted := &varvev1.Subscribe{Topic: request.GetTopic(), Subscription: request.GetSubscription()}
	return withPool(ctx, s.Server, wanted, false, request, varvev1.MessagingServiceClient.Reject, func(p *pool) (*varvev1.RejectResponse, error) {
		return &varvev1.RejectResponse{}, p.settle(request.GetIds(), func(ids ...client.ID) error { return p.consumer.Reject(ctx, ids...) })
	})
}
