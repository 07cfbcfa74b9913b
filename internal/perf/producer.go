package perf

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// producer is one of a run's. Only the goroutine that sends touches it, apart from sent.
type producer struct {
	run    *Producers
	index  int
	client pulsar.Producer
	window *window
	sent   atomic.Int64

	choose func(*pulsar.ProducerMessage, uint32) int
	// sending is the slot that is on its way to route, and key is the index of its key.
	sending *slot
	key     int
	// A stream is firstStream plus the index of a key or, with no keys, of a partition.
	firstStream   uint64
	nextSequences []int64
}

func newProducer(run *Producers, index int) *producer {
	o := run.options
	p := &producer{run: run, index: index, firstStream: rand.Uint64()}
	p.window = newWindow(o.PendingEach(), int(o.PayloadBytes), o.Compressible, run.answered)
	// A key's index spreads over the partitions more evenly than its hash would.
	hash := func(string) uint32 { return uint32(p.key) }
	p.choose = pulsar.NewDefaultRouter(hash, uint(o.BatchMessages), uint(o.BatchBytes), o.BatchDelay, o.Unbatched)
	return p
}

func (p *producer) open(client pulsar.Client, topic string) (err error) {
	o := p.run.options
	options := pulsar.ProducerOptions{
		Topic: topic, MessageRouter: p.route, CompressionType: o.Compression, BackOffPolicyFunc: p.run.reconnects.newBackoff,
		DisableBatching: o.Unbatched, BatchingMaxMessages: uint(o.BatchMessages), BatchingMaxSize: uint(o.BatchBytes), BatchingMaxPublishDelay: o.BatchDelay,
		// The window fills first, so a send never waits where it cannot be interrupted.
		MaxPendingMessages: len(p.window.slots) + 1,
		// The client's own timeout drops some messages and sends later ones, leaving a gap.
		SendTimeout: -1,
	}
	if o.Keys > 0 {
		// A Key_Shared subscription goes by a batch's first key.
		options.BatcherBuilderType = pulsar.KeyBasedBatchBuilder
	}
	p.client, err = client.CreateProducer(options)
	return err
}

// route is called by the client within SendAsync. It stamps the message, since only here is its partition known.
func (p *producer) route(message *pulsar.ProducerMessage, topic pulsar.TopicMetadata) int {
	partition := p.choose(message, topic.NumPartitions())
	stream := partition
	if len(p.run.keys) > 0 {
		stream = p.key
	}
	for stream >= len(p.nextSequences) {
		p.nextSequences = append(p.nextSequences, 0)
	}
	stamp{p.firstStream + uint64(stream), p.nextSequences[stream], p.sending.due.UnixNano()}.write(message.Payload)
	p.nextSequences[stream]++
	p.sending.meter = p.run.meters.pick(p.index + partition)
	return partition
}

// sendShare takes its turn among the run's producers for each of the first total messages, until ctx ends.
func (p *producer) sendShare(ctx context.Context, plan schedule, total int64) {
	var sleep sleeper
	if plan.perSecond > 0 {
		sleep = newSleeper(ctx)
	}
	for message := int64(p.index); message < total; message += int64(len(p.run.producers)) {
		var due time.Time
		if sleep != nil {
			due = plan.due(message)
			sleep.until(due)
		}
		s := p.window.take(ctx)
		if s == nil {
			return
		}
		if sleep == nil {
			due = time.Now()
		}
		p.send(s, due)
	}
}

func (p *producer) send(s *slot, due time.Time) {
	if keys := p.run.keys; len(keys) > 0 {
		p.key = int(p.sent.Load() % int64(len(keys)))
		s.message.Key = keys[p.key]
	}
	s.due, p.sending = due, s
	p.sent.Add(1)
	p.client.SendAsync(context.Background(), &s.message, s.onReceipt)
}

// finish waits for every answer, or until ctx ends.
func (p *producer) finish(ctx context.Context) {
	_ = p.client.FlushWithCtx(ctx) // Each message that fails says so itself.
	p.window.drain(ctx)
}
