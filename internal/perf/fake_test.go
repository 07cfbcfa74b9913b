package perf

import (
	"context"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
)

func want[T comparable](t *testing.T, what string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("%s: got %+v; want %+v", what, got, expected)
	}
}

func ignore(Interval) {}

type receipt = func(pulsar.MessageID, *pulsar.ProducerMessage, error)

// fakeClient stands in for a server whose timing and faults a test decides.
type fakeClient struct {
	pulsar.Client
	partitions uint32
	onSend     func(partition int, message *pulsar.ProducerMessage, answer receipt)
	consumers  []*fakeConsumer
}

func (c *fakeClient) NumPartitions() uint32 { return max(c.partitions, 1) }

func (c *fakeClient) CreateProducer(options pulsar.ProducerOptions) (pulsar.Producer, error) {
	return &fakeProducer{client: c, options: options}, nil
}

func (c *fakeClient) Subscribe(options pulsar.ConsumerOptions) (pulsar.Consumer, error) {
	consumer := &fakeConsumer{options: options}
	c.consumers = append(c.consumers, consumer)
	return consumer, nil
}

type fakeProducer struct {
	pulsar.Producer
	client  *fakeClient
	options pulsar.ProducerOptions
}

func (p *fakeProducer) SendAsync(_ context.Context, message *pulsar.ProducerMessage, answer receipt) {
	p.client.onSend(p.options.MessageRouter(message, p.client), message, answer)
}

func (*fakeProducer) FlushWithCtx(context.Context) error { return nil }

type fakeConsumer struct {
	pulsar.Consumer
	options pulsar.ConsumerOptions
	acks    int
}

func (c *fakeConsumer) Chan() <-chan pulsar.ConsumerMessage { return c.options.MessageChannel }

func (c *fakeConsumer) Ack(pulsar.Message) error {
	c.acks++
	return nil
}

func (c *fakeConsumer) deliver(messages ...pulsar.Message) {
	for _, message := range messages {
		c.options.MessageChannel <- pulsar.ConsumerMessage{Message: message}
	}
}

type fakeMessage struct {
	pulsar.Message
	payload []byte
}

func (m *fakeMessage) Payload() []byte { return m.payload }
