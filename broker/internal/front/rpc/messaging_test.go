package rpc_test

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varve-io/varve/client/varvetest"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	pb "github.com/varve-io/varve/proto/varve/v1"
)

const (
	shared    = pb.SubscriptionType_SUBSCRIPTION_TYPE_SHARED
	exclusive = pb.SubscriptionType_SUBSCRIPTION_TYPE_EXCLUSIVE
)

// plainCrypto marks messages as encrypted, and leaves them as they are.
type plainCrypto struct{ crypto.MessageCrypto }

func (plainCrypto) AddPublicKeyCipher([]string, crypto.KeyReader) error { return nil }

func (plainCrypto) Encrypt(_ []string, _ crypto.KeyReader, metadata crypto.MessageMetadataSupplier, payload []byte) ([]byte, error) {
	metadata.UpsertEncryptionKey(*crypto.NewEncryptionKeyInfo("k", []byte("v"), nil))
	return payload, nil
}

func TestAMessageIsTheSameThroughEitherProtocol(t *testing.T) {
	r := start(t)
	stock := pulsartest.Connect(t, pulsar.ClientOptions{URL: r.server.PulsarURL})
	m := &pb.Message{Payload: []byte(strings.Repeat("x", 5000)), Key: "k", Properties: map[string]string{"a": "b"}, EventTime: timestamppb.New(time.UnixMilli(1234))}
	id := must(r.Publish(r.ctx, &pb.PublishRequest{Topic: "t", Messages: []*pb.Message{m, m}})).GetIds()[1]
	seen := stock.ReadAll("t")[1]
	wantSame(t, fmt.Sprint(seen.ID().LedgerID(), seen.ID().EntryID(), seen.ID().BatchIdx(), seen.Key(), seen.Properties(), seen.EventTime().UnixMilli(), len(seen.Payload())),
		fmt.Sprint(id.GetLedger(), id.GetEntry(), 1, "k", m.GetProperties(), 1234, 5000))
	for _, options := range []pulsar.ProducerOptions{{CompressionType: pulsar.ZSTD}, {DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 1000}} {
		options.Topic = "t"
		must(stock.Producer(options).Send(r.ctx, &pulsar.ProducerMessage{Payload: m.GetPayload(), Key: "k", Properties: m.GetProperties(), EventTime: time.UnixMilli(1234)}))
	}
	must(stock.Producer(pulsar.ProducerOptions{Topic: "t"}).Send(r.ctx, &pulsar.ProducerMessage{Key: "\xff"}))
	must(stock.Producer(pulsar.ProducerOptions{Topic: "t", Encryption: &pulsar.ProducerEncryptionInfo{
		Keys: []string{"k"}, KeyReader: crypto.NewFileKeyReader("", ""), MessageCrypto: plainCrypto{},
	}}).Send(r.ctx, &pulsar.ProducerMessage{}))

	c := r.consume(shared, 6)
	all := c.take(6)
	for i, d := range all {
		if i < 4 && !proto.Equal(d.GetMessage(), m) {
			t.Fatalf("message %d is %.200v", i, d)
		}
		c.say(&pb.ConsumeRequest{Acks: []*pb.MessageId{d.GetId()}})
	}
	wantSame(t, [3]any{proto.Equal(all[1].GetId(), id), all[4].GetMessage().GetKey(), all[5].GetUndecodable()}, [3]any{true, "\uFFFD", "it is encrypted"})
	testkit.Must(t, c.CloseSend())
	wantSame(t, errOf(c.Recv()), io.EOF)
	wantSame(t, r.subscription().GetBacklog(), 0)
}

