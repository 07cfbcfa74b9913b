package rpc

import (
	"context"

	"github.com/varve-io/varve/broker/internal/service"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// partitionService has its streams in append.go and receive.go.
type partitionService struct {
	varvev1.UnsafePartitionServiceServer
	*Server
}

// headroomBytes lets the largest message have its key and properties, and still fit a frame of Pulsar's.
const headroomBytes = 8 << 10

func (s partitionService) Lookup(ctx context.Context, request *varvev1.LookupRequest) (*varvev1.LookupResponse, error) {
	who := callerOf(ctx).Principal
	topic, err := service.ParseTopic(request.GetTopic())
	if err != nil {
		return nil, err
	}
	shape, err := s.Service.Approach(ctx, who, topic)
	if err != nil {
		return nil, err
	}
	response := &varvev1.LookupResponse{Partitions: shape.Partitions, ClusterTag: s.ClusterTag, MaxMessageBytes: s.MaxMessageBytes + headroomBytes}
	limit, err := s.Service.CheckUse(topic, shape)
	if limit > 0 {
		response.MaxMessageBytes = min(response.MaxMessageBytes, limit)
	}
	if err == nil && request.GetOwner() && !s.Relay {
		var owner service.Owner
		owner, err = s.Service.Lookup(ctx, who, topic)
		response.Owner = owner.GRPC
	}
	return response, err
}
