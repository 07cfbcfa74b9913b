package client_test

import (
	"context"
	"net"
	"slices"
	"testing"

	"google.golang.org/grpc"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/testkit"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func TestMoreAcksThanARequestTakes(t *testing.T) {
	r := start(t)
	r.publishBatch("0")
	r.publishBatch("1")
	consumer := r.consumer(client.Shared)
	all := r.take(consumer, 2)
	many := slices.Repeat([]client.ID{all[0].ID}, 125_000)
	testkit.Must(t, consumer.Ack(r.ctx, append(many, all[1].ID)...))
	wantSame(t, r.backlog(), 0)
	// Only the last piece is refused.
	missing := client.ID{Ledger: all[0].ID.Ledger, Entry: 99, BatchSize: 1}
	wantFailure(t, consumer.Nack(r.ctx, 0, append(many[:10_000], missing)...), client.ErrInvalid, "has no entry")
}

// fussyBroker ends a stream at its first nack.
type fussyBroker struct {
	varvev1.UnimplementedPartitionServiceServer
	cause grpcwire.Cause
}

func (fussyBroker) Lookup(context.Context, *varvev1.LookupRequest) (*varvev1.LookupResponse, error) {
	return &varvev1.LookupResponse{}, nil
}

func (b fussyBroker) Receive(stream grpc.BidiStreamingServer[varvev1.ReceiveRequest, varvev1.ReceiveResponse]) error {
	for {
		request, err := stream.Recv()
		switch {
		case err != nil:
		case request.GetOpen() != nil:
			err = stream.Send(&varvev1.ReceiveResponse{Opened: &varvev1.ReceiveOpened{}})
		case len(request.GetNacks()) > 0:
			err = b.cause.Error("no nacks")
		case request.GetReceipt() != 0:
			err = stream.Send(&varvev1.ReceiveResponse{Receipts: []*varvev1.EntryReceipt{{Receipt: request.GetReceipt()}}})
		}
		if err != nil {
			return err
		}
	}
}

func TestWhatEndsAStreamIsNotSentAgain(t *testing.T) {
	t.Parallel()
	for cause, want := range map[grpcwire.Cause]error{grpcwire.TooLarge: client.ErrTooLarge, grpcwire.Invalid: client.ErrInvalid} {
		ctx, server, listener := testkit.Context(t), grpc.NewServer(), must(net.Listen("tcp", "127.0.0.1:0"))
		varvev1.RegisterPartitionServiceServer(server, fussyBroker{cause: cause})
		go func() { _ = server.Serve(listener) }() // It fails only once it is stopped.
		t.Cleanup(server.Stop)
		c := must(client.New(listener.Addr().String()))
		consumer, id := must(c.Subscribe(ctx, "t", "s")), client.ID{Partition: -1, BatchSize: 1}
		wantFailure(t, consumer.Nack(ctx, 0, id), want, "no nacks")
		testkit.Must(t, consumer.Ack(ctx, id))
		testkit.Must(t, c.Close())
	}
}
