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

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/grpcwire"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// fetchAheadBytes is what a call holds for its client, with one entry more for each partition.
	fetchAheadBytes = 1 << 20
	// patience is how long a call tries to attach, and to detach.
	patience     = 15 * time.Second
	maxNackDelay = 30 * 24 * time.Hour
	// maxUnsettled stops a stream being read while so many of its requests wait for their acknowledgements to be stored.
	maxUnsettled = 64
	// maxUnsettledBytes does so by their size.
	maxUnsettledBytes = 1 << 20
)

func (s *Server) clientFor(ctx context.Context) *client.Client {
	c, _ := client.New("", client.WithConn(s.loopbackFor(ctx)), client.WithPatience(patience)) // The options are valid.
	return c
}

// subscribe fetches nothing until it is asked to, so a client holds only what it has credit for and the rest of a batch.
func subscribe(ctx context.Context, c *client.Client, wanted *varvev1.Subscribe, options ...client.ConsumerOption) (*client.Consumer, error) {
	start, err := positionOf(wanted.GetStart())
	if err != nil {
		return nil, err
	}
	options = append(options,
		client.ConsumerType(cmp.Or(client.SubscriptionType(wanted.GetType()), client.Shared)), client.StartAt(start), client.ConsumerName(wanted.GetConsumer()),
		client.Prefetch(0), client.PrefetchBytes(fetchAheadBytes),
	)
	if settings, err := settingsOf(wanted.GetQueue()); err != nil {
		return nil, err
	} else if settings != nil {
		options = append(options, client.Queue(*settings))
	}
	if wanted.GetReplicated() {
		options = append(options, client.Replicated())
	}
	if wanted.GetCompacted() {
		options = append(options, client.Compacted())
	}
	if wanted.GetSchema() != nil {
		options = append(options, client.ConsumerSchema(client.SchemaFromProto(wanted.GetSchema())))
	}
	return c.Subscribe(ctx, wanted.GetTopic(), wanted.GetSubscription(), options...)
}

type consumeStream = grpc.BidiStreamingServer[varvev1.ConsumeRequest, varvev1.ConsumeResponse]

// consuming is one stream. A goroutine reads it, another settles, a third fetches, and its handler sends.
type consuming struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	sdk      *client.Client
	consumer *client.Consumer

	credit         atomic.Int64
	credited       chan struct{}
	unsettled      chan *varvev1.ConsumeRequest
	unsettledBytes *budget.Pool
	responses      chan *varvev1.ConsumeResponse
}

