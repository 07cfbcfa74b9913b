package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/queuewire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

// gatherAcksFor lets a batch's acknowledgements travel together.
const gatherAcksFor = 2 * time.Millisecond

var (
	errSought   = errors.New("the subscription has been moved")
	errQuiet    = errors.New("the reader is looking at the topic's end again")
	errAcksLost = newError(grpcwire.Unavailable, "some acknowledgements may have been lost, and their messages would then come again")
)

// receiver keeps a consumer attached to one partition. Its consumer's lock guards it.
type receiver struct {
	*Consumer
	partition
	wake, gather chan struct{}
	// attached is closed at the first time.
	attached chan struct{}
	// interrupt ends the present attempt, and isOpen means that it has a stream.
	interrupt context.CancelCauseFunc
	isOpen    bool
	attempts  uint64
	obstacle  error

	// granted is what the broker may still send, and queued what it has sent that is not decoded.
	granted, queued credit
	soon            settlement
	// urgent have yet to be sent, and awaited have yet to be answered.
	urgent      []*settlement
	awaited     map[uint64]*settlement
	lastReceipt uint64
	// unconfirmed means that acks have gone since the last request for a receipt, and lostAcks that their stream then broke.
	unconfirmed, lostAcks bool
	// withdrawal is set while unused credit is due to be taken back, and withdrawing until that has been answered.
	withdrawal            *time.Timer
	withdraw, withdrawing bool

	assemblies map[assemblyKey]*assembly
	// forgotChunks means that what looks like an orphan may be the rest of one of those.
	forgotChunks bool
	ended        bool

	start Position
	// A reader has had the entries through reached, once that is set. A bounded one stops at last.
	reached *entryID
	last    entryID
	// quietTicks counts those with nothing to read, and quietLimit grows each time that it is reached.
	quietTicks, quietLimit int
}

func newReceiver(s *Consumer, from partition, start Position) *receiver {
	return &receiver{
		Consumer: s, partition: from, start: start, wake: make(chan struct{}, 1), gather: make(chan struct{}, 1), attached: make(chan struct{}),
		interrupt: func(error) {}, awaited: map[uint64]*settlement{},
	}
}

func (r *receiver) isReader() bool { return r.config.subscription == "" }

func (r *receiver) gaveUp(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return gaveUp(ctx, r.obstacle)
}

func (r *receiver) settleSoon(seeks int, add func(*settlement)) {
	if r == nil || r.isReader() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if seeks != r.seeks {
		return
	} else if r.soon.isEmpty() {
		signal(r.gather)
	}
	add(&r.soon)
}

func (r *receiver) settleNow(s *settlement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pieces := s.pieces()
	s.done, r.urgent = make(chan error, len(pieces)), append(r.urgent, pieces...)
	for _, piece := range pieces {
		piece.done = s.done
	}
	r.failBarriers()
	signal(r.wake)
}

// await follows settleNow, and gives the first failure of a piece. With over, it has given up on the rest.
func (r *receiver) await(ctx context.Context, s *settlement) (over bool, err error) {
	for range cap(s.done) {
		select {
		case failure := <-s.done:
			err = cmp.Or(err, failure)
		case <-r.life.Done():
			return true, context.Cause(r.life)
		case <-ctx.Done():
			return true, r.gaveUp(ctx)
		}
	}
	return false, err
}

// close needs the lock. With no stream, it goes on trying only if it has something to say.
func (r *receiver) close() {
	if signal(r.wake); !r.isOpen && r.isSettled() {
		r.interrupt(ErrClosed)
	}
}

func (r *receiver) isSettled() bool {
	return r.isReader() || len(r.soon.acks)+len(r.soon.rejects)+len(r.urgent)+len(r.awaited) == 0
}

// detach needs the lock. A subscription is sent again whatever it has not acknowledged, and a reader goes on after what it has.
func (r *receiver) detach(cause error) {
	r.interrupt(cause)
	r.isOpen, r.granted, r.withdrawing = false, credit{}, false
	for _, receipt := range slices.Sorted(maps.Keys(r.awaited)) {
		r.urgent, r.unconfirmed = append(r.urgent, r.awaited[receipt]), r.unconfirmed || r.awaited[receipt].coversEarlier
	}
	// They are not sent again, since what has ended the stream may be a seek.
	r.lostAcks, r.unconfirmed = r.lostAcks || r.unconfirmed && !r.isReader(), false
	r.failBarriers()
	if clear(r.awaited); r.isReader() {
		return
	}
	r.queue = slices.DeleteFunc(r.queue, func(a arrival) bool { return a.from == r })
	if len(r.decoded) > 0 && r.decoded[0].from == r {
		r.decoded = nil
	}
	if r.members.shared.from == r {
		r.members = memberReader{}
	}
	r.queued, r.assemblies, r.forgotChunks, r.soon.nacks, r.ended = credit{}, nil, false, nil, false
}

