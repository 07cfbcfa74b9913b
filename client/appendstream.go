package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

type appendStream = grpc.BidiStreamingClient[varvev1.AppendRequest, varvev1.AppendResponse]

// open gives a stream that lasts as long as ctx.
func (a *appender) open(ctx context.Context, interrupt context.CancelCauseFunc) (stream appendStream, _ *varvev1.AppendOpened, err error) {
	a.attempts++
	way, err := a.client.brokers.wayTo(ctx, a.path, a.instance, a.attempts)
	if err != nil {
		return nil, nil, err
	}
	a.maxBytes.Store(way.maxBytes)
	var first *varvev1.AppendResponse
	err = a.client.brokers.opening(way, interrupt, func() (err error) {
		if stream, err = way.Append(ctx, withCodec()...); err == nil {
			// Recv gives the reason for a failure.
			_ = stream.Send(&varvev1.AppendRequest{Open: &varvev1.OpenAppend{
				Attach: way.attach, Producer: a.config.name, Numbering: varvev1.Numbering_NUMBERING_CONTIGUOUS, Schema: a.config.schema,
			}})
			first, err = stream.Recv()
		}
		return err
	})
	return stream, cmp.Or(first.GetOpened(), &varvev1.AppendOpened{}), err
}

// attempt lasts as long as one stream. Its error is nil if the producer closed that.
func (a *appender) attempt(ctx context.Context, interrupt context.CancelCauseFunc) (opened bool, err error) {
	streamCtx, endStream := context.WithCancel(ctx)
	defer endStream()
	stream, told, err := a.open(streamCtx, interrupt)
	if err != nil {
		return false, err
	}
	a.schemaVersion = told.SchemaVersion
	a.resolveDoubts(told.GetLastSequence())

	var sending sync.WaitGroup
	defer sending.Wait()
	defer endStream()
	sending.Go(func() { a.send(streamCtx, stream) })
	return true, a.receive(stream)
}

func (a *appender) resolveDoubts(lastStored int64) {
	forgotten := lastStored < a.confirmed
	a.finishWhile(func(b *pending) (entryID, error, bool) {
		if b.inDoubt && forgotten {
			return entryID{}, newError(grpcwire.Unavailable, "%s no longer knows what this producer has stored", a.path), true
		}
		return entryID{-1, -1}, nil, b.inDoubt && b.wire.GetLastSequence() <= lastStored
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, b := range a.queue {
		b.inDoubt = false
	}
	a.next, a.confirmed = lastStored+1, lastStored
}

func (a *appender) send(ctx context.Context, stream appendStream) {
	lingering := time.NewTimer(time.Hour)
	defer lingering.Stop()
	var request varvev1.AppendRequest
	var batches []*pending
	for ctx.Err() == nil {
		var wait time.Duration
		var over bool
		if batches, wait, over = a.take(batches[:0]); over {
			_ = stream.CloseSend() // It never fails.
			return
		} else if len(batches) == 0 {
			lingering.Reset(wait)
			select {
			case <-a.wake:
			case <-lingering.C:
			case <-ctx.Done():
			}
			continue
		}
		request.Entries = request.Entries[:0]
		for _, b := range batches {
			if b.refused != nil {
				continue
			} else if b.txn != nil {
				b.wire.Transaction = b.txn.id
			}
			if b.wire.Payload == nil {
				b.SchemaVersion = a.schemaVersion
				b.wire.Payload = b.Seal(a.next, b.began.UnixMilli(), &a.compressor)
			} else if a.schemaVersion != nil {
				b.Restamp(b.wire.Payload, *a.schemaVersion) // The schema may have been deleted, and added again under another number.
			}
			b.wire.FirstSequence, b.wire.LastSequence, b.inDoubt = a.next, a.next+int64(b.Count())-1, true
			a.next, request.Entries = a.next+int64(b.Count()), append(request.Entries, &b.wire)
		}
		a.mu.Lock()
		a.sent += len(batches)
		if a.mu.Unlock(); stream.Send(&request) != nil {
			return
		}
	}
}

// take gives the batches to send now, or else how long to wait at most.
func (a *appender) take(batches []*pending) (_ []*pending, wait time.Duration, over bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if wait = time.Hour; a.filling != nil && a.sent == len(a.queue) {
		if wait = a.config.linger - time.Since(a.filling.began); wait <= 0 || len(a.queue) == 0 {
			a.endBatch(false)
		}
	}
	// One that is refused goes with the batch before it, whose receipt finishes both.
	for i, bytes := a.sent, 0; i < len(a.queue) && (bytes < frameBytes || a.queue[i].refused != nil); i++ {
		batches, bytes = append(batches, a.queue[i]), bytes+a.queue[i].Capacity()
	}
	return batches, wait, a.oldest() == nil && a.closing.Load()
}

func (a *appender) receive(stream appendStream) error {
	var response receipts
	for {
		if err := stream.RecvMsg(grpcwire.Shared{Message: &response}); errors.Is(err, io.EOF) && a.closing.Load() {
			return nil
		} else if err != nil {
			return errorOf(err)
		}
		for _, stored := range response.stored {
			a.mu.Lock()
			b, isOwed := a.oldest(), a.sent > 0
			if a.mu.Unlock(); !isOwed {
				return newError(grpcwire.Unavailable, "the broker has confirmed more than was sent")
			}
			if a.finish(b, stored, nil) {
				a.finishWhile(func(*pending) (entryID, error, bool) { return entryID{}, nil, false })
			}
		}
	}
}
