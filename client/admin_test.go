package client_test

import (
	"context"
	"testing"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/queue"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func TestAdminStreamsHaveThePackagesErrors(t *testing.T) {
	r := start(t)
	stream, err := r.Admin().Find(r.ctx, &varvev1.FindRequest{Topic: "no/such/topic"})
	if err == nil {
		_, err = stream.Recv()
	}
	wantFailure(t, err, client.ErrNotFound, "")

	ended, cancel := context.WithCancel(r.ctx)
	cancel()
	wantFailure(t, errOf(r.Redrive(ended, "t", "s", 0)), context.Canceled, "")

	both := queue.Binding{Kind: queue.ByKey, Key: "k", Conditions: []queue.Condition{queue.Has("a")}}
	wantFailure(t, r.Bind(r.ctx, "t", "s", both), client.ErrInvalid, "both a key and conditions")
}
