package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/peer"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/queue"
)

const routedTopic = "orders"

func routedSettings(i int) queue.Settings {
	return queue.Settings{Bindings: []queue.Binding{queue.Pattern(routedPattern(i))}}
}

func (s standalone) batchCounts(ctx context.Context) func() (stored, opened float64, err error) {
	return func() (stored, opened float64, err error) {
		var stats struct{ EntriesAddedCounter float64 }
		err = s.api.Get(ctx, "/admin/v2/persistent/public/default/"+routedTopic+"/internalStats", &stats)
		opened, metricErr := s.api.Metric(ctx, "varve_opened_batches_total")
		return stats.EntriesAddedCounter, opened, errors.Join(err, metricErr)
	}
}

func (s standalone) exchangeOfSDK(ctx context.Context, r *routed) (x exchange, err error) {
	c, err := client.New(s.GRPCAddress())
	if err != nil {
		return x, err
	}
	var consuming sync.WaitGroup
	x.counts, x.close = s.batchCounts(ctx), func() {
		_ = c.Close() // All that counts has been checked.
		consuming.Wait()
	}
	for i := range routedQueues {
		consumer, err := c.Subscribe(ctx, routedTopic, routedQueueName(i), client.Queue(routedSettings(i)))
		if err != nil {
			x.close()
			return x, err
		}
		consuming.Go(func() {
			for d, err := range consumer.Messages(ctx) {
				if err == nil {
					d.Ack()
					r.record(i, d.Payload)
				}
			}
		})
	}
	producer, err := c.Producer(ctx, routedTopic, client.MixKeys())
	if err != nil {
		x.close()
		return x, err
	}
	x.send = func(key string, payload []byte) error {
		return producer.PublishAsync(ctx, client.Message{Key: key, Payload: payload}, nil)
	}
	x.flush = func() error { return producer.Flush(ctx) }
	return x, nil
}

func (s standalone) exchangeOfStock(ctx context.Context, r *routed) (x exchange, err error) {
	c, err := pulsar.NewClient(pulsar.ClientOptions{URL: s.PulsarURL, Logger: pulsarlog.DefaultNopLogger()})
	if err != nil {
		return x, err
	}
	ctx, stop := context.WithCancel(ctx)
	var consuming sync.WaitGroup
	x.counts, x.close = s.batchCounts(ctx), func() {
		stop()
		consuming.Wait()
		c.Close()
	}
	for i := range routedQueues {
		consumer, err := c.Subscribe(pulsar.ConsumerOptions{
			Topic: routedTopic, SubscriptionName: routedQueueName(i), Type: pulsar.Shared, SubscriptionProperties: routedSettings(i).Properties(),
		})
		if err != nil {
			x.close()
			return x, err
		}
		consuming.Go(func() {
			for m, err := consumer.Receive(ctx); err == nil; m, err = consumer.Receive(ctx) {
				if err := consumer.Ack(m); err != nil {
					r.fail(err)
				}
				r.record(i, m.Payload())
			}
		})
	}
	producer, err := c.CreateProducer(pulsar.ProducerOptions{Topic: routedTopic, MaxPendingMessages: 8192, BatchingMaxSize: 1 << 20, BatchingMaxPublishDelay: 10 * time.Millisecond})
	if err != nil {
		x.close()
		return x, err
	}
	confirmed := func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		if err != nil {
			r.fail(err)
		}
	}
	x.send = func(key string, payload []byte) error {
		producer.SendAsync(ctx, &pulsar.ProducerMessage{Key: key, Payload: payload}, confirmed)
		return nil
	}
	x.flush = func() error { return producer.FlushWithCtx(ctx) }
	return x, nil
}

func (t *trial) installRabbitMQ(ctx context.Context) (peer.Peer, error) {
	if t.cache == "" {
		return peer.Peer{}, errors.New("-cache is empty")
	}
	cache, err := filepath.Abs(t.cache)
	rabbit := peer.RabbitMQServer(cache)
	if err == nil {
		_, err = rabbit.Install(ctx)
	}
	return rabbit, err
}

func (t *trial) discard(data string) error { return os.RemoveAll(filepath.Join(t.scratch, data)) }

func (t *trial) routeByRabbitMQ(ctx context.Context, rabbit peer.Peer, dir string, f figures) error {
	dir, err := filepath.Abs(dir)
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	server, err := rabbit.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer server.Kill()
	return t.route(ctx, routedByRabbit, node{name: "rabbitmq", pid: server.PIDs()[0]}, func(ctx context.Context, r *routed) (x exchange, err error) {
		publishing, publishErr := peer.DialRabbitMQ(server)
		consuming, consumeErr := peer.DialRabbitMQ(server)
		if err := errors.Join(publishErr, consumeErr); err != nil {
			return x, err
		}
		x.close = func() { _, _ = publishing.Close(), consuming.Close() } // All that counts has been checked.
		for i := 0; i < routedQueues && err == nil; i++ {
			err = consumeQuorumQueue(consuming, i, r)
		}
		if err == nil {
			x.send, x.flush, err = publishToExchange(ctx, publishing)
		}
		return x, err
	}, f)
}

func consumeQuorumQueue(conn *amqp.Connection, i int, r *routed) error {
	const durable, prefetch, messagesPerAck = true, 1000, 100
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	name := routedQueueName(i)
	_, err = channel.QueueDeclare(name, durable, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum})
	if err := errors.Join(err, channel.ExchangeDeclare(routedTopic, amqp.ExchangeTopic, durable, false, false, false, nil),
		channel.QueueBind(name, routedPattern(i), routedTopic, false, nil), channel.Qos(prefetch, 0, false)); err != nil {
		return err
	}
	deliveries, err := channel.Consume(name, "", false, false, false, false, nil)
	go func() {
		for d := range deliveries {
			if d.DeliveryTag%messagesPerAck == 0 {
				if err := d.Ack(true); err != nil {
					r.fail(err)
				}
			}
			r.record(i, d.Body)
		}
	}()
	return err
}

func publishToExchange(ctx context.Context, conn *amqp.Connection) (send func(string, []byte) error, flush func() error, err error) {
	const window = 8192
	channel, err := conn.Channel()
	if err == nil {
		err = channel.Confirm(false)
	}
	if err != nil {
		return nil, nil, err
	}
	var (
		receipts message.Receipts
		sent     int64
	)
	confirmations := channel.NotifyPublish(make(chan amqp.Confirmation, window))
	go func() {
		for c := range confirmations {
			if receipts.Add(1); !c.Ack {
				receipts.Fail(errors.New("RabbitMQ refused it"))
			}
		}
		receipts.Fail(amqp.ErrClosed)
	}()
	return func(key string, payload []byte) error {
		if err := receipts.AwaitRoom(ctx, sent, window); err != nil {
			return err
		}
		sent++
		return channel.Publish(routedTopic, key, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: payload})
	}, func() error { return receipts.Await(ctx, sent) }, nil
}
