package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/grpcwire"
	"github.com/varve-io/varve/internal/names"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

const (
	// maxSendTimeout is well within the six hours for which a broker remembers a producer that has gone.
	maxSendTimeout = time.Hour
	// maxTTL is that of a queue too.
	maxTTL = 10 * 365 * 24 * time.Hour
	// stickFor is how long messages with no key keep to a partition, unless they fill a batch.
	stickFor = 5 * time.Millisecond
)

// Producer publishes to one topic. A partition stores its messages once, in the order of the calls.
type Producer struct {
	client   *Client
	config   producerConfig
	topic    names.Topic
	instance string
	life     context.Context
	end      context.CancelCauseFunc

	appenders atomic.Pointer[[]*appender]
	maxBytes  atomic.Int64
	// turn is the partition for messages with no key, and turnedAt when that was chosen, in Unix nanoseconds.
	turn, turnedAt atomic.Int64
	closing, used  atomic.Bool
	spare          sync.Pool
	// unheard is the first failure since the last Flush of a message that had no callback.
	unheard atomic.Pointer[error]
}

// Producer opens a producer. It attaches to a partition at that one's first message, which creates the topic if its policies allow.
// One that has a schema does that at once, and fails here if the schema is refused.
func (c *Client) Producer(ctx context.Context, topic string, options ...ProducerOption) (*Producer, error) {
	p := &Producer{client: c, instance: rand.Text(), config: producerConfig{compression: LZ4, batchBytes: 256 << 10, linger: time.Millisecond, timeout: 2 * time.Minute}}
	for _, option := range options {
		option(&p.config)
	}
	p.config.name = cmp.Or(p.config.name, "go-"+p.instance)
	var err error
	if p.topic, err = parseTopic(topic); err != nil {
		return nil, err
	} else if err := p.config.check(); err != nil {
		return nil, err
	}
	ctx, cancel := c.patiently(ctx)
	defer cancel()
	shape, err := c.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	p.life, p.end = context.WithCancelCause(c.life)
	p.turn.Store(time.Now().UnixMicro())
	p.appenders.Store(new([]*appender))
	if p.reshape(shape); p.config.schema != nil {
		if err := (*p.appenders.Load())[0].declare(ctx); err != nil {
			p.end(err)
			return nil, err
		}
	}
	c.follow(p.life, topic, func() bool { return p.used.Swap(false) }, p.reshape)
	return p, nil
}

func (p *Producer) reshape(found *varvev1.LookupResponse) {
	appenders := slices.Clone(*p.appenders.Load())
	for _, partition := range partitionsOf(p.topic, found.GetPartitions(), len(appenders)) {
		appenders = append(appenders, newAppender(p, partition))
	}
	p.maxBytes.Store(found.GetMaxMessageBytes())
	p.appenders.Store(&appenders)
}

// Publish returns once the message is durable. Calls from several goroutines share batches.
// If ctx ends first the message is still sent, and the error is [ErrOutcomeUnknown].
func (p *Producer) Publish(ctx context.Context, m Message) (ID, error) {
	w := waiters.Get().(*waiter)
	return w.await(ctx, p.enqueue(ctx, &m, nil, w.tell))
}

// await takes the error of enqueuing.
func (w *waiter) await(ctx context.Context, err error) (ID, error) {
	if err != nil {
		waiters.Put(w)
		return ID{}, err
	}
	select {
	case told := <-w.told:
		waiters.Put(w)
		return told.id, told.err
	case <-ctx.Done():
		return ID{}, unknownOutcome(context.Cause(ctx))
	}
}

type outcome struct {
	id  ID
	err error
}

// waiter is kept for another Publish, which so allocates nothing.
type waiter struct {
	told chan outcome
	tell func(ID, error)
}

var waiters = sync.Pool{New: func() any {
	told := make(chan outcome, 1)
	return &waiter{told, func(id ID, err error) { told <- outcome{id, err} }}
}}

