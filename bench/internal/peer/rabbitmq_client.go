package peer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/system"
)

const rabbitWindow, rabbitPrefetch, rabbitMessagesPerAck = 4096, 2000, 500

func amqpClient() Client {
	modes := []system.Mode{system.Mode(fmt.Sprintf("%d unconfirmed", rabbitWindow))}
	return Client{
		Name: AMQP,
		Settings: fmt.Sprintf("%s, with publisher confirms. AMQP has no batches, so batched and unbatched are alike. The consumer prefetches %d and acks once per %d.",
			harness.ModuleVersion("github.com/rabbitmq/amqp091-go"), rabbitPrefetch, rabbitMessagesPerAck),
		Batched: modes, Unbatched: modes, PromptBatched: modes[0], PromptUnbatched: modes[0],
		Open: func(_ context.Context, server *system.Server, queue string) (Topic, error) {
			c := rabbitClient{server.Client.(rabbitClient).address, queue}
			return Topic{c, c.delete}, c.administer(func(channel *amqp.Channel) error {
				const durable = true
				_, err := channel.QueueDeclare(queue, durable, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum})
				return err
			})
		},
	}
}

type rabbitClient struct{ address, queue string }

func (c rabbitClient) connect() (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.Dial("amqp://" + c.address)
	if err != nil {
		return nil, nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, channel, nil
}

func (c rabbitClient) administer(use func(*amqp.Channel) error) error {
	conn, channel, err := c.connect()
	if err != nil {
		return err
	}
	return errors.Join(use(channel), conn.Close())
}

func (c rabbitClient) delete(context.Context) error {
	return c.administer(func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(c.queue, false, false, false)
		return err
	})
}

func (c rabbitClient) NewPublisher(_ context.Context, payloadBytes int, _ system.Mode) (_ system.Publisher, err error) {
	p := &rabbitPublisher{queue: c.queue, payloads: message.NewPayloads(payloadBytes, 1)}
	if p.conn, p.channel, err = c.connect(); err != nil {
		return nil, err
	}
	if err := p.channel.Confirm(false); err != nil {
		return nil, errors.Join(err, p.conn.Close())
	}
	confirmations := p.channel.NotifyPublish(make(chan amqp.Confirmation, rabbitWindow))
	go func() {
		for confirmation := range confirmations {
			if confirmation.Ack {
				p.receipts.Add(1)
			} else {
				p.receipts.Fail(errors.New("RabbitMQ refused it"))
			}
		}
		p.receipts.Fail(amqp.ErrClosed)
	}()
	return p, nil
}

type rabbitPublisher struct {
	conn     *amqp.Connection
	channel  *amqp.Channel
	queue    string
	payloads *message.Payloads
	receipts message.Receipts
}

func (p *rabbitPublisher) Send(ctx context.Context) error {
	if err := p.receipts.AwaitRoom(ctx, p.payloads.Taken(), rabbitWindow); err != nil {
		return err
	}
	return p.channel.Publish("", p.queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: p.payloads.Next()})
}

func (p *rabbitPublisher) Flush(ctx context.Context) error {
	return p.receipts.Await(ctx, p.payloads.Taken())
}

func (p *rabbitPublisher) Close() { _ = p.conn.Close() }

func (c rabbitClient) Subscribe(_ context.Context, arrivals *message.Arrivals) (func(), error) {
	conn, channel, err := c.connect()
	if err != nil {
		return nil, err
	}
	if err := channel.Qos(rabbitPrefetch, 0, false); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	deliveries, err := channel.Consume(c.queue, "", false, false, false, false, nil)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot consume: %w", err), conn.Close())
	}
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for delivery := range deliveries {
			// The ack goes first, so that none is under way when the last message has been recorded.
			if delivery.DeliveryTag%rabbitMessagesPerAck == 0 {
				const andAllBefore = true
				if err := delivery.Ack(andAllBefore); err != nil {
					arrivals.Fail(fmt.Errorf("cannot acknowledge: %w", err))
				}
			}
			arrivals.Record(delivery.Body)
		}
	})
	return func() {
		_ = conn.Close() // All that counts has been checked.
		receiving.Wait()
	}, nil
}
