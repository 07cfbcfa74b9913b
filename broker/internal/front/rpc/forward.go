package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/names"
)

const (
	// maxHops keeps brokers that disagree from passing a call round for ever.
	maxHops = 4
	// maxLookups bounds how often a call starts again because its topic has just moved.
	maxLookups = 4
)

// peers is the connections to other brokers, by address. One that is unused for a minute lets go of its socket.
type peers struct {
	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
	over  bool
}

func (p *peers) to(address string, dial func(context.Context, string, string) (net.Conn, error)) (*grpc.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over {
		return nil, errStopping
	} else if conn := p.conns[address]; conn != nil {
		return conn, nil
	}
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx, "tcp", address) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithIdleTimeout(time.Minute), grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(grpcwire.Codec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithStaticStreamWindowSize(grpcwire.WindowBytes), grpc.WithStaticConnWindowSize(4*grpcwire.WindowBytes),
		grpc.WithReadBufferSize(grpcwire.BufferBytes), grpc.WithWriteBufferSize(grpcwire.BufferBytes),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingAfter / 2}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: 5 * time.Second,
		}),
	)
	if err != nil {
		return nil, err
	}
	if p.conns == nil {
		p.conns = map[string]*grpc.ClientConn{}
	}
	p.conns[address] = conn
	return conn, nil
}

func (p *peers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close() // It fails only the second time.
	}
	p.conns, p.over = nil, true
}

// byOwner calls here if this broker owns a topic, and otherwise there, with a context that vouches for the caller.
func (s *Server) byOwner(ctx context.Context, topic names.Topic, here func() error, there func(context.Context, *grpc.ClientConn) error) (err error) {
	c := callerOf(ctx)
	for range maxLookups {
		var owner service.Owner
		if owner, err = s.Service.Lookup(ctx, c.Principal, topic); err != nil {
			return err
		} else if owner.Self {
			if err = here(); service.IsPassing(err) {
				continue
			}
			return err
		} else if c.hops >= maxHops {
			return fmt.Errorf("%v keeps changing hands, or %s does not lead to its owner; see --advertised-grpc-addr", topic, owner.GRPC)
		}
		conn, err := s.peers.to(owner.GRPC, s.Dial)
		if err == nil {
			s.metrics.forwarded.Inc()
			err = there(s.vouch(ctx), conn)
		}
		if _, ours := grpcwire.CauseOf(status.Convert(err)); err != nil && !ours {
			return fmt.Errorf("cannot pass the call on to the owner of %v at %s: %s", topic, owner.GRPC, status.Convert(err).Message())
		}
		return err
	}
	return err
}

// relay joins a stream whose first request has been read to one on another broker.
func relay[Request, Response any, PRequest message[Request], PResponse message[Response]](
	ctx context.Context, from grpc.BidiStreamingServer[Request, Response], first *Request,
	open func(context.Context, ...grpc.CallOption) (grpc.BidiStreamingClient[Request, Response], error),
) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	to, err := open(ctx)
	if err != nil {
		return err
	}
	go func() {
		var next grpcwire.Borrowed
		defer next.Free()
		for request := first; to.Send(request) == nil; {
			request = new(Request)
			next.Message = PRequest(request)
			if err := from.RecvMsg(&next); errors.Is(err, io.EOF) {
				_ = to.CloseSend() // It never fails.
				return
			} else if err != nil {
				end(err)
				return
			}
		}
	}()
	var next grpcwire.Borrowed
	defer next.Free()
	for {
		response := new(Response)
		next.Message = PResponse(response)
		if err := to.RecvMsg(&next); errors.Is(err, io.EOF) {
			return nil
		} else if cause := context.Cause(ctx); err != nil && refusal.KindOf(cause) != refusal.Unavailable {
			return statusOf(cause)
		} else if err != nil {
			return err
		} else if err := from.Send(response); err != nil {
			return err
		}
	}
}

type message[T any] interface {
	*T
	grpcwire.Message
}