// PublishAsync copies the message and returns, having waited only if the client is at its memory limit.
// Unless it fails, done is called once with the outcome. A partition's calls come in order on one goroutine,
// and must not block, publish or close. If done is nil, a failure is left for [Producer.Flush].
func (p *Producer) PublishAsync(ctx context.Context, m Message, done func(ID, error)) error {
	return p.enqueue(ctx, &m, nil, done)
}

// enqueue takes nil for no transaction.
func (p *Producer) enqueue(ctx context.Context, m *Message, txn *Transaction, done func(ID, error)) error {
	member := batch.Message{
		Payload: m.Payload, Key: m.Key, OrderingKey: m.OrderingKey, Properties: m.Properties,
		EventMillis: millisOf(m.EventTime), DueMillis: millisOf(m.DeliverAt), Clusters: m.Clusters,
	}
	if m.TTL < 0 || m.TTL > maxTTL {
		return invalid("the message's TTL must be from 0 to 10 years, not %v", m.TTL)
	} else if m.TTL > 0 {
		member.Properties = map[string]string{}
		maps.Copy(member.Properties, m.Properties)
		member.Properties[queue.PropertyTTL] = max(m.TTL, time.Millisecond).String()
	}
	appenders, maxBytes := *p.appenders.Load(), int(p.maxBytes.Load())
	if !p.used.Load() {
		p.used.Store(true)
	}
	if size := batch.BytesAlone(p.config.name, &member); size > maxBytes {
		return newError(grpcwire.TooLarge, "the message takes %d bytes, and the limit of %v is %d", size, p.topic, maxBytes)
	} else if !m.isText() {
		return invalid("the message's key, properties and clusters must be UTF-8")
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if memory := p.client.memory; memory.Full() && memory.Acquire(ctx, 0) != nil {
		return context.Cause(ctx)
	}
	index := 0
	if count := len(appenders); count > 1 && m.Key != "" {
		index = grpcwire.PartitionOf(m.Key, count)
	} else if count > 1 {
		index = int(p.turn.Load() % int64(count))
	}
	return appenders[index].add(&member, min(p.config.batchBytes, maxBytes), txn, done)
}

func (m *Message) isText() bool {
	if len(m.Properties) > 0 {
		for name, value := range m.Properties {
			if !utf8.ValidString(name) || !utf8.ValidString(value) {
				return false
			}
		}
	}
	return utf8.ValidString(m.Key) && !slices.ContainsFunc(m.Clusters, func(cluster string) bool { return !utf8.ValidString(cluster) })
}

// moveOn follows the end of a batch.
func (p *Producer) moveOn(full bool) {
	if now := time.Now().UnixNano(); full || now-p.turnedAt.Load() >= int64(stickFor) {
		p.turnedAt.Store(now)
		p.turn.Add(1)
	}
}

// Flush waits for the outcome of every message so far. It returns the first failure, since
// the last Flush, among those that had no callback.
func (p *Producer) Flush(ctx context.Context) error {
	var lasts []<-chan struct{}
	for _, a := range *p.appenders.Load() {
		if last := a.flush(); last != nil {
			lasts = append(lasts, last)
		}
	}
	for _, last := range lasts {
		select {
		case <-last:
		case <-ctx.Done():
			return unknownOutcome(context.Cause(ctx))
		}
	}
	if failure := p.unheard.Swap(nil); failure != nil {
		return *failure
	}
	return nil
}

// Close flushes, and frees the producer's name. What is not confirmed when ctx or the client's patience ends fails.
func (p *Producer) Close(ctx context.Context) error {
	p.closing.Store(true)
	ctx, cancel := p.client.patiently(ctx)
	defer cancel()
	err := p.Flush(ctx)
	defer context.AfterFunc(ctx, func() { p.end(ErrClosed) })()
	appenders := *p.appenders.Load()
	for _, a := range appenders {
		signal(a.wake)
	}
	for _, a := range appenders {
		a.running.Wait()
	}
	p.end(ErrClosed)
	return err
}