// failAwaited needs the lock. It is for a stream that a request has ended, since sending that again would end the next one too.
func (r *receiver) failAwaited(cause error) {
	for receipt, s := range r.awaited {
		if !s.isEmpty() {
			delete(r.awaited, receipt)
			r.unconfirmed = r.unconfirmed || s.coversEarlier
			s.done <- cause
		}
	}
}

// failBarriers needs the lock. A settlement that names nothing waits for the acks before it.
func (r *receiver) failBarriers() {
	r.urgent = slices.DeleteFunc(r.urgent, func(s *settlement) bool {
		if r.lostAcks && s.isEmpty() {
			s.done <- errAcksLost
		}
		return r.lostAcks && s.isEmpty()
	})
}

func (r *receiver) run() {
	defer r.running.Done()
	for retry := 0; ; retry++ {
		ctx, interrupt := context.WithCancelCause(r.life)
		r.mu.Lock()
		r.interrupt, r.attempts = interrupt, r.attempts+1
		over := r.closing && r.isSettled() || r.life.Err() != nil
		if r.mu.Unlock(); over {
			interrupt(nil)
			return
		}
		began := time.Now()
		opened, err := r.attempt(ctx, interrupt)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		r.mu.Lock()
		if errors.Is(err, ErrTooLarge) || errors.Is(err, ErrInvalid) {
			r.failAwaited(err)
		}
		r.detach(nil)
		r.obstacle = err
		r.mu.Unlock()
		_, isRefusal := errors.AsType[*Error](err)
		switch {
		case !isRefusal:
			retry = -1
			continue
		case !opened && !isRetryable(err):
			r.end(err)
			return
		case opened && time.Since(began) > time.Second:
			retry = 0
		}
		r.client.config.logger.Warn("a consumer is reconnecting", "topic", r.path, "subscription", r.config.subscription, "error", err)
		pause(r.life, retry)
	}
}

type receiveStream = grpc.BidiStreamingClient[varvev1.ReceiveRequest, varvev1.ReceiveResponse]

// attempt lasts as long as one stream. Its error is nil if the consumer closed that.
func (r *receiver) attempt(ctx context.Context, interrupt context.CancelCauseFunc) (opened bool, err error) {
	way, err := r.client.brokers.wayTo(ctx, r.path, r.instance, r.attempts)
	if err != nil {
		return false, err
	}
	open := &varvev1.OpenReceive{
		Attach: way.attach, Subscription: r.config.subscription, Type: varvev1.SubscriptionType(r.config.kind), Start: r.start.Proto(),
		Consumer: r.config.name, Replicated: r.config.replicated, OnlyKey: r.config.onlyKey, MustExist: r.config.mustExist || r.wasAttached(),
		Compacted: r.config.compacted, Schema: r.config.schema, Queue: queuewire.ProtoOf(r.config.queue),
	}
	if open.Consumer == "" {
		open.Consumer = "go-" + r.instance
	}
	if r.reached != nil {
		open.Start, open.After = AtID(ID{Ledger: r.reached.ledger, Entry: r.reached.entry}).Proto(), true
	}
	streamCtx, endStream := context.WithCancel(ctx)
	defer endStream()
	var stream receiveStream
	var first *varvev1.ReceiveResponse
	if err := r.client.brokers.opening(way, interrupt, func() (err error) {
		if stream, err = way.Receive(streamCtx, withCodec()...); err == nil {
			_ = stream.Send(&varvev1.ReceiveRequest{Open: open}) // Recv gives the reason for a failure.
			first, err = stream.Recv()
		}
		return err
	}); err != nil {
		return false, err
	}
	r.onOpened(first.GetOpened())

	var sending sync.WaitGroup
	defer sending.Wait()
	defer endStream()
	sending.Go(func() { r.send(streamCtx, stream) })
	for {
		var response varvev1.ReceiveResponse
		err := stream.RecvMsg(grpcwire.Shared{Message: &response})
		r.mu.Lock()
		if err == nil && r.isOpen {
			r.onResponse(&response)
		}
		closed := errors.Is(err, io.EOF) && r.closing
		r.unconfirmed = r.unconfirmed && !closed
		if r.mu.Unlock(); closed {
			return true, nil
		} else if err != nil {
			return true, errorOf(err)
		}
	}
}

