package rpc

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/names"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	maxMessagesPerCall = 10_000
	maxBatchBytes      = 256 << 10
	// reshapeEvery is how soon a stream notices new partitions.
	reshapeEvery = 5 * time.Second
	// stickyNumbers is how many numbered messages with no key keep to one partition.
	stickyNumbers = 256
)

// publisher batches and routes the requests of one call. It never sends anything twice.
type publisher struct {
	ctx        context.Context
	service    *service.Service
	partitions varvev1.PartitionServiceClient
	topic      names.Topic
	producer   string
	numbered   bool
	// schema is nil for none, and schemaVersion is what the latest lane was told of it.
	schema        *varvev1.Schema
	schemaVersion *int64

	shape    *varvev1.LookupResponse
	shapedAt time.Time
	lanes    map[int32]*lane
}

// lane is a stream to one partition.
type lane struct {
	stream grpc.BidiStreamingClient[varvev1.AppendRequest, varvev1.AppendResponse]
	// highest is the last number that is stored or sent.
	highest int64
	// expected is the last transaction whose coordinator has been told of it.
	expected string
	topic    names.Topic
	// schemaVersion is nil for none.
	schemaVersion *int64
	// over is closed once failure is set.
	over chan struct{}

	mu      sync.Mutex
	waiting []*sentBatch
	failure error
}

// sentBatch is an entry, and the ids of its messages, which its receipt completes.
type sentBatch struct {
	wire varvev1.AppendEntry
	ids  []*varvev1.MessageId
	done chan error
}

// publication is one request.
type publication struct {
	ids     []*varvev1.MessageId
	batches []*sentBatch
}

func (s *Server) newPublisher(ctx context.Context, first *varvev1.PublishRequest) (*publisher, error) {
	topic, err := service.ParseTopic(first.GetTopic())
	p := &publisher{
		ctx: ctx, service: s.Service, partitions: varvev1.NewPartitionServiceClient(s.loopbackFor(ctx)), topic: topic, producer: first.GetProducer(),
		numbered: first != nil && first.FirstSequence != nil, lanes: map[int32]*lane{},
	}
	if p.producer == "" && p.numbered {
		return nil, invalid("sequence numbers need a producer's name")
	} else if p.producer == "" {
		p.producer = "grpc-" + rand.Text()
	}
	if err == nil {
		p.schema, err = p.schemaFor(first)
	}
	return p, err
}

// check refuses a whole request for any one message, so that none is stored.
func (p *publisher) check(request *varvev1.PublishRequest) (members []batch.Message, err error) {
	switch first := request.GetFirstSequence(); {
	case len(request.GetMessages()) == 0 || len(request.GetMessages()) > maxMessagesPerCall:
		return nil, invalid("a request has from 1 to %d messages, not %d", maxMessagesPerCall, len(request.GetMessages()))
	case (request.FirstSequence != nil) != p.numbered:
		return nil, invalid("either every request of a stream has a first_sequence, or none has")
	case first < 0 || first > math.MaxInt64/2:
		return nil, invalid("first_sequence must be from 0 to %d, not %d", math.MaxInt64/2, first)
	}
	if time.Since(p.shapedAt) > reshapeEvery {
		if p.shape, err = p.partitions.Lookup(p.ctx, &varvev1.LookupRequest{Topic: p.topic.String()}); err != nil {
			return nil, err
		}
		p.shapedAt = time.Now()
	}
	for i, m := range request.GetMessages() {
		event, eventErr := millisOf("an event_time", m.GetEventTime())
		due, dueErr := millisOf("a deliver_at", m.GetDeliverAt())
		if err := cmp.Or(eventErr, dueErr); err != nil {
			return nil, err
		} else if count := len(m.GetProperties()); count > batch.MaxProperties {
			return nil, refusal.New(refusal.TooLarge, "message %d has %d properties; the limit is %d", i, count, batch.MaxProperties)
		}
		members = append(members, batch.Message{
			Payload: m.GetPayload(), Key: m.GetKey(), OrderingKey: m.GetOrderingKey(), Properties: m.GetProperties(), EventMillis: event, DueMillis: due, Clusters: m.GetClusters(),
		})
		if size, limit := batch.BytesAlone(p.producer, &members[i]), p.shape.GetMaxMessageBytes(); int64(size) > limit {
			return nil, refusal.New(refusal.TooLarge, "message %d takes %d bytes, and the limit of %v is %d", i, size, p.topic, limit)
		}
	}
	return members, nil
}

// partitionOf gives a numbered message the same one each time.
func (p *publisher) partitionOf(m *batch.Message, number, turn int64) int32 {
	switch count := int64(p.shape.GetPartitions()); {
	case count == 0:
		_, index, _ := p.topic.Partition()
		return index
	case m.Key != "":
		return int32(grpcwire.PartitionOf(m.Key, int(count)))
	case p.numbered:
		return int32((int64(grpcwire.PartitionOf(p.producer, int(count))) + number/stickyNumbers) % count)
	default:
		return int32(turn % count)
	}
}