func (s messagingService) Consume(stream consumeStream) error {
	first, err := stream.Recv()
	if err != nil {
		return endOfRequests(err)
	} else if first.GetSubscribe() == nil {
		return invalid("the first request must subscribe")
	}
	sdk := s.clientFor(stream.Context())
	defer sdk.Close() //nolint:errcheck // It has no connection of its own.
	c := &consuming{
		sdk: sdk, credited: make(chan struct{}, 1), responses: make(chan *varvev1.ConsumeResponse),
		unsettled: make(chan *varvev1.ConsumeRequest, maxUnsettled), unsettledBytes: budget.NewPool(maxUnsettledBytes),
	}
	if c.consumer, err = subscribe(stream.Context(), sdk, first.GetSubscribe()); err != nil {
		return err
	}
	c.ctx, c.end = context.WithCancelCause(stream.Context())
	var working sync.WaitGroup
	working.Go(func() { c.end(c.settle()) })
	working.Go(func() { c.end(c.fetch()) })
	first.Subscribe = nil
	go c.read(stream, first)
	for response := (&varvev1.ConsumeResponse{}); response != nil; {
		if err := stream.Send(response); err != nil {
			c.end(err)
		}
		select {
		case response = <-c.responses:
		case <-c.ctx.Done():
			response = nil
		}
	}
	working.Wait()
	if err := context.Cause(c.ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return c.consumer.Close(stream.Context())
}

func (c *consuming) read(stream consumeStream, request *varvev1.ConsumeRequest) {
	var err error
	for ; err == nil; request, err = stream.Recv() {
		if request.GetSubscribe() != nil {
			c.end(invalid("only the first request may subscribe"))
		} else if c.credit.Add(int64(request.GetCredit())) > maxCredit {
			c.end(invalid("the credit has overflowed: at most %d can be unused", maxCredit))
		}
		if signal(c.credited); len(request.GetAcks())+len(request.GetNacks())+len(request.GetRejects()) == 0 && request.GetAckThrough() == nil && request.GetReceipt() == 0 {
			continue
		}
		if c.unsettledBytes.Acquire(c.ctx, int64(request.SizeVT())) != nil {
			return
		}
		select {
		case c.unsettled <- request:
		case <-c.ctx.Done():
			return
		}
	}
	if close(c.unsettled); !errors.Is(err, io.EOF) {
		c.end(err)
	}
}

func (c *consuming) respond(response *varvev1.ConsumeResponse) {
	select {
	case c.responses <- response:
	case <-c.ctx.Done():
	}
}

func (c *consuming) fetch() error {
	for {
		for c.credit.Load() == 0 {
			select {
			case <-c.credited:
			case <-c.ctx.Done():
				return nil
			}
		}
		fetched, err := c.consumer.Fetch(c.ctx, int(min(c.credit.Load(), maxMessagesPerCall)))
		if err != nil {
			return err
		}
		c.credit.Add(-int64(len(fetched)))
		c.respond(&varvev1.ConsumeResponse{Deliveries: deliveriesOf(fetched)})
	}
}

func isPlainAck(request *varvev1.ConsumeRequest) bool {
	return request.GetReceipt() == 0 && request.GetAckThrough() == nil && len(request.GetNacks())+len(request.GetRejects()) == 0
}

// settle joins the acks of requests that came while the last were being stored.
func (c *consuming) settle() error {
	var acks []client.ID
	requests, transaction := 0, ""
	store := func() error {
		err := c.ack(transaction, acks, nil)
		acks, requests = acks[:0], 0
		return err
	}
	for {
		var request *varvev1.ConsumeRequest
		more := true
		select {
		case request, more = <-c.unsettled:
			c.unsettledBytes.Release(int64(request.SizeVT()))
		case <-c.ctx.Done():
			return nil
		}
		plain := more && isPlainAck(request)
		if plain {
			ids, err := idsOf(request.GetAcks())
			if err == nil && request.GetTransaction() != transaction {
				err = store()
			}
			if err != nil {
				return err
			}
			acks, requests, transaction = append(acks, ids...), requests+1, request.GetTransaction()
		}
		if len(acks) > 0 && (!plain || len(c.unsettled) == 0 || len(acks) >= maxMessagesPerCall || requests >= maxUnsettled) {
			if err := store(); err != nil {
				return err
			}
		}
		if !more {
			return io.EOF
		} else if plain {
			continue
		}
		if err := c.settleOne(request); request.GetReceipt() != 0 {
			c.respond(&varvev1.ConsumeResponse{Receipt: &varvev1.Receipt{Receipt: request.GetReceipt(), Failure: grpcwire.FailureOf(statusOf(err))}})
		} else if err != nil {
			return err
		}
	}
}

func (c *consuming) settleOne(request *varvev1.ConsumeRequest) error {
	delay, err := durationOf("nack_delay", request.GetNackDelay(), 0, maxNackDelay)
	acks, acksErr := idsOf(request.GetAcks())
	nacks, nacksErr := idsOf(request.GetNacks())
	rejects, rejectsErr := idsOf(request.GetRejects())
	if err = cmp.Or(err, acksErr, nacksErr, rejectsErr); err == nil {
		err = c.consumer.Reject(c.ctx, rejects...)
	}
	if err == nil {
		err = c.ack(request.GetTransaction(), acks, request.GetAckThrough())
	}
	if err != nil {
		return err
	}
	return c.consumer.Nack(c.ctx, delay, nacks...)
}

// ack takes nil for no cumulative one.
func (c *consuming) ack(transaction string, ids []client.ID, through *varvev1.MessageId) (err error) {
	if transaction != "" && through != nil {
		return errCumulativeClaim
	} else if transaction != "" {
		txn, err := claimsOf(c.sdk, c.consumer, transaction, ids)
		if err != nil {
			return err
		}
		return txn.Flush(c.ctx)
	}
	if len(ids) > 0 {
		err = c.consumer.Ack(c.ctx, ids...)
	}
	if err == nil && through != nil {
		err = c.consumer.AckThrough(c.ctx, client.IDFromProto(through))
	}
	return err
}
