package rpc

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// maxCredit is the most that can be unused, of messages and of bytes.
	maxCredit = math.MaxInt32
	// maxReceipts stops a stream being read while so many are owed.
	maxReceipts = 1024
	// maxClaimingBytes does so while requests of that size wait for a coordinator or a write.
	maxClaimingBytes = 1 << 20
	// A stream has at most so many requests with its topic at once, each of at most this size. A larger one goes alone.
	maxPosted, maxPostedBytes = 32, 16 << 10
)

type receiveStream = grpc.BidiStreamingServer[varvev1.ReceiveRequest, varvev1.ReceiveResponse]

var subscriptionTypes = map[varvev1.SubscriptionType]service.SubscriptionType{
	varvev1.SubscriptionType_SUBSCRIPTION_TYPE_UNSPECIFIED: service.Shared, varvev1.SubscriptionType_SUBSCRIPTION_TYPE_SHARED: service.Shared,
	varvev1.SubscriptionType_SUBSCRIPTION_TYPE_KEY_SHARED: service.KeyShared, varvev1.SubscriptionType_SUBSCRIPTION_TYPE_EXCLUSIVE: service.Exclusive,
	varvev1.SubscriptionType_SUBSCRIPTION_TYPE_FAILOVER: service.Failover,
}

// receiver is one consumer. Its stream's handler sends, and another goroutine reads.
type receiver struct {
	// posted counts the acknowledgements and credit that are with the topic. One at a time would be one for each
	// round of a busy topic, and credit would wait behind ever more acknowledgements.
	posted     atomic.Int32
	postedDone chan struct{}
	*outbox
	retries retries
	// claiming counts its acknowledgements in transactions that have yet to be answered, and claimingBytes their size.
	claiming      sync.WaitGroup
	claimingBytes *budget.Pool
}

func (s partitionService) Receive(stream receiveStream) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return endOfRequests(err)
	}
	open := first.GetOpen()
	topic, err := s.topicOf(open.GetAttach())
	if err != nil {
		return err
	}
	wanted, err := subscriptionOf(open)
	info, schemaErr := declared(open.GetSchema())
	if err := cmp.Or(err, schemaErr); err != nil {
		return err
	}
	var r *receiver
	err = s.byOwner(ctx, topic, func() error {
		o := newOutbox(s.Memory.Deliveries)
		_, err := s.attach(ctx, topic, open.GetAttach(), func(a *attachment) (_ func(func()), err error) {
			o.attachment, wanted.Client, wanted.Sink = a, o, o
			o.consumer, err = s.Service.Subscribe(a.ctx, callerOf(ctx).Principal, topic, !open.GetMustExist() || topic.Volatile, info, wanted)
			return o.detach, err
		})
		if err == nil {
			r = &receiver{outbox: o, postedDone: make(chan struct{}, 1), claimingBytes: budget.NewPool(maxClaimingBytes)}
		}
		return err
	}, func(ctx context.Context, owner *grpc.ClientConn) error {
		return relay(ctx, stream, first, varvev1.NewPartitionServiceClient(owner).Receive)
	})
	if r == nil {
		return err
	}
	defer r.end(nil)
	opened := &varvev1.ReceiveOpened{}
	if !wanted.Durable {
		var at service.Position
		if err := r.await(func(done func(error)) {
			r.consumer.Position(func(found service.Position, err error) { at = found; done(err) })
		}); err != nil {
			return err
		}
		opened.AckedThrough, opened.Last, opened.LastCompacted = entryIDOf(at.AckedThrough), entryIDOf(at.Last), entryIDOf(at.Compacted)
	}
	if err := stream.Send(&varvev1.ReceiveResponse{Opened: opened}); err != nil {
		return err
	}
	first.Open = nil
	go func() { r.end(r.read(stream, first)) }()
	return r.send(stream)
}