func TestCreditBoundsAStreamAndADropReturnsItsMessages(t *testing.T) {
	for kind := range pb.SubscriptionType_name {
		t.Run(pb.SubscriptionType(kind).String(), func(t *testing.T) {
			r := start(t)
			ids := r.publish(testkit.Numbered(0, 10)...)
			c := r.consume(pb.SubscriptionType(kind), 3)
			wantSame(t, payloadsOf(c.take(3)), testkit.Numbered(0, 3))
			wantSame(t, c.ask(&pb.ConsumeRequest{Acks: ids[:1], Nacks: ids[1:2], NackDelay: durationpb.New(time.Hour)}), nil)
			c.say(&pb.ConsumeRequest{Credit: 2})
			wantSame(t, payloadsOf(c.take(2)), testkit.Numbered(3, 5))
			c.drop()
			testkit.Eventually(t, "it has gone", func() bool { return r.subscription().GetConsumers() == 0 })
			wantSame(t, payloadsOf(r.consume(pb.SubscriptionType(kind), 100).take(9)), testkit.Numbered(1, 10))
		})
	}
}

func TestAStreamNacksAcksThroughAndFollowsASeek(t *testing.T) {
	r := start(t)
	ids := r.publish("0", "1", "2")
	c := r.consume(exclusive, 100)
	c.take(3)
	c.say(&pb.ConsumeRequest{Nacks: ids[1:2]})
	wantSame(t, payloadsOf(c.take(1)), []string{"1"})
	wantSame(t, c.ask(&pb.ConsumeRequest{AckThrough: ids[1]}), nil)
	wantSame(t, r.subscription().GetBacklog(), 1)
	must(r.Seek(r.ctx, &pb.SeekRequest{Topic: "t", Subscription: "s", To: earliest}))
	wantSame(t, payloadsOf(c.take(3)), testkit.Numbered(0, 3))
}

func TestPullLendsMessagesUntilTheirDeadline(t *testing.T) {
	r := start(t)
	must(r.CreateTopic(r.ctx, &pb.CreateTopicRequest{Topic: "t", Partitions: 3}))
	pull := func(count int, deadline time.Duration) (all []*pb.Delivery) {
		for len(all) < count {
			all = append(all, must(r.Pull(r.ctx, &pb.PullRequest{Topic: "t", Subscription: "s", MaxMessages: uint32(count - len(all)), AckDeadline: durationpb.New(deadline)})).GetDeliveries()...)
		}
		wantSame(t, len(all), count)
		return all
	}
	wantSame(t, len(must(r.Pull(r.ctx, &pb.PullRequest{Topic: "t", Subscription: "s", Wait: durationpb.New(0)})).GetDeliveries()), 0)
	ids := r.publish("0", "1", "2")
	wantSame(t, payloadsOf(pull(2, time.Hour)), []string{"0", "1"})
	began := time.Now()
	pull(1, 300*time.Millisecond)
	again := pull(1, time.Hour)[0]
	wantSame(t, [3]any{string(again.GetMessage().GetPayload()), again.GetRedeliveries(), time.Since(began) > 300*time.Millisecond}, [3]any{"2", uint32(1), true})
	must(r.Nack(r.ctx, &pb.NackRequest{Topic: "t", Subscription: "s", Ids: ids[:1]}))
	wantSame(t, payloadsOf(pull(1, time.Hour)), []string{"0"})

	// What was lent is forgotten, and an ack is still good.
	testkit.Must(t, r.server.Restart())
	testkit.Eventually(t, "it is acknowledged", func() bool {
		return errOf(r.Ack(r.ctx, &pb.AckRequest{Topic: "t", Subscription: "s", Ids: ids[:2]})) == nil
	})
	wantSame(t, payloadsOf(pull(1, time.Hour)), []string{"2"})
}

func TestNumberedRequestsCanBeRepeatedInAnyCut(t *testing.T) {
	r := start(t)
	must(r.CreateTopic(r.ctx, &pb.CreateTopicRequest{Topic: "t", Partitions: 3}))
	numbered := func(first, end int) *pb.PublishRequest {
		request := requestOf(testkit.Numbered(first, end)...)
		request.Producer, request.FirstSequence = "p", new(int64(first))
		return request
	}
	must(r.Publish(r.ctx, numbered(0, 300)))
	testkit.Must(t, r.server.Restart())
	testkit.Eventually(t, "it is back", func() bool { return errOf(r.Publish(r.ctx, numbered(0, 300))) == nil })
	stream := must(r.PublishStream(r.ctx))
	for first := 250; first < 1000; first += 50 {
		testkit.Must(t, stream.Send(&pb.PublishStreamRequest{Publish: numbered(first, first+70)}))
	}
	testkit.Must(t, stream.CloseSend())
	stored := 300
	for response, err := stream.Recv(); err != io.EOF; response, err = stream.Recv() { //nolint:errorlint // gRPC does not wrap it.
		testkit.Must(t, err)
		stored += len(slices.DeleteFunc(response.GetIds(), func(id *pb.MessageId) bool { return id.GetLedger() < 0 }))
	}
	wantSame(t, stored, 1020)
	wantSame(t, slices.Sorted(slices.Values(payloadsOf(r.readAll()))), slices.Sorted(slices.Values(testkit.Numbered(0, 1020))))
}

