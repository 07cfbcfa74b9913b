package rpc

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/broker/internal/service"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// maxQueuedBytes stops deliveries to a stream until it has taken them.
	maxQueuedBytes = 512 << 10
	// stalledAfter ends a stream that gives credit and does not read, since what waits for it is the broker's memory.
	stalledAfter = time.Minute
)

// outbox is a consumer as its topic sees it: what waits for its stream, and the credit that it has.
type outbox struct {
	*attachment
	consumer *service.Consumer
	memory   *budget.Pool
	// owed counts receipts.
	owed *budget.Pool
	// wake is for the sender, and room for the retries.
	wake, room chan struct{}

	mu                        sync.Mutex
	next                      *varvev1.ReceiveResponse
	queuedBytes               int64
	messageCredit, byteCredit int64
	// stalled means that the topic has to be told of room.
	stalled, closed bool
}

func newOutbox(memory *budget.Pool) *outbox {
	return &outbox{memory: memory, owed: budget.NewPool(maxReceipts), wake: make(chan struct{}, 1), room: make(chan struct{}, 1)}
}

func (o *outbox) credit(messages, bytes uint32) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.messageCredit, o.byteCredit = o.messageCredit+int64(messages), o.byteCredit+int64(bytes); max(o.messageCredit, o.byteCredit) > maxCredit {
		return invalid("the credit has overflowed: at most %d can be unused", maxCredit)
	}
	signal(o.room)
	return nil
}

// Ready implements the consumer's sink.
func (o *outbox) Ready() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stalled = o.queuedBytes >= maxQueuedBytes
	return !o.stalled && !o.closed && o.byteCredit > 0
}

// Deliver implements the consumer's sink.
func (o *outbox) Deliver(d service.Delivery) {
	e := &varvev1.ReceivedEntry{Id: entryIDOf(d.ID), Payload: d.Payload, Unacked: d.Unacked, Redeliveries: d.Redeliveries}
	if d.Packed {
		e.PackedFrom = d.Messages
	}
	if !d.Retried {
		e.Credit = max(d.UnackedOf(d.Messages), 1)
	}
	o.queue(func(next *varvev1.ReceiveResponse) {
		if cost := int64(len(d.Payload) + entryOverheadBytes); !o.closed {
			next.Entries, o.queuedBytes = append(next.Entries, e), o.queuedBytes+cost
			o.messageCredit, o.byteCredit = o.messageCredit-int64(e.Credit), o.byteCredit-int64(len(d.Payload))
			o.memory.Charge(cost)
		}
	})
}

// RefundsSkipped implements the consumer's sink.
func (*outbox) RefundsSkipped() bool { return false }

// SetActive implements the consumer's sink.
func (*outbox) SetActive(bool) {}

// Ended implements the consumer's client.
func (o *outbox) Ended() { o.queue(func(next *varvev1.ReceiveResponse) { next.Ended = true }) }

func (o *outbox) queueReceipt(receipt *varvev1.EntryReceipt) {
	o.queue(func(next *varvev1.ReceiveResponse) { next.Receipts = append(next.Receipts, receipt) })
}

func (o *outbox) queue(add func(*varvev1.ReceiveResponse)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.next == nil {
		o.next = &varvev1.ReceiveResponse{}
		signal(o.wake)
	}
	add(o.next)
}

// take is nil if there is nothing to send. gRPC holds at most one that it has not sent.
func (o *outbox) take() *varvev1.ReceiveResponse {
	o.mu.Lock()
	next, bytes, stalled := o.next, o.queuedBytes, o.stalled
	o.next, o.queuedBytes, o.stalled = nil, 0, false
	o.mu.Unlock()
	o.memory.Release(bytes)
	if signal(o.room); stalled {
		o.consumer.Flow(0, func(error) {})
	}
	return next
}

// gathered uses a response up. It shares large payloads with the cache and with other consumers.
func gathered(response *varvev1.ReceiveResponse) any {
	const fieldEntries, fieldPayload = 2, 2
	if !slices.ContainsFunc(response.GetEntries(), func(e *varvev1.ReceivedEntry) bool { return grpcwire.IsLarge(e.GetPayload()) }) {
		return response
	}
	g := &grpcwire.Gathered{}
	for _, e := range response.GetEntries() {
		g.Open(fieldEntries, e.SizeVT())
		g.TakePayload(fieldPayload, &e.Payload)
		g.Fields(e)
	}
	response.Entries = nil
	g.Fields(response)
	return g
}

// detach waits for its acknowledgements to be durable only if the client has said goodbye.
func (o *outbox) detach(done func()) {
	o.mu.Lock()
	bytes := o.queuedBytes
	if o.closed, o.queuedBytes = true, 0; o.next != nil {
		o.next.Entries = nil
	}
	o.mu.Unlock()
	o.memory.Release(bytes)
	o.consumer.Close(errors.Is(context.Cause(o.ctx), io.EOF), done)
}