func (r *receiver) onOpened(opened *varvev1.ReceiveOpened) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isOpen, r.obstacle, r.lostAcks = true, nil, r.lostAcks && r.closing
	r.schemas.Clear()
	before, last := entryIDOf(opened.GetAckedThrough()), entryIDOf(opened.GetLast())
	if !r.wasAttached() {
		if close(r.attached); r.isReader() {
			r.reached, r.last = &before, last
		}
	}
	if r.config.bounded && !r.ended {
		r.reviseEnd(before, last, entryIDOf(opened.GetLastCompacted()))
	}
}

func (r *receiver) wasAttached() bool {
	select {
	case <-r.attached:
		return true
	default:
		return false
	}
}

// onResponse needs the lock.
func (r *receiver) onResponse(response *varvev1.ReceiveResponse) {
	for _, e := range response.GetEntries() {
		id := entryIDOf(e.GetId())
		if r.granted.add(e, -1); r.isReader() {
			*r.reached, r.quietTicks = id, 0
		}
		if !r.config.bounded || id.compare(r.last) <= 0 {
			r.queued.add(e, 1)
			r.queue = append(r.queue, arrival{r, e})
		}
		if r.config.bounded && id.compare(r.last) >= 0 {
			r.reachEnd()
		}
	}
	for _, receipt := range response.GetReceipts() {
		failure := errorOf(grpcwire.ErrorOf(receipt.GetFailure()))
		// One that may pass means that the stream is ending, and the settlement is then sent again.
		if s := r.awaited[receipt.GetReceipt()]; s != nil && !isRetryable(failure) {
			delete(r.awaited, receipt.GetReceipt())
			s.done <- failure
		} else if s != nil {
			r.interrupt(failure)
		}
	}
	if response.WithdrawnCredit != nil {
		r.granted.messages, r.withdrawing = r.granted.messages-int(response.GetWithdrawnCredit()), false
		// Credit that was given meanwhile may be unwanted too.
		r.noteUnwanted()
		signal(r.wake)
	}
	r.ended = r.ended || response.GetEnded()
	signal(r.arrived)
}

func (r *receiver) send(ctx context.Context, stream receiveStream) {
	gathering := time.NewTimer(time.Hour)
	defer gathering.Stop()
	for {
		requests, last := r.takeRequests()
		for _, request := range requests {
			if stream.Send(request) != nil {
				return
			}
		}
		if last {
			_ = stream.CloseSend() // It never fails.
			return
		}
		for waiting := true; waiting; {
			select {
			case <-r.gather:
				gathering.Reset(gatherAcksFor)
			case <-gathering.C:
				waiting = false
			case <-r.wake:
				waiting = false
			case <-ctx.Done():
				return
			}
		}
	}
}

// takeRequests puts credit last, so that what is acknowledged is not sent again.
func (r *receiver) takeRequests() (requests []*varvev1.ReceiveRequest, last bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isOpen {
		return nil, false
	}
	if !r.soon.isEmpty() {
		r.unconfirmed = r.unconfirmed || len(r.soon.acks)+len(r.soon.rejects) > 0
		for _, piece := range r.soon.pieces() {
			requests = append(requests, piece.request())
		}
		r.soon = settlement{}
	}
	for _, s := range r.urgent {
		r.lastReceipt++
		request := s.request()
		if s.transaction == "" {
			s.coversEarlier, r.unconfirmed = r.unconfirmed, false
		}
		requests, request.Receipt, r.awaited[r.lastReceipt] = append(requests, request), r.lastReceipt, s
	}
	r.urgent = nil
	if r.withdraw && r.wanted == 0 && r.granted.messages > 0 && !r.withdrawing {
		requests, r.withdrawing = append(requests, &varvev1.ReceiveRequest{WithdrawCredit: true}), true
	}
	r.withdraw = false
	if more, due := r.lackingCredit(); due {
		r.granted = credit{r.granted.messages + more.messages, r.granted.bytes + more.bytes}
		requests = append(requests, &varvev1.ReceiveRequest{MessageCredit: uint32(more.messages), ByteCredit: uint32(more.bytes)})
	}
	return requests, r.closing
}
