package peer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/internal/units"
)

// kafkaProducing is what a mode stands for.
type kafkaProducing struct {
	// batchBytes is zero for one record in a batch.
	batchBytes int
	linger     time.Duration
	// inFlight is zero for an idempotent producer, which has five requests in flight.
	inFlight    int
	windowBytes int
}

func (p kafkaProducing) mode() system.Mode {
	batches, requests := "one record a batch", "idempotent"
	if p.batchBytes > 0 {
		batches = fmt.Sprintf("%v batches, linger %v", units.Size(p.batchBytes), p.linger)
	}
	if p.inFlight > 0 {
		requests = fmt.Sprintf("%d in flight", p.inFlight)
	}
	return system.Mode(batches + ", " + requests)
}

var (
	kafkaBatched = []kafkaProducing{
		{batchBytes: 4 << 20, linger: 10 * time.Millisecond, windowBytes: 32 << 20},
		{batchBytes: 1 << 20, linger: 10 * time.Millisecond, windowBytes: 16 << 20},
	}
	// A larger window would only make a measurement run past its time.
	kafkaUnbatched = kafkaProducing{inFlight: 64, windowBytes: 128 << 10}
)

// kafkaPrompt never waits, but what gathers behind the requests in flight shares a batch. A partition syncs
// for one request at a time, so with fsync a second in flight would only queue there.
func kafkaPrompt(fsync bool) kafkaProducing {
	p := kafkaProducing{batchBytes: 4 << 20, windowBytes: 16 << 20}
	if fsync {
		p.inFlight = 1
	}
	return p
}

type kafkaClient struct {
	address, topic string
	modes          map[system.Mode]kafkaProducing
}

func franzClient(fsync bool) Client {
	modes := map[system.Mode]kafkaProducing{}
	offer := func(all ...kafkaProducing) (names []system.Mode) {
		for _, p := range all {
			modes[p.mode()], names = p, append(names, p.mode())
		}
		return names
	}
	prompt := offer(kafkaPrompt(fsync))[0]
	return Client{
		Name: Franz,
		Settings: harness.ModuleVersion("github.com/twmb/franz-go") + ", with `acks=all` and no compression. " +
			"Unbatched flat out is one record a batch, as with `batch.size=0`; for latency it batches whatever has gathered, with no linger. " +
			"The consumer is alone in a group, fetches up to 4MiB at a time and commits every 5 s.",
		Batched: offer(kafkaBatched...), Unbatched: offer(kafkaUnbatched), PromptBatched: prompt, PromptUnbatched: prompt,
		Open: func(ctx context.Context, server *system.Server, topic string) (Topic, error) {
			c, settings := kafkaClient{server.Client.(kafkaClient).address, topic, modes}, map[string]*string{}
			if fsync {
				settings["flush.messages"] = new("1")
			}
			return Topic{c, c.delete}, c.administer(func(admin *kadm.Client) error {
				_, err := admin.CreateTopic(ctx, 1, 1, settings, topic)
				return err
			})
		},
	}
}

func (c kafkaClient) connect(options ...kgo.Opt) (*kgo.Client, error) {
	// By default it would wait for seconds before asking again about a topic that is being created.
	const soon = 10 * time.Millisecond
	return kgo.NewClient(append(options, kgo.SeedBrokers(c.address), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(soon), kgo.RetryBackoffFn(func(int) time.Duration { return soon }))...)
}

func (c kafkaClient) administer(use func(*kadm.Client) error) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	return use(kadm.NewClient(client))
}

func (c kafkaClient) delete(ctx context.Context) error {
	return c.administer(func(admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, c.topic)
		return err
	})
}

func (c kafkaClient) NewPublisher(_ context.Context, payloadBytes int, mode system.Mode) (system.Publisher, error) {
	// These cover the headers of a batch and of its one record, and the client's smallest limit.
	const headerBytes, leastBatchBytes = 100, 512
	settings := c.modes[mode]
	window := settings.windowBytes / payloadBytes
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(c.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(settings.linger),
		kgo.ProducerBatchMaxBytes(int32(max(settings.batchBytes, payloadBytes+headerBytes, leastBatchBytes))),
		// The window is kept here, since the client starts a goroutine for each record that has to wait.
		kgo.MaxBufferedRecords(2 * window),
	}
	if settings.inFlight > 0 {
		options = append(options, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(settings.inFlight))
	}
	client, err := c.connect(options...)
	if err != nil {
		return nil, err
	}
	p := &kafkaPublisher{client: client, payloads: message.NewPayloads(payloadBytes, window), window: int64(window), records: make([]kgo.Record, window+1)}
	p.onReceipt = func(_ *kgo.Record, err error) { p.receipts.Record(err) }
	return p, nil
}

type kafkaPublisher struct {
	client   *kgo.Client
	payloads *message.Payloads
	window   int64
	// records and onReceipt are made once, as they are for the Pulsar client.
	records   []kgo.Record
	onReceipt func(*kgo.Record, error)
	receipts  message.Receipts
}

func (p *kafkaPublisher) Send(ctx context.Context) error {
	if err := p.receipts.AwaitRoom(ctx, p.payloads.Taken(), p.window); err != nil {
		return err
	}
	next := &p.records[p.payloads.Taken()%int64(len(p.records))]
	*next = kgo.Record{Value: p.payloads.Next()}
	p.client.Produce(ctx, next, p.onReceipt)
	return nil
}

func (p *kafkaPublisher) Flush(ctx context.Context) error {
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	return p.receipts.Await(ctx, p.payloads.Taken())
}

func (p *kafkaPublisher) Close() { p.client.Close() }

func (c kafkaClient) Subscribe(ctx context.Context, arrivals *message.Arrivals) (func(), error) {
	client, err := c.connect(kgo.ConsumerGroup(c.topic), kgo.ConsumeTopics(c.topic),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxPartitionBytes(4<<20))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for ctx.Err() == nil {
			fetches := client.PollFetches(ctx)
			fetches.EachRecord(func(record *kgo.Record) { arrivals.Record(record.Value) })
			if err := fetches.Err(); err != nil && ctx.Err() == nil {
				arrivals.Fail(fmt.Errorf("cannot fetch: %w", err))
				return
			}
		}
	})
	return func() {
		cancel()
		receiving.Wait()
		client.Close()
	}, nil
}
