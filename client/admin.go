package client

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// Admin manages tenants, namespaces, topics, subscriptions and policies. Its errors are this package's. It does not retry.
func (c *Client) Admin() varvev1.AdminServiceClient {
	return varvev1.NewAdminServiceClient(adminConn{c.brokers})
}

// adminConn gives streams the errors that calls have.
type adminConn struct{ *brokers }

// NewStream implements grpc.ClientConnInterface.
func (c adminConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := c.brokers.NewStream(ctx, desc, method, options...)
	if err != nil {
		return nil, streamError(ctx, err)
	}
	return adminStream{stream, ctx}, nil
}

type adminStream struct {
	grpc.ClientStream
	// ctx is the caller's. The stream's own ends with the stream.
	ctx context.Context
}

func (s adminStream) SendMsg(m any) error { return streamError(s.ctx, s.ClientStream.SendMsg(m)) }
func (s adminStream) RecvMsg(m any) error { return streamError(s.ctx, s.ClientStream.RecvMsg(m)) }

func streamError(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case ctx.Err() != nil:
		return gaveUp(ctx, errorOf(err))
	}
	return errorOf(err)
}
