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
		stream, err := c.Admin().Find(ctx, request)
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
			yield(nil, err)
		}
	}
}
