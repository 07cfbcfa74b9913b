package rpc

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

type appendCall = grpc.BidiStreamingClient[varvev1.AppendRequest, varvev1.AppendResponse]

// relayedAppend watches a stream that is passed on, in case it ends without the owner's word on its entries.
type relayedAppend struct {
	appendCall
	unanswered   atomic.Int64
	endedByOwner bool
}

func (r *relayedAppend) to(owner *grpc.ClientConn) func(context.Context, ...grpc.CallOption) (appendCall, error) {
	return func(ctx context.Context, options ...grpc.CallOption) (_ appendCall, err error) {
		r.appendCall, err = varvev1.NewPartitionServiceClient(owner).Append(ctx, options...)
		return r, err
	}
}

func (r *relayedAppend) Send(request *varvev1.AppendRequest) error {
	r.unanswered.Add(int64(len(request.GetEntries())))
	return r.appendCall.Send(request)
}

// RecvMsg takes what relay gives it.
func (r *relayedAppend) RecvMsg(into any) error {
	err := r.appendCall.RecvMsg(into)
	if err != nil {
		_, r.endedByOwner = grpcwire.CauseOf(status.Convert(err))
	} else {
		r.unanswered.Add(-int64(len(into.(*grpcwire.Borrowed).Message.(*varvev1.AppendResponse).GetStored())))
	}
	return err
}

func (r *relayedAppend) leavesDoubt() bool { return !r.endedByOwner && r.unanswered.Load() > 0 }
