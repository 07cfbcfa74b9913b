package rpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// entryOverheadBytes is what an entry costs beyond its size.
	entryOverheadBytes = 512
	// maxUnansweredBytes stops a stream being read, until the receipts of so much have been sent.
	maxUnansweredBytes = 16 << 20
)

type appendStream = grpc.BidiStreamingServer[varvev1.AppendRequest, varvev1.AppendResponse]

var numberings = map[varvev1.Numbering]service.Numbering{
	varvev1.Numbering_NUMBERING_UNSPECIFIED: service.ByPolicy, varvev1.Numbering_NUMBERING_RISING: service.Rising, varvev1.Numbering_NUMBERING_CONTIGUOUS: service.Contiguous,
}

// appender is one producer. Its stream's handler sends the receipts, and another goroutine reads.
type appender struct {
	*attachment
	server     *Server
	producer   *service.Producer
	unanswered *budget.Pool
	wake       chan struct{}
	numbered   bool
	// inDoubt counts the entries that the topic has been given, and whose receipts have not been sent. One that has failed may yet be recovered.
	inDoubt atomic.Int64

	mu       sync.Mutex
	receipts []*varvev1.EntryId
	// receiptCost is what those hold of unanswered.
	receiptCost int64
}

// Admitted implements the producer's client. None of these waits its turn.
func (*appender) Admitted(service.Admission, error) {}

func (s partitionService) Append(stream appendStream) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return endOfRequests(err)
	}
	open := first.GetOpen()
	topic, err := s.topicOf(open.GetAttach())
	numbering, known := numberings[open.GetNumbering()]
	info, schemaErr := declared(open.GetSchema())
	if err := cmp.Or(err, schemaErr); err != nil {
		return err
	} else if !known || len(first.GetEntries()) > 0 {
		return invalid("the first request must have a known numbering, and no entries")
	}
	instance := map[service.Numbering]string{service.Contiguous: open.GetAttach().GetInstance()}[numbering]
	p := &appender{server: s.Server, unanswered: budget.NewPool(maxUnansweredBytes), wake: make(chan struct{}, 1), numbered: numbering != service.ByPolicy}
	var attached *attachment
	var schemaVersion int64
	var relayed relayedAppend
	err = s.byOwner(ctx, topic, func() (err error) {
		attached, err = s.attach(ctx, topic, open.GetAttach(), func(a *attachment) (func(func()), error) {
			p.attachment = a
			p.producer, schemaVersion, err = s.Service.OpenProducer(a.ctx, callerOf(ctx).Principal, topic, "", info, service.OpenProducer{
				Name: open.GetProducer(), Numbering: numbering, Instance: instance, About: service.About{Version: open.GetAttach().GetClient()}, Client: p,
			})
			return func(done func()) { p.producer.Close(false, done) }, err
		})
		return err
	}, func(ctx context.Context, owner *grpc.ClientConn) error {
		return relay(ctx, stream, first, relayed.to(owner))
	})
	if err != nil && relayed.leavesDoubt() {
		return unknownOutcome(explained(ctx, err), p.numbered)
	} else if attached == nil {
		return err
	}
	defer p.end(nil)
	opened := &varvev1.AppendOpened{Producer: p.producer.Name(), LastSequence: p.producer.Admission().LastSequence, SchemaVersion: optionalVersion(schemaVersion)}
	if err := stream.Send(&varvev1.AppendResponse{Opened: opened}); err != nil {
		return err
	}
	go func() {
		err := p.read(stream)
		// Earlier entries have their receipts first, so the client knows which one is refused.
		p.producer.Then(func(failure error) { p.end(cmp.Or(failure, err)) })
	}()
	return p.answer(stream)
}

// endOfRequests is no error if the client has finished.
func endOfRequests(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (p *appender) read(stream appendStream) error {
	var whole wholeRequest
	next := grpcwire.Borrowed{Place: whole.place}
	defer next.Free()
	for {
		var request varvev1.AppendRequest
		next.Message = &request
		if err := stream.RecvMsg(&next); err != nil {
			return err
		} else if request.Open != nil {
			return invalid("only the first request may open the stream")
		}
		for _, e := range request.GetEntries() {
			if err := p.publish(e, &whole); err != nil {
				return err
			}
		}
		next.Free()
	}
}

func (p *appender) publish(e *varvev1.AppendEntry, from *wholeRequest) error {
	payload, memory := e.GetPayload(), p.server.Memory
	if limit := p.server.MaxMessageBytes; int64(len(payload)) > limit+headroomBytes {
		return refusal.New(refusal.TooLarge, "the message has %d bytes; the limit is %d", len(payload), limit)
	}
	envelope, err := batch.InspectPublished(payload)
	if err != nil {
		return invalid("%v", err)
	}
	err = p.producer.Vet(&envelope, len(payload), func() bool { return batch.IsEncrypted(payload) })
	if err == nil && e.GetTransaction() != "" {
		envelope.Txn, err = p.join(e.GetTransaction())
	}
	if err := cmp.Or(err, p.producer.Number(&envelope, e.GetFirstSequence(), e.GetLastSequence())); err != nil {
		return err
	}
	// A stream has a window of its own, so holding it back slows no other.
	for wait := p.producer.Pace(int(envelope.Messages), len(payload)); wait > 0; wait = p.producer.Pace(int(envelope.Messages), len(payload)) {
		select {
		case <-time.After(wait):
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		}
	}
	cost := int64(len(payload) + entryOverheadBytes)
	if err := cmp.Or(p.unanswered.Acquire(p.ctx, cost), memory.Lag.Acquire(p.ctx, 0)); err != nil {
		return err
	} else if err := memory.Writes.Acquire(p.ctx, cost); err != nil {
		return err
	}
	p.inDoubt.Add(1)
	p.producer.Publish(from.draftOf(payload).Describe(&envelope), func(id entry.ID, err error) {
		if memory.Writes.Release(cost); err != nil {
			p.end(err)
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.receipts, p.receiptCost = append(p.receipts, entryIDOf(id)), p.receiptCost+cost
		signal(p.wake)
	})
	return context.Cause(p.ctx)
}

func (p *appender) answer(stream appendStream) error {
	for over := false; !over; {
		select {
		case <-p.wake:
		case <-p.ctx.Done():
			over = true
		}
		p.mu.Lock()
		receipts, cost := p.receipts, p.receiptCost
		p.receipts, p.receiptCost = nil, 0
		p.mu.Unlock()
		if len(receipts) > 0 {
			if err := stream.Send(&varvev1.AppendResponse{Stored: receipts}); err != nil {
				return err
			}
		}
		p.inDoubt.Add(-int64(len(receipts)))
		p.unanswered.Release(cost)
	}
	// The name is free by the time that the client hears.
	<-p.detached
	if p.inDoubt.Load() > 0 {
		return unknownOutcome(context.Cause(p.ctx), p.numbered)
	}
	return endOfRequests(context.Cause(p.ctx))
}

func entryIDOf(id entry.ID) *varvev1.EntryId {
	return &varvev1.EntryId{Ledger: int64(id.Ledger), Entry: id.Entry}
}

func idOf(id *varvev1.EntryId) entry.ID {
	return entry.ID{Ledger: entry.LedgerID(id.GetLedger()), Entry: id.GetEntry()}
}