func TestBadInputFailsOnlyItsCall(t *testing.T) {
	r := start(t, varvetest.WithPolicy("max-producers", "2"))
	bystander, id := r.consume(exclusive, 0), r.publish("0")[0]
	publish := func(edit func(*pb.PublishRequest)) error {
		request := requestOf("never", "never")
		edit(request)
		return errOf(r.Publish(r.ctx, request))
	}
	wantStatus(t, publish(func(p *pb.PublishRequest) { p.Messages[1].Payload = make([]byte, 6<<20) }), codes.InvalidArgument, "TOO_LARGE", "message 1 takes")
	wantStatus(t, publish(func(p *pb.PublishRequest) { p.Topic = "a/b" }), codes.InvalidArgument, "INVALID", "a/b")
	wantStatus(t, publish(func(p *pb.PublishRequest) { p.Topic = "public/none/t" }), codes.NotFound, "NOT_FOUND", "public/none")
	wantStatus(t, publish(func(p *pb.PublishRequest) { p.Messages = nil }), codes.InvalidArgument, "INVALID", "not 0")
	wantStatus(t, publish(func(p *pb.PublishRequest) { p.FirstSequence = new(int64) }), codes.InvalidArgument, "INVALID", "producer's name")
	wantStatus(t, publish(func(p *pb.PublishRequest) { p.Messages[0].EventTime = &timestamppb.Timestamp{Nanos: -1} }), codes.InvalidArgument, "INVALID", "event_time")

	unknown := &pb.MessageId{Ledger: id.GetLedger(), Entry: 99, BatchSize: 1}
	if failure := bystander.ask(&pb.ConsumeRequest{Acks: []*pb.MessageId{unknown}}); failure.GetReason() != "INVALID" || !strings.Contains(failure.GetMessage(), "has no entry") {
		t.Fatal(failure)
	}
	ack := func(ids ...*pb.MessageId) error {
		return errOf(r.Ack(r.ctx, &pb.AckRequest{Topic: "t", Subscription: "other", Ids: ids}))
	}
	wantStatus(t, ack(unknown), codes.NotFound, "NOT_FOUND", `no subscription "other"`)
	must(r.CreateSubscription(r.ctx, &pb.CreateSubscriptionRequest{Topic: "t", Subscription: "other"}))
	wantStatus(t, ack(unknown), codes.InvalidArgument, "INVALID", "has no entry")
	wantStatus(t, ack(slices.Repeat([]*pb.MessageId{unknown, {BatchSize: 1 << 20}}, 20)...), codes.InvalidArgument, "INVALID", "messages in all")
	wantStatus(t, publish(func(p *pb.PublishRequest) { p.Messages = slices.Repeat([]*pb.Message{{}}, 300_000) }), codes.InvalidArgument, "TOO_LARGE", "more than 250000")
	wantStatus(t, errOf(r.Seek(r.ctx, &pb.SeekRequest{Topic: "t", Subscription: "s"})), codes.InvalidArgument, "INVALID", "needs a position")
	wantStatus(t, errOf(r.Pull(r.ctx, &pb.PullRequest{Topic: "t", Subscription: "s"})), codes.FailedPrecondition, "BUSY", "Exclusive")
	wantStatus(t, errOf(r.Pull(r.ctx, &pb.PullRequest{Topic: "t", Subscription: "other", Wait: durationpb.New(time.Hour)})), codes.InvalidArgument, "INVALID", "wait must be")
	wantStatus(t, errOf(r.Seek(r.ctx, &pb.SeekRequest{Topic: "t", Subscription: "none", To: earliest})), codes.NotFound, "NOT_FOUND", "none")
	for words, second := range map[string]*pb.ConsumeRequest{
		"credit has overflowed": {Credit: 1}, "only the first": {Subscribe: &pb.Subscribe{}}, "has no entry": {Acks: []*pb.MessageId{unknown}},
		"not the id of any": {Nacks: []*pb.MessageId{{Chunks: []byte{0x80}}}},
	} {
		stream := must(r.Consume(r.ctx))
		testkit.Must(t, stream.Send(&pb.ConsumeRequest{Subscribe: &pb.Subscribe{Topic: "t", Subscription: "other"}, Credit: math.MaxInt32}))
		must(stream.Recv())
		testkit.Must(t, stream.Send(second))
		wantStatus(t, errOf(stream.Recv()), codes.InvalidArgument, "INVALID", words)
	}

	r.publish("1")
	bystander.say(&pb.ConsumeRequest{Credit: 10})
	wantSame(t, payloadsOf(bystander.take(2)), []string{"0", "1"})
	must(r.SetPolicy(r.ctx, &pb.SetPolicyRequest{Scope: &pb.Scope{Of: &pb.Scope_Topic{Topic: "t"}}, Name: "backlog-size", Value: "1"}))
	testkit.Eventually(t, "the quota holds", func() bool { return errOf(r.Publish(r.ctx, requestOf("2"))) != nil })
	wantStatus(t, errOf(r.Publish(r.ctx, requestOf("2"))), codes.ResourceExhausted, "THROTTLED retry", "backlog-size")
}

