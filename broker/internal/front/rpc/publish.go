package rpc

import (
	"cmp"
	"context"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// maxUnanswered is how many requests of a stream are worked on at once.
const maxUnanswered = 256

// messagingService has its other calls in consume.go, pull.go and transactions.go.
type messagingService struct {
	varvev1.UnsafeMessagingServiceServer
	*Server
}

func (s messagingService) Publish(ctx context.Context, request *varvev1.PublishRequest) (*varvev1.PublishResponse, error) {
	p, err := s.newPublisher(ctx, request)
	if err != nil {
		return nil, err
	}
	defer p.close()
	published, err := p.submit(request)
	if err != nil {
		return nil, err
	}
	return &varvev1.PublishResponse{Ids: published.ids, SchemaVersion: p.schemaVersion}, p.await(published)
}

// PublishFor is Publish for another front, which has authenticated its caller. It fails with a refusal.
func (s *Server) PublishFor(ctx context.Context, who service.Principal, authorization string, request *varvev1.PublishRequest) (*varvev1.PublishResponse, error) {
	if !s.bound.Load() {
		return nil, errStopping
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	response, err := messagingService{Server: s}.Publish((&caller{Principal: who, authorization: authorization}).in(ctx), request)
	return response, refusalOf(err)
}

func (s messagingService) PublishStream(stream grpc.BidiStreamingServer[varvev1.PublishStreamRequest, varvev1.PublishStreamResponse]) error {
	first, err := stream.Recv()
	if err != nil {
		return endOfRequests(err)
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	p, err := s.newPublisher(ctx, first.GetPublish())
	if err != nil {
		return err
	}
	submitted := make(chan *publication, maxUnanswered)
	var readErr error
	// unanswered counts from before a request is submitted.
	var unanswered atomic.Int64
	go func() {
		defer close(submitted)
		defer p.close()
		for request, err := first, error(nil); ; request, err = stream.Recv() {
			var published *publication
			if err == nil {
				if unanswered.Add(1); ctx.Err() != nil {
					return
				}
				published, err = p.submitNext(first.GetPublish(), request.GetPublish())
			}
			if readErr = endOfRequests(err); err != nil {
				return
			}
			select {
			case submitted <- published:
			case <-ctx.Done():
				readErr = unknownOutcome(context.Cause(ctx), p.numbered)
				return
			}
		}
	}()
	for {
		select {
		case published, more := <-submitted:
			if !more {
				return cmp.Or(readErr, context.Cause(ctx))
			}
			err := p.await(published)
			if err == nil {
				err = stream.Send(&varvev1.PublishStreamResponse{Ids: published.ids})
			} else {
				// A later request has either been counted by now, or will not be submitted.
				cancel()
				if cause, _ := causeOf(err); unanswered.Load() > 1 && !cause.Retryable && cause != grpcwire.OutcomeUnknown {
					err = unknownOutcome(err, p.numbered)
				}
			}
			if unanswered.Add(-1); err != nil {
				return err
			}
		case <-ctx.Done():
			if unanswered.Load() > 0 {
				return unknownOutcome(context.Cause(ctx), p.numbered)
			}
			return context.Cause(ctx)
		}
	}
}

func (p *publisher) submitNext(first, request *varvev1.PublishRequest) (*publication, error) {
	if topic, producer := request.GetTopic(), request.GetProducer(); request == nil || topic != "" && topic != first.GetTopic() || producer != "" && producer != first.GetProducer() {
		return nil, invalid("each request must have messages, and keep to the first one's topic and producer")
	} else if !p.keepsSchema(first, request) {
		return nil, invalid("each request must keep to the first one's schema")
	}
	return p.submit(request)
}