func subscriptionOf(open *varvev1.OpenReceive) (wanted service.Subscribe, err error) {
	wanted = service.Subscribe{
		Subscription: open.GetSubscription(), Durable: open.GetSubscription() != "", Replicated: open.GetReplicated(),
		MustExist: open.GetMustExist(), CheckStart: !open.GetAfter(), About: service.About{Version: open.GetAttach().GetClient()},
	}
	wanted.Compacted, wanted.NamesMembers = open.GetCompacted(), true
	if wanted.Properties, err = propertiesOf(open.GetQueue()); err != nil {
		return wanted, err
	}
	kind, known := subscriptionTypes[open.GetType()]
	if wanted.Type, wanted.Name = kind, open.GetConsumer(); !wanted.Durable {
		wanted.Subscription, wanted.Type = "reader-"+rand.Text(), service.Exclusive
	}
	if !known {
		return wanted, invalid("subscription type %d is not known", open.GetType())
	} else if key := open.GetOnlyKey(); key != "" && wanted.Durable {
		return wanted, invalid("only a reader can ask for one key")
	} else if key != "" {
		slot := int32(batch.KeyHash([]byte(key)))
		wanted.Keys.Sticky, wanted.Keys.Ranges = true, []service.KeyRange{{First: slot, Last: slot}}
	}
	switch start := open.GetStart(); {
	case start.GetEarliest():
		wanted.Start.ID = new(entry.Earliest)
	case start.GetId() != nil:
		wanted.Start = service.Start{ID: &entry.ID{Ledger: entry.LedgerID(start.GetId().GetLedger()), Entry: start.GetId().GetEntry()}, After: open.GetAfter()}
	case start.GetTime() != nil:
		var millis int64
		millis, err = millisOf("the start", start.GetTime())
		wanted.Start.Time = time.UnixMilli(max(millis, 0))
	}
	return wanted, err
}

