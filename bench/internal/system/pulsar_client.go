package system

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/bench/internal/message"
)

// The modes of every client that speaks to Varve.
const (
	PulsarBatched   Mode = "batched"
	PulsarUnbatched Mode = "unbatched"
	// PulsarPrompt is for latency. A batch waits for more messages for 1 ms, and not for the stock client's 10.
	PulsarPrompt Mode = "batches that wait 1 ms"
)

// prefetchMessages is how far ahead a consumer may ask.
const prefetchMessages = 10_000

// PulsarSettings are the same for every server that the Pulsar client drives.
type PulsarSettings struct {
	PendingMessages int
	BatchMessages   int
	BatchBytes      int64

	otherTopic string
}

func (s PulsarSettings) topic() string {
	return "persistent://public/default/" + cmp.Or(s.otherTopic, "bench")
}

// OnTopic is the same server with a client for a second topic. It takes one that has a PulsarURL.
func (s Server) OnTopic(name string, settings PulsarSettings) *Server {
	settings.otherTopic = name
	s.Client = pulsarClient{s.PulsarURL, settings}
	return &s
}

type pulsarClient struct {
	url      string
	settings PulsarSettings
}

// noReconnects turns a dropped connection into a failure instead of a slower number.
var noReconnects = new(uint(0))

func (c pulsarClient) connect() (pulsar.Client, error) { return pulsar.NewClient(c.options()) }

func (c pulsarClient) options() pulsar.ClientOptions {
	return pulsar.ClientOptions{
		URL: c.url, Logger: pulsarlog.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry(),
		// PendingMessages already bounds memory, and this limit costs a lock per message.
		MemoryLimitBytes: -1,
	}
}

// CloseSoon does not wait for a client that is asking a dead server for leave.
func CloseSoon(client pulsar.Client) {
	closed := make(chan struct{})
	go func() {
		client.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(3 * time.Second):
	}
}

func (c pulsarClient) producerOptions(mode Mode) pulsar.ProducerOptions {
	options := pulsar.ProducerOptions{
		Topic: c.settings.topic(), MaxPendingMessages: c.settings.PendingMessages, MaxReconnectToBroker: noReconnects,
		DisableBatching: mode == PulsarUnbatched, BatchingMaxMessages: uint(c.settings.BatchMessages), BatchingMaxSize: uint(c.settings.BatchBytes),
	}
	if mode == PulsarPrompt {
		options.BatchingMaxPublishDelay = time.Millisecond
	}
	return options
}

// openProducer gives it a client of its own.
func (c pulsarClient) openProducer(mode Mode) (pulsar.Client, pulsar.Producer, error) {
	client, err := c.connect()
	if err != nil {
		return nil, nil, err
	}
	producer, err := client.CreateProducer(c.producerOptions(mode))
	if err != nil {
		CloseSoon(client)
		return nil, nil, fmt.Errorf("cannot open a producer: %w", err)
	}
	return client, producer, nil
}

func (c pulsarClient) NewPublisher(_ context.Context, payloadBytes int, mode Mode) (Publisher, error) {
	client, producer, err := c.openProducer(mode)
	if err != nil {
		return nil, err
	}
	// The client frees a message's place in its queue before it is quite done with it.
	inFlight := c.settings.PendingMessages + c.settings.BatchMessages + 1
	p := &pulsarPublisher{
		client: client, producer: producer,
		payloads: message.NewPayloads(payloadBytes, inFlight), messages: make([]pulsar.ProducerMessage, inFlight+1),
	}
	p.onReceipt = func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { p.receipts.Record(err) }
	return p, nil
}

type pulsarPublisher struct {
	client   pulsar.Client
	producer pulsar.Producer
	payloads *message.Payloads
	// messages and onReceipt are made once, to keep our allocations out of the client's limit.
	messages  []pulsar.ProducerMessage
	onReceipt func(pulsar.MessageID, *pulsar.ProducerMessage, error)
	receipts  message.Receipts
}

func (p *pulsarPublisher) Send(ctx context.Context) error {
	next := &p.messages[p.payloads.Taken()%int64(len(p.messages))]
	*next = pulsar.ProducerMessage{Payload: p.payloads.Next()}
	p.producer.SendAsync(ctx, next, p.onReceipt)
	return p.receipts.Err()
}

func (p *pulsarPublisher) Flush(ctx context.Context) error {
	if err := p.producer.FlushWithCtx(ctx); err != nil {
		return err
	}
	return p.receipts.Await(ctx, p.payloads.Taken())
}

// Confirmed counts the receipts so far of a Pulsar client's publisher.
func Confirmed(p Publisher) int64 { return p.(*pulsarPublisher).receipts.Confirmed() }

func (p *pulsarPublisher) Close() { CloseSoon(p.client) }

func (c pulsarClient) Subscribe(ctx context.Context, arrivals *message.Arrivals) (func(), error) {
	return c.subscribe(ctx, "bench", pulsar.Exclusive, arrivals)
}

// subscribe acknowledges each message, as most applications do. The client groups the acks.
func (c pulsarClient) subscribe(ctx context.Context, name string, kind pulsar.SubscriptionType, arrivals Recorder) (func(), error) {
	client, err := c.connect()
	if err != nil {
		return nil, err
	}
	consumer, err := client.Subscribe(pulsar.ConsumerOptions{
		Topic: c.settings.topic(), SubscriptionName: name, Type: kind, SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest,
		ReceiverQueueSize: prefetchMessages, MessageChannel: make(chan pulsar.ConsumerMessage, 1000), MaxReconnectToBroker: noReconnects,
	})
	if err != nil {
		CloseSoon(client)
		return nil, fmt.Errorf("cannot subscribe: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for incoming, done := consumer.Chan(), ctx.Done(); ; {
			select {
			case <-done:
				return
			case received := <-incoming:
				arrivals.Record(received.Payload())
				if err := consumer.Ack(received.Message); err != nil {
					arrivals.Fail(fmt.Errorf("cannot acknowledge: %w", err))
				}
			}
		}
	})
	return func() {
		cancel()
		receiving.Wait()
		CloseSoon(client)
	}, nil
}
