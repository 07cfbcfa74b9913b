package stream

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/bookiepb"
)

// maxStreamBytes bounds what one stream's calls and unsent results hold. Past it
// the stream is not read, and flow control holds the broker back.
const maxStreamBytes = 64 << 20

// NewServer returns a gRPC server for a bookie. TLS is up to the listener that it is given.
func NewServer(id ledger.BookieID, bookie ledger.Bookie) *grpc.Server {
	s := &service{id: id, bookie: bookie}
	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if err := s.checkAddressee(ctx); err != nil {
				return nil, err
			}
			return handle(ctx, request)
		}),
		grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.StaticStreamWindowSize(windowBytes),
		grpc.StaticConnWindowSize(windowBytes),
		grpc.ReadBufferSize(grpcwire.BufferBytes), grpc.WriteBufferSize(grpcwire.BufferBytes), experimental.BufferPool(grpcwire.Buffers),
		// Frees the streams of brokers that vanished.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 30 * time.Second}),
	)
	bookiepb.RegisterBookieServiceServer(server, s)
	return server
}

type service struct {
	bookiepb.UnimplementedBookieServiceServer
	id     ledger.BookieID
	bookie ledger.Bookie
}

// exchange is the bookie's side of one stream.
type exchange struct {
	bookie  ledger.Bookie
	memory  *budget.Pool
	results *sendQueue[*bookiepb.Result]
}

func (s *service) checkAddressee(ctx context.Context) error {
	if wanted := metadata.ValueFromIncomingContext(ctx, identityHeader); !slices.Equal(wanted, []string{s.id}) {
		return status.Errorf(codes.FailedPrecondition, "this is bookie %s, not %.64q", s.id, wanted)
	}
	return nil
}

func (s *service) Exchange(stream bookiepb.BookieService_ExchangeServer) error {
	if err := s.checkAddressee(stream.Context()); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(stream.Context())
	defer stop(nil)
	e := &exchange{bookie: s.bookie, memory: budget.NewPool(maxStreamBytes), results: newSendQueue[*bookiepb.Result]()}
	// Returning ends the stream, and so this Recv.
	go func() { stop(e.receive(ctx, stream)) }()
	for {
		results, bytes := e.results.take(ctx)
		if results == nil {
			if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
				return err
			}
			return nil
		}
		if err := stream.Send(&bookiepb.ExchangeResponse{Results: results}); err != nil {
			return err
		}
		e.memory.Release(int64(bytes))
	}
}

func (e *exchange) receive(ctx context.Context, stream bookiepb.BookieService_ExchangeServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, call := range request.GetCalls() {
			if err := e.start(ctx, call); err != nil {
				return err
			}
		}
	}
}

func (e *exchange) start(ctx context.Context, call *bookiepb.Call) error {
	id, read := call.GetId(), call.GetRead()
	entries, held := entriesFromWire(call.GetAdd().GetEntries())
	maxReadBytes := int(min(max(read.GetMaxBytes(), 0), ledger.MaxCallBytes))
	held += callOverheadBytes + maxReadBytes
	if err := e.memory.Acquire(ctx, int64(held)); err != nil {
		return err
	}
	reply := func(result *bookiepb.Result, entryBytes int) {
		bytes := callOverheadBytes + len(result.GetReason()) + entryBytes
		e.memory.Charge(int64(bytes))
		e.memory.Release(int64(held))
		e.results.put(result, bytes)
	}

	switch call.GetOperation().(type) {
	case *bookiepb.Call_Add:
		e.bookie.Add(entries, ledger.Purpose(call.GetAdd().GetPurpose()), func(err error) { reply(resultOf(id, err), 0) })
	case *bookiepb.Call_Probe:
		e.bookie.Probe(entry.LedgerID(call.GetProbe().GetLedger()), func(err error) { reply(resultOf(id, err), 0) })
	case *bookiepb.Call_Fence:
		e.bookie.Fence(entry.LedgerID(call.GetFence().GetLedger()), func(lastConfirmed int64, err error) {
			result := resultOf(id, err)
			result.LastConfirmed = lastConfirmed
			reply(result, 0)
		})
	case *bookiepb.Call_Read:
		e.bookie.Read(ledger.ReadRequest{
			Ledger: entry.LedgerID(read.GetLedger()), First: read.GetFirst(), Last: read.GetLast(), MaxBytes: maxReadBytes, Fence: read.GetFence(),
		}, func(entries []ledger.Entry, err error) {
			result, bytes := resultOf(id, err), 0
			result.Entries, bytes = entriesToWire(entries)
			reply(result, bytes)
		})
	default:
		reply(resultOf(id, errors.New("this bookie does not know the operation")), 0)
	}
	return nil
}
