package rpc

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/grpcwire"
)

// maxCalls bounds the calls and streams of all connections.
const maxCalls = 250_000

var (
	errStarting   = errors.New("the broker is starting")
	errCalls      = refusal.New(refusal.TooOften, "this broker has %d gRPC calls and streams open, which is the limit", maxCalls)
	errCompressed = refusal.New(refusal.Unsupported, "this server does not take compressed requests; compress the payloads instead")
)

// door registers services so that each call passes through it before any of its requests is read.
// An interceptor would be given a unary one already decoded.
type door struct {
	*grpc.Server
	front *Server
	// public is for services that take no credentials, and need no broker.
	public bool
}

// RegisterService implements grpc.ServiceRegistrar.
func (d door) RegisterService(plain *grpc.ServiceDesc, implementation any) {
	guarded := *plain
	guarded.Methods, guarded.Streams = slices.Clone(plain.Methods), slices.Clone(plain.Streams)
	for i, method := range plain.Methods {
		guarded.Methods[i].Handler = func(server any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (response any, err error) {
			err = d.serve(ctx, method.MethodName, decode, func(r *requests) (err error) {
				response, err = method.Handler(server, r.ctx, r.receive, nil)
				return err
			})
			return response, err
		}
	}
	for i, method := range plain.Streams {
		guarded.Streams[i].Handler = func(server any, stream grpc.ServerStream) error {
			if !d.public {
				d.front.metrics.streams.Inc()
				defer d.front.metrics.streams.Dec()
			}
			return d.serve(stream.Context(), method.StreamName, stream.RecvMsg, func(r *requests) error { return method.Handler(server, guardedStream{stream, r}) })
		}
	}
	d.Server.RegisterService(&guarded, implementation)
}

// serve gives a call a context that has its caller, and ends with that one's credentials, with the server, or with a refusal.
func (d door) serve(ctx context.Context, method string, decode func(any) error, answer func(*requests) error) error {
	s, r := d.front, &requests{account: ctx.Value(accountKey{}).(*account), decode: decode, public: d.public}
	r.ctx, r.end = context.WithCancelCause(ctx)
	defer r.end(nil)
	defer context.AfterFunc(s.life, func() { r.end(errStopping) })()
	defer r.account.finish()
	err := r.account.begin(d.public, r.end)
	if isCompressed(ctx) {
		err = errCompressed // A few bytes could stand for the largest request.
	}
	if d.public {
		if err == nil {
			err = answer(r)
		}
		if err = explained(r.ctx, err); refusal.KindOf(err) != refusal.Unavailable {
			return statusOf(err)
		}
		return err
	}
	if err == nil {
		err = s.answerCaller(r, answer)
	}
	err = statusOf(err)
	s.metrics.calls.WithLabelValues(method, status.Code(err).String()).Inc()
	return err
}

func isCompressed(ctx context.Context) bool {
	stream, says := grpc.ServerTransportStreamFromContext(ctx).(interface{ RecvCompress() string })
	return says && stream.RecvCompress() != "" && stream.RecvCompress() != "identity"
}

func (s *Server) answerCaller(r *requests, answer func(*requests) error) error {
	if !s.bound.Load() {
		return errStarting
	}
	c, err := s.identify(r.ctx)
	if err != nil {
		return err
	}
	defer s.calls.Add(-1)
	if s.calls.Add(1) > maxCalls {
		return errCalls
	}
	if r.ctx = c.in(r.ctx); !c.expires.IsZero() {
		defer time.AfterFunc(time.Until(c.expires), func() { r.end(errExpired) }).Stop()
	}
	return explained(r.ctx, answer(r))
}

// requests receives those of one call.
type requests struct {
	ctx           context.Context
	end           context.CancelCauseFunc
	account       *account
	decode        func(any) error
	public, begun bool
}

// receive gives up with the call's context wherever the handler itself waits, since only its return ends the
// call. Our streams receive their later requests on other goroutines.
func (r *requests) receive(into any) error {
	if r.begun && !r.public {
		return r.await(into)
	}
	r.begun = true
	outcome := make(chan error, 1)
	go func() { outcome <- r.await(into) }()
	select {
	case err := <-outcome:
		return err
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

func (r *requests) await(into any) error {
	r.account.rest()
	vetted := &grpcwire.Vetted{Into: into, Vet: r.account.vet}
	if err := r.decode(vetted); err != nil {
		return err
	}
	return vetted.Refusal
}

type guardedStream struct {
	grpc.ServerStream
	requests *requests
}

func (s guardedStream) Context() context.Context { return s.requests.ctx }
func (s guardedStream) RecvMsg(into any) error   { return s.requests.receive(into) }
