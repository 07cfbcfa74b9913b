//go:build linux

package e2e

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/testkit"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const http2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"

// encodedAs is a request that is sent as these bytes.
func encodedAs(encoded string) proto.Message {
	request := &varvev1.AckResponse{}
	request.ProtoReflect().SetUnknown([]byte(encoded))
	return request
}

func (s limited) wantStatus(err error, code codes.Code, words string) {
	s.t.Helper()
	if got := status.Convert(err); got.Code() != code || !strings.Contains(got.Message(), words) {
		s.t.Errorf("got %.300v; want %v with %q", err, code, words)
	}
}

func (s limited) grpcRequests() {
	conn, ctx := testkit.DialGRPC(s.t, s.grpc), testkit.Context(s.t)
	messaging, admin := varvev1.NewMessagingServiceClient(conn), varvev1.NewAdminServiceClient(conn)
	publish := func(topic string, count int, m *varvev1.Message, options ...grpc.CallOption) error {
		_, err := messaging.Publish(ctx, &varvev1.PublishRequest{Topic: topic, Messages: slices.Repeat([]*varvev1.Message{m}, count)}, options...)
		return err
	}
	withProperties := func(count int) *varvev1.Message {
		m := &varvev1.Message{Properties: map[string]string{}}
		for _, name := range testkit.Numbered(0, count) {
			m.Properties[name] = ""
		}
		return m
	}
	testkit.Must(s.t, publish("grpc", 3, &varvev1.Message{Payload: make([]byte, 5<<20)}))
	s.wantStatus(publish("grpc", 1, &varvev1.Message{Payload: make([]byte, 6<<20)}), codes.InvalidArgument, "the limit of persistent://public/default/grpc is 5251072")
	s.wantStatus(publish("grpc", 4, &varvev1.Message{Payload: make([]byte, 4<<20)}), codes.ResourceExhausted, "vs. 16777216")
	testkit.Must(s.t, publish("grpc", 10_000, &varvev1.Message{}))
	s.wantStatus(publish("grpc", 10_001, &varvev1.Message{}), codes.InvalidArgument, "from 1 to 10000 messages")
	testkit.Must(s.t, publish("grpc", 1, withProperties(10_000)))
	s.wantStatus(publish("grpc", 1, withProperties(10_001)), codes.InvalidArgument, "10001 properties; the limit is 10000")
	s.wantStatus(publish(strings.Repeat("n", 513), 1, &varvev1.Message{}), codes.InvalidArgument, "the limit is 512")
	s.wantStatus(publish("grpc", 1, &varvev1.Message{}, grpc.UseCompressor(gzip.Name)), codes.Unimplemented, "compressed requests")

	// Decoded, these would take over a GiB.
	const emptyElement, tooManyParts = "\x12\x00", "more than 250000 messages, properties and ids"
	hollow := encodedAs(strings.Repeat(emptyElement, 8<<20))
	s.wantStatus(conn.Invoke(ctx, varvev1.MessagingService_Publish_FullMethodName, hollow, &varvev1.PublishResponse{}), codes.InvalidArgument, tooManyParts)
	stream, err := varvev1.NewPartitionServiceClient(conn).Append(ctx)
	testkit.Must(s.t, err)
	testkit.Must(s.t, stream.Send(&varvev1.AppendRequest{Open: &varvev1.OpenAppend{Attach: &varvev1.Attach{Topic: "grpc"}}}))
	surely(stream.Recv())(s.t)
	testkit.Must(s.t, stream.SendMsg(hollow))
	_, err = stream.Recv()
	s.wantStatus(err, codes.InvalidArgument, tooManyParts)

	surely(admin.CreateSubscription(ctx, &varvev1.CreateSubscriptionRequest{Topic: "grpc", Subscription: "s"}))(s.t)
	_, err = messaging.Ack(ctx, &varvev1.AckRequest{Topic: "grpc", Subscription: "s", Ids: slices.Repeat([]*varvev1.MessageId{{}}, 10_001)})
	s.wantStatus(err, codes.InvalidArgument, "at most 10000 ids")
	_, err = admin.CreateTopic(ctx, &varvev1.CreateTopicRequest{Topic: "wider", Partitions: 10_001})
	s.wantStatus(err, codes.InvalidArgument, "at most 10000 partitions")
	_, err = admin.CheckSchema(ctx, &varvev1.CheckSchemaRequest{Topic: "grpc", Schema: &varvev1.Schema{Type: varvev1.SchemaType_SCHEMA_TYPE_AVRO, Definition: nestedArrays(201)}})
	s.wantStatus(err, codes.InvalidArgument, "nested more than 200 deep")
	_, err = admin.ListTenants(metadata.AppendToOutgoingContext(ctx, "padding", strings.Repeat("x", 64<<10)), &varvev1.ListTenantsRequest{})
	s.wantStatus(err, codes.Internal, "65536 bytes")
}

func (s limited) grpcStrangers() {
	conn, ctx := testkit.DialGRPC(s.t, s.grpc), testkit.Context(s.t)
	// It is refused though it never sends its request, so none is read first.
	stream, err := conn.NewStream(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer forged"), &grpc.StreamDesc{ClientStreams: true}, varvev1.MessagingService_Publish_FullMethodName)
	testkit.Must(s.t, err)
	s.wantStatus(stream.RecvMsg(&varvev1.PublishResponse{}), codes.Unauthenticated, "authentication failed")

	health := grpc_health_v1.NewHealthClient(conn)
	_, err = health.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("x", 15<<20)})
	s.wantStatus(err, codes.InvalidArgument, "at most 16384 bytes")
	watch := func() error {
		_, err := surely(health.Watch(ctx, &grpc_health_v1.HealthCheckRequest{}))(s.t).Recv()
		return err
	}
	for range 100 {
		testkit.Must(s.t, watch())
	}
	s.wantStatus(watch(), codes.ResourceExhausted, "at most 100 health checks")
}

// grpcMemory offers a GiB in requests that take turns on one connection, so that none is whole before the memory is spent.
func (s limited) grpcMemory() {
	const calls = 80
	conn, payload := testkit.DialGRPC(s.t, s.grpc), make([]byte, 13<<20)
	ctx, giveUp := context.WithCancel(testkit.Context(s.t))
	defer giveUp()
	outcomes := make(chan error, calls)
	for range calls {
		// These share one payload, which is in a field that a lookup does not have.
		var gathered grpcwire.Gathered
		gathered.Fields(&varvev1.LookupRequest{Topic: "grpc"})
		gathered.TakePayload(99, new(payload))
		go func() {
			outcomes <- conn.Invoke(ctx, varvev1.PartitionService_Lookup_FullMethodName, &gathered, &varvev1.LookupResponse{}, grpc.ForceCodecV2(grpcwire.Codec{}))
		}()
	}
	testkit.Eventually(s.t, "the memory is spent", func() bool { return s.metric("varve_grpc_request_bytes") > 64<<20 })
	other := varvev1.NewMessagingServiceClient(testkit.DialGRPC(s.t, s.grpc))
	surely(other.Publish(ctx, &varvev1.PublishRequest{Topic: "grpc", Messages: []*varvev1.Message{{Payload: make([]byte, 1<<20)}}}))(s.t)
	var refused error
	for refused == nil { // The first may have had the connection to itself.
		refused = testkit.Receive(s.t, "a refusal", outcomes)
	}
	s.wantStatus(refused, codes.ResourceExhausted, "67108864 bytes of gRPC requests, which is the limit")
	giveUp()
	testkit.Eventually(s.t, "the memory is free", func() bool { return s.metric("varve_grpc_request_bytes") == 0 })
}
