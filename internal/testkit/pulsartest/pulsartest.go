// Package pulsartest drives the stock Go client of Apache Pulsar in tests.
package pulsartest

import (
	"errors"
	"sync"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/internal/testkit"
)

// Client is the stock Pulsar client, with its errors turned into test failures.
type Client struct {
	pulsar.Client
	t testing.TB
}

// Connect returns a client that is closed with the test.
func Connect(t testing.TB, options pulsar.ClientOptions) Client {
	t.Helper()
	client := Dial(t, options)
	t.Cleanup(client.Close)
	return client
}

// Dial returns a client that the caller closes. That takes half a minute if its server is gone.
func Dial(t testing.TB, options pulsar.ClientOptions) Client {
	t.Helper()
	options.Logger, options.MetricsRegisterer = pulsarlog.DefaultNopLogger(), prometheus.NewRegistry()
	client, err := pulsar.NewClient(options)
	testkit.Must(t, err)
	return Client{client, t}
}

// Producer opens a producer.
func (c Client) Producer(options pulsar.ProducerOptions) pulsar.Producer {
	c.t.Helper()
	producer, err := c.CreateProducer(options)
	testkit.Must(c.t, err)
	return producer
}

// Consumer subscribes, from the earliest message if the subscription is new.
func (c Client) Consumer(options pulsar.ConsumerOptions) pulsar.Consumer {
	c.t.Helper()
	options.SubscriptionInitialPosition = pulsar.SubscriptionPositionEarliest
	consumer, err := c.Subscribe(options)
	testkit.Must(c.t, err)
	return consumer
}

// Reader opens a reader that starts after an id.
func (c Client) Reader(topic string, after pulsar.MessageID) pulsar.Reader {
	c.t.Helper()
	reader, err := c.CreateReader(pulsar.ReaderOptions{Topic: topic, StartMessageID: after})
	testkit.Must(c.t, err)
	return reader
}

// ReadAll reads a topic from its start to its end.
func (c Client) ReadAll(topic string) []pulsar.Message {
	c.t.Helper()
	reader := c.Reader(topic, pulsar.EarliestMessageID())
	defer reader.Close()
	return ReadRest(c.t, reader)
}

// ReadRest reads for as long as HasNext.
func ReadRest(t testing.TB, reader pulsar.Reader) (messages []pulsar.Message) {
	t.Helper()
	for ctx := testkit.Context(t); reader.HasNext(); {
		message, err := reader.Next(ctx)
		testkit.Must(t, err)
		messages = append(messages, message)
	}
	return messages
}

// Publish sends the payloads without waiting in between, and returns their ids.
func Publish(t testing.TB, producer pulsar.Producer, payloads ...string) []pulsar.MessageID {
	t.Helper()
	ids, errs := make([]pulsar.MessageID, len(payloads)), make([]error, len(payloads))
	var pending sync.WaitGroup
	for i, payload := range payloads {
		pending.Add(1)
		producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Payload: []byte(payload)}, func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			ids[i], errs[i] = id, err
			pending.Done()
		})
	}
	testkit.Must(t, producer.FlushWithCtx(testkit.Context(t)))
	pending.Wait()
	testkit.Must(t, errors.Join(errs...))
	return ids
}

// Take receives the next count messages.
func Take(t testing.TB, consumer pulsar.Consumer, count int) []pulsar.Message {
	t.Helper()
	messages, ctx := make([]pulsar.Message, count), testkit.Context(t)
	for i := range messages {
		var err error
		if messages[i], err = consumer.Receive(ctx); err != nil {
			t.Fatalf("message %d of %d: %v", i+1, count, err)
		}
	}
	return messages
}

// WantPayloads ends the test unless the messages carry exactly these, in order.
func WantPayloads(t testing.TB, messages []pulsar.Message, want ...string) {
	t.Helper()
	for i, message := range messages[:min(len(messages), len(want))] {
		if string(message.Payload()) != want[i] {
			t.Fatalf("message %d is %.60q; want %.60q", i, message.Payload(), want[i])
		}
	}
	if len(messages) != len(want) {
		t.Fatalf("%d messages; want %d", len(messages), len(want))
	}
}