// submit has stored nothing if it fails.
func (p *publisher) submit(request *varvev1.PublishRequest) (*publication, error) {
	members, err := p.check(request)
	if err != nil {
		return nil, err
	}
	published, turn := &publication{}, mathrand.Int64()
	byPartition := map[int32][]int{}
	for i := range members {
		partition := p.partitionOf(&members[i], request.GetFirstSequence()+int64(i), turn)
		byPartition[partition] = append(byPartition[partition], i)
		published.ids = append(published.ids, &varvev1.MessageId{Ledger: -1, Entry: -1, Partition: partition})
	}
	if err := p.open(byPartition); err != nil {
		return nil, err
	} else if err := p.expect(request.GetTransaction(), byPartition); err != nil {
		return nil, err
	}
	for partition, indexes := range byPartition {
		l := p.lanes[partition]
		for _, b := range p.batchesFor(l, request.GetFirstSequence(), members, indexes, published.ids) {
			published.batches, b.wire.Transaction = append(published.batches, b), request.GetTransaction()
			l.send(b)
		}
	}
	return published, nil
}

// batchesFor leaves out the repeats, since a request may not be cut up as it was before.
func (p *publisher) batchesFor(l *lane, first int64, members []batch.Message, indexes []int, ids []*varvev1.MessageId) (batches []*sentBatch) {
	var builder *batch.Builder
	var b *sentBatch
	seal := func() {
		if b != nil {
			b.wire.Payload, batches = builder.Seal(b.wire.GetFirstSequence(), time.Now().UnixMilli(), nil), append(batches, b)
		}
	}
	for _, i := range indexes {
		number := first + int64(i)
		if p.numbered && number <= l.highest {
			continue
		}
		if b == nil || !builder.Takes(&members[i], int(min(maxBatchBytes, p.shape.GetMaxMessageBytes()))) {
			seal()
			builder, b = &batch.Builder{Producer: p.producer, SchemaVersion: l.schemaVersion}, &sentBatch{done: make(chan error, 1)}
			b.wire.FirstSequence = number
		}
		builder.Add(&members[i])
		b.ids, b.wire.LastSequence, l.highest = append(b.ids, ids[i]), number, number
	}
	seal()
	return batches
}

// open also replaces a lane whose topic has moved while it had nothing under way.
func (p *publisher) open(partitions map[int32][]int) error {
	for partition := range partitions {
		if l := p.lanes[partition]; l != nil && !l.hasEndedIdle() {
			continue
		}
		name := p.topic
		if p.shape.GetPartitions() > 0 {
			name, _ = name.PartitionName(partition) // It was checked at creation.
		}
		open := &varvev1.OpenAppend{Attach: &varvev1.Attach{Topic: name.String(), Client: "gRPC"}, Producer: p.producer, Schema: p.schema}
		if p.numbered {
			open.Numbering = varvev1.Numbering_NUMBERING_RISING
		}
		stream, err := p.partitions.Append(p.ctx)
		if err != nil {
			return err
		}
		_ = stream.Send(&varvev1.AppendRequest{Open: open}) // Recv gives the reason for a failure.
		first, err := stream.Recv()
		if err != nil {
			return err
		}
		p.schemaVersion = first.GetOpened().SchemaVersion
		p.lanes[partition] = &lane{stream: stream, topic: name, schemaVersion: p.schemaVersion, highest: first.GetOpened().GetLastSequence(), over: make(chan struct{})}
		go p.lanes[partition].receive()
	}
	return nil
}

// close frees the producer's name.
func (p *publisher) close() {
	for _, l := range p.lanes {
		_ = l.stream.CloseSend() // It never fails.
	}
	for _, l := range p.lanes {
		<-l.over
	}
}

func (l *lane) hasEndedIdle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure != nil && len(l.waiting) == 0
}

func (l *lane) send(b *sentBatch) {
	l.mu.Lock()
	failure := l.failure
	l.waiting = append(l.waiting, b)
	if l.mu.Unlock(); failure != nil {
		b.done <- failure
		return
	}
	_ = l.stream.Send(&varvev1.AppendRequest{Entries: []*varvev1.AppendEntry{&b.wire}}) // receive hears why.
	b.wire.Payload = nil
}

// receive leaves the batches that have failed among those waiting, so that nothing later takes their place.
func (l *lane) receive() {
	defer close(l.over)
	for {
		response, err := l.stream.Recv()
		l.mu.Lock()
		for _, stored := range response.GetStored() {
			b := l.waiting[0]
			for i, id := range b.ids {
				id.Ledger, id.Entry, id.BatchIndex, id.BatchSize = stored.GetLedger(), stored.GetEntry(), int32(i), int32(len(b.ids))
			}
			l.waiting = l.waiting[1:]
			b.done <- nil
		}
		for i := 0; err != nil && i < len(l.waiting); i++ {
			l.waiting[i].done <- err
		}
		l.failure = err
		if l.mu.Unlock(); err != nil {
			return
		}
	}
}

// refusalsOfEntries come before an entry is stored.
var refusalsOfEntries = []grpcwire.Cause{grpcwire.Invalid, grpcwire.TooLarge, grpcwire.TransactionEnded, grpcwire.TransactionUnknown}

// await says that the outcome is unknown, unless it is sure that nothing was stored.
func (p *publisher) await(published *publication) error {
	var failure error
	inDoubt := false
	for _, b := range published.batches {
		err := <-b.done
		if failure = cmp.Or(failure, err); err == nil {
			inDoubt = true
		} else if cause, _ := causeOf(err); !slices.Contains(refusalsOfEntries, cause) {
			inDoubt = true
		}
	}
	if failure != nil && inDoubt {
		return unknownOutcome(explained(p.ctx, failure), p.numbered)
	}
	return failure
}
