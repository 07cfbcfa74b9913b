package rpc

import (
	"google.golang.org/grpc"

	"github.com/varve-io/varve/client"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func (s messagingService) Read(request *varvev1.ReadRequest, stream grpc.ServerStreamingServer[varvev1.ReadResponse]) error {
	ctx, options := stream.Context(), []client.ReaderOption{client.ReadAhead(fetchAheadBytes)}
	start, err := positionOf(request.GetStart())
	if err != nil {
		return err
	} else if request.GetStart() == nil {
		start = client.Earliest()
	}
	if request.GetFollow() {
		options = append(options, client.Follow())
	}
	if request.GetCompacted() {
		options = append(options, client.ReadCompacted())
	}
	if request.GetSchema() != nil {
		options = append(options, client.ReaderSchema(client.SchemaFromProto(request.GetSchema())))
	}
	sdk := s.clientFor(ctx)
	defer sdk.Close() //nolint:errcheck // It has no connection of its own.
	reader, err := sdk.Reader(ctx, request.GetTopic(), start, options...)
	for err == nil {
		var fetched []*client.Delivery
		if fetched, err = reader.Fetch(ctx, maxMessagesPerCall); err == nil {
			err = stream.Send(&varvev1.ReadResponse{Deliveries: deliveriesOf(fetched)})
		}
	}
	return endOfRequests(err)
}