func TestASendThatIsCutShortSaysThatItsOutcomeIsUnknown(t *testing.T) {
	r := start(t, varvetest.WithPolicy("publish-rate", "messages=1"))
	request := requestOf(testkit.Numbered(0, 100)...)
	for _, m := range request.GetMessages() {
		m.Key = string(m.GetPayload())
	}
	failed := make(chan error)
	go func() { failed <- errOf(r.Publish(r.ctx, request)) }()
	testkit.Eventually(t, "one is stored", func() bool { return len(r.readAll()) > 0 })
	must(r.DeleteTopic(r.ctx, &pb.DeleteTopicRequest{Topic: "t", Force: true}))
	wantStatus(t, <-failed, codes.Unknown, "OUTCOME_UNKNOWN", "may be stored")
}

func TestAWorkerThatHasLeftKeepsNothingAndRevivesNothing(t *testing.T) {
	r := start(t)
	pull := func(most uint32) []*pb.Delivery {
		return must(r.Pull(r.ctx, &pb.PullRequest{Topic: "t", Subscription: "s", Start: earliest, MaxMessages: most, Wait: durationpb.New(0)})).GetDeliveries()
	}
	ids := r.publish("delayed")
	testkit.Eventually(t, "it is pulled", func() bool { return len(pull(1)) == 1 })
	must(r.Nack(r.ctx, &pb.NackRequest{Topic: "t", Subscription: "s", Ids: ids, Delay: durationpb.New(time.Hour)}))
	wantSame(t, len(pull(100)), 0)
	r.publish(testkit.Numbered(0, 10)...)
	c := r.consume(shared, 100)
	wantSame(t, payloadsOf(c.take(10)), testkit.Numbered(0, 10))

	must(r.DeleteSubscription(r.ctx, &pb.DeleteSubscriptionRequest{Topic: "t", Subscription: "s", Force: true}))
	wantStatus(t, errOf(c.Recv()), codes.NotFound, "NOT_FOUND", "no subscription")
	wantStatus(t, errOf(r.Ack(r.ctx, &pb.AckRequest{Topic: "t", Subscription: "s", Ids: ids})), codes.NotFound, "NOT_FOUND", "no subscription")
	wantSame(t, len(must(r.GetTopic(r.ctx, &pb.GetTopicRequest{Topic: "t"})).GetSubscriptions()), 0)
}
