package system

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/varve-io/varve/bench/internal/message"
)

const (
	asyncPublish       Mode = "async publish"
	fastIngest         Mode = "fast ingest"
	atomicBatches      Mode = "atomic batches of 1,000"
	largeAtomicBatches Mode = "atomic batches of 8,192"

	// JetStreamPrompt is for latency. A batch is committed as soon as the one before it has been.
	JetStreamPrompt Mode = "atomic batches that do not wait"

	// The first is the most that the server allows by default.
	atomicBatchMessages      = 1000
	largeAtomicBatchMessages = 8192
	fastMessagesPerAck       = 500
)

// sender is what differs between JetStream's modes.
type sender interface {
	send(ctx context.Context, payload []byte) error
	// flush returns once every message has its answer.
	flush(ctx context.Context) error
}

func (c jetStreamClient) NewPublisher(ctx context.Context, payloadBytes int, mode Mode) (Publisher, error) {
	// A payload is held while it is in the window, or until its batch has committed.
	p := &jetStreamPublisher{payloads: message.NewPayloads(payloadBytes, max(c.windowMessages, largeAtomicBatchMessages)+1)}
	js, _, err := c.connect(ctx,
		jetstream.WithPublishAsyncMaxPending(c.windowMessages),
		jetstream.WithPublishAsyncAckHandler(func(jetstream.JetStream, *nats.Msg, *jetstream.PubAck) { p.receipts.Record(nil) }),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { p.receipts.Fail(err) }))
	if err != nil {
		return nil, err
	}
	p.conn = js.Conn()
	switch mode {
	case asyncPublish:
		p.sender = &asyncSender{js: js, subject: c.stream, options: []jetstream.PublishOpt{jetstream.WithStallWait(message.Patience)}}
	case fastIngest:
		p.sender = &fastSender{js: js, subject: c.stream, receipts: &p.receipts, windowMessages: c.windowMessages}
	case atomicBatches, JetStreamPrompt:
		p.sender = &atomicSender{js: js, subject: c.stream, receipts: &p.receipts, size: atomicBatchMessages, prompt: mode == JetStreamPrompt}
	case largeAtomicBatches:
		p.sender = &atomicSender{js: js, subject: c.stream, receipts: &p.receipts, size: largeAtomicBatchMessages}
	default:
		panic(fmt.Sprintf("system: JetStream has no mode %q", mode))
	}
	return p, nil
}

type jetStreamPublisher struct {
	conn     *nats.Conn
	sender   sender
	payloads *message.Payloads
	receipts message.Receipts
}

func (p *jetStreamPublisher) Send(ctx context.Context) error {
	if err := p.sender.send(ctx, p.payloads.Next()); err != nil {
		return err
	}
	return p.receipts.Err()
}

func (p *jetStreamPublisher) Flush(ctx context.Context) error {
	if err := p.sender.flush(ctx); err != nil {
		return err
	}
	return p.receipts.Await(ctx, p.payloads.Taken())
}

func (p *jetStreamPublisher) Close() { p.conn.Close() }

// asyncSender gets an answer for each message.
type asyncSender struct {
	js      jetstream.JetStream
	subject string
	options []jetstream.PublishOpt
}

func (s *asyncSender) send(_ context.Context, payload []byte) error {
	_, err := s.js.PublishAsync(s.subject, payload, s.options...)
	return err
}

func (s *asyncSender) flush(ctx context.Context) error {
	select {
	case <-s.js.PublishAsyncComplete():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// fastSender streams one open-ended batch, which the server answers now and then.
type fastSender struct {
	js             jetstream.JetStream
	subject        string
	receipts       *message.Receipts
	windowMessages int
	batch          jetstreamext.FastPublisher
}

func (s *fastSender) send(_ context.Context, payload []byte) (err error) {
	if s.batch == nil {
		flow := min(fastMessagesPerAck, s.windowMessages/2)
		s.batch, err = jetstreamext.NewFastPublisher(s.js,
			jetstreamext.FastPublishFlowControl{Flow: uint16(flow), MaxOutstandingAcks: uint16(s.windowMessages / flow)},
			jetstreamext.WithFastPublisherErrorHandler(s.receipts.Fail))
		if err != nil {
			return err
		}
	}
	_, err = s.batch.Add(s.subject, payload)
	return err
}

func (s *fastSender) flush(ctx context.Context) error {
	if s.batch != nil {
		ack, err := s.batch.Close(ctx)
		recordBatch(s.receipts, ack, err)
		s.batch = nil
	}
	return nil
}

// atomicSender fills one batch while the one before it commits. More at a time could
// commit out of order.
type atomicSender struct {
	js         jetstream.JetStream
	subject    string
	receipts   *message.Receipts
	batch      jetstreamext.BatchPublisher
	size       int
	prompt     bool
	committing sync.WaitGroup
	busy       atomic.Bool
}

func (s *atomicSender) send(ctx context.Context, payload []byte) (err error) {
	if s.batch == nil {
		if s.batch, err = jetstreamext.NewBatchPublisher(s.js, jetstreamext.BatchFlowControl{AckFirst: false}); err != nil {
			return err
		}
	}
	if s.batch.Size() < s.size-1 && (!s.prompt || s.busy.Load()) {
		return s.batch.Add(s.subject, payload)
	}
	full := s.batch
	s.batch = nil
	s.committing.Wait()
	s.busy.Store(true)
	s.committing.Go(func() {
		defer s.busy.Store(false)
		ack, err := full.Commit(ctx, s.subject, payload)
		recordBatch(s.receipts, ack, err)
	})
	return nil
}

func (s *atomicSender) flush(ctx context.Context) error {
	s.committing.Wait()
	if s.batch != nil {
		ack, err := s.batch.Close(ctx)
		recordBatch(s.receipts, ack, err)
		s.batch = nil
	}
	return nil
}

func recordBatch(r *message.Receipts, ack *jetstreamext.BatchAck, err error) {
	if err != nil {
		r.Fail(err)
	} else {
		r.Add(int64(ack.BatchSize))
	}
}