// await gives up when the attachment ends.
func (r *receiver) await(start func(done func(error))) error {
	outcome := make(chan error, 1)
	start(func(err error) { outcome <- err })
	select {
	case err := <-outcome:
		return err
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

// post does not wait for the topic, which takes things in order. A failure ends the stream.
func (r *receiver) post(start func(done func(error))) error {
	if err := r.awaitPosted(maxPosted - 1); err != nil {
		return err
	}
	r.posted.Add(1)
	start(func(err error) {
		if err != nil {
			r.end(err)
		}
		r.posted.Add(-1)
		signal(r.postedDone)
	})
	return nil
}

// awaitPosted returns once at most so many are left. It fails if one has.
func (r *receiver) awaitPosted(left int32) error {
	for r.posted.Load() > left && r.ctx.Err() == nil {
		select {
		case <-r.postedDone:
		case <-r.ctx.Done():
		}
	}
	return context.Cause(r.ctx)
}

// isRoutine is true of a small request with nothing but acknowledgements and credit.
func isRoutine(request *varvev1.ReceiveRequest) bool {
	return request.GetReceipt() == 0 && request.GetTransaction() == "" && !request.GetWithdrawCredit() &&
		len(request.GetNacks())+len(request.GetRejects()) == 0 && request.SizeVT() <= maxPostedBytes
}

func (r *receiver) read(stream receiveStream, request *varvev1.ReceiveRequest) (err error) {
	for ; err == nil; request, err = stream.Recv() {
		if err := r.handle(request); err != nil {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		r.claiming.Wait()
		return cmp.Or(r.awaitPosted(0), err)
	}
	return err
}

func (r *receiver) handle(request *varvev1.ReceiveRequest) (err error) {
	if request.GetOpen() != nil {
		return invalid("only the first request may open the stream")
	} else if isRoutine(request) {
		err = r.ack(request, r.post)
	} else if err = r.awaitPosted(0); err == nil {
		if err = r.settle(request); err == nil {
			err = r.withdraw(request)
		}
	}
	if err != nil || request.GetMessageCredit() == 0 && request.GetByteCredit() == 0 {
		return err
	} else if err := r.credit(request.GetMessageCredit(), request.GetByteCredit()); err != nil {
		return err
	}
	return r.post(func(done func(error)) { r.consumer.Flow(request.GetMessageCredit(), done) })
}

func (r *receiver) ack(request *varvev1.ReceiveRequest, run func(start func(done func(error))) error) (refused error) {
	for _, cumulative := range [...]bool{false, true} {
		if acks := acksOf(request, cumulative); len(acks.Entries) > 0 {
			refused = cmp.Or(refused, run(func(done func(error)) { r.consumer.Ack(acks, done) }))
		}
	}
	return refused
}

func (r *receiver) withdraw(request *varvev1.ReceiveRequest) error {
	if !request.GetWithdrawCredit() {
		return nil
	}
	return r.await(func(done func(error)) {
		r.consumer.Withdraw(func(permits uint32, err error) {
			r.queue(func(next *varvev1.ReceiveResponse) {
				next.WithdrawnCredit, r.messageCredit = new(next.GetWithdrawnCredit()+permits), r.messageCredit-int64(permits)
			})
			done(err)
		})
	})
}

func acksOf(request *varvev1.ReceiveRequest, cumulative bool) service.Acks {
	acks := service.Acks{Cumulative: cumulative}
	for _, ack := range request.GetAcks() {
		if ack.GetCumulative() == cumulative {
			acks.Entries = append(acks.Entries, service.Ack{ID: idOf(ack.GetId()), Unacked: ack.GetUnacked(), End: ack.GetEnd()})
		}
	}
	return acks
}

func entriesOf(nacks []*varvev1.EntryNack) (ids []entry.ID) {
	for _, nack := range nacks {
		ids = append(ids, idOf(nack.GetId()))
	}
	return ids
}

func (r *receiver) check(nacks []*varvev1.EntryNack) error {
	return r.await(func(done func(error)) { r.consumer.Check(entriesOf(nacks), done) })
}

func (r *receiver) reject(rejects []*varvev1.EntryNack) (err error) {
	if len(rejects) > 0 {
		err = r.check(rejects)
	}
	for _, reject := range rejects {
		err = cmp.Or(err, r.await(func(done func(error)) { r.consumer.Reject(idOf(reject.GetId()), reject.GetWanted(), done) }))
	}
	return err
}

// settle fails only if the stream must end.
func (r *receiver) settle(request *varvev1.ReceiveRequest) error {
	if request.GetTransaction() != "" {
		return r.claim(request)
	}
	refused := cmp.Or(r.reject(request.GetRejects()), r.ack(request, r.await))
	if nacks := request.GetNacks(); len(nacks) > 0 {
		refused = cmp.Or(refused, r.check(nacks))
		if err := r.retryLater(nacks); err != nil {
			return err
		}
	}
	receipt := request.GetReceipt()
	if receipt == 0 {
		return refused
	} else if err := r.owed.Acquire(r.ctx, 1); err != nil {
		return err
	}
	r.consumer.Ack(service.Acks{Durable: true}, func(err error) {
		r.queueReceipt(&varvev1.EntryReceipt{Receipt: receipt, Failure: grpcwire.FailureOf(statusOf(cmp.Or(err, refused)))})
	})
	return nil
}

func (r *receiver) send(stream receiveStream) error {
	stall := time.AfterFunc(time.Hour, func() { r.end(errors.New("the client is not reading")) })
	defer stall.Stop()
	for over := false; !over; {
		stall.Stop()
		select {
		case <-r.wake:
		case <-r.detached:
			over = true
		}
		if response := r.take(); response != nil {
			stall.Reset(stalledAfter)
			if err := stream.SendMsg(gathered(response)); err != nil {
				return err
			}
			r.owed.Release(int64(len(response.GetReceipts())))
		}
	}
	if errors.Is(context.Cause(r.ctx), io.EOF) {
		return nil
	}
	return context.Cause(r.ctx)
}
