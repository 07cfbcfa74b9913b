package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/varvetest"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	server := must(varvetest.New())
	defer server.Close()
	ctx := context.Background()

	c := must(client.New(server.Address))
	defer c.Close()
	billing := must(c.Subscribe(ctx, "orders", "billing"))
	orders := must(c.Producer(ctx, "orders"))
	must(orders.Publish(ctx, client.Message{Key: "ada", Payload: []byte("one lamp")}))

	for d, err := range billing.Messages(ctx) {
		check(err)
		fmt.Printf("%s: %s\n", d.Key, d.Payload)
		d.Ack()
		check(billing.Close(ctx))
	}
	// Output: ada: one lamp
}

func ExampleProducer_PublishAsync() {
	server := must(varvetest.New())
	defer server.Close()
	ctx, c := context.Background(), server.Client()

	clicks := must(c.Producer(ctx, "clicks", client.Compress(client.Zstd)))
	for i := range 3 {
		check(clicks.PublishAsync(ctx, client.Message{Payload: fmt.Append(nil, "click ", i)}, nil))
	}
	check(clicks.Flush(ctx))

	for d, err := range c.Read(ctx, "clicks", client.Earliest()) {
		check(err)
		fmt.Printf("%s\n", d.Payload)
	}
	// Output:
	// click 0
	// click 1
	// click 2
}

func ExampleConsumer_Handle() {
	server := must(varvetest.New())
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	c := server.Client()
	must(must(c.Producer(ctx, "mail")).Publish(ctx, client.Message{Key: "ada"}))

	senders := must(c.Subscribe(ctx, "mail", "senders", client.ConsumerType(client.KeyShared), client.StartAt(client.Earliest())))
	check(senders.Handle(ctx, 16, func(_ context.Context, d *client.Delivery) error {
		if d.Redeliveries == 0 {
			return errors.New("the mail server is busy")
		}
		fmt.Println("sent to", d.Key, "at attempt", d.Redeliveries+1)
		stop()
		return nil
	}))
	// Output: sent to ada at attempt 2
}

func ExampleRequester() {
	server := must(varvetest.New())
	defer server.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	c := server.Client()

	workers := must(c.Subscribe(ctx, "shout", "workers"))
	go workers.Respond(ctx, 4, func(_ context.Context, request *client.Delivery) (client.Message, error) {
		return client.Message{Payload: []byte(strings.ToUpper(string(request.Payload)))}, nil
	})

	shout := must(c.Requester(ctx, "shout"))
	fmt.Printf("%s\n", must(shout.Request(ctx, client.Message{Payload: []byte("hello")})).Payload)
	// Output: HELLO
}

func ExampleClient_Transact() {
	server := must(varvetest.New())
	defer server.Close()
	ctx, c := context.Background(), server.Client()
	orders := must(c.Subscribe(ctx, "orders", "billing"))
	invoices := must(c.Producer(ctx, "invoices"))
	must(must(c.Producer(ctx, "orders")).Publish(ctx, client.Message{Payload: []byte("one lamp")}))

	for attempt := 1; attempt <= 2; attempt++ {
		order := must(orders.Receive(ctx))
		fmt.Println(c.Transact(ctx, func(txn *client.Transaction) error {
			txn.Ack(order)
			txn.PublishAsync(ctx, invoices, client.Message{Payload: fmt.Appendf(nil, "%s, at attempt %d", order.Payload, attempt)}, nil)
			if attempt == 1 {
				return errors.New("the price is missing")
			}
			return nil
		}))
	}
	for d, err := range c.Read(ctx, "invoices", client.Earliest()) {
		check(err)
		fmt.Printf("%s\n", d.Payload)
	}
	// Output:
	// the transaction is aborted: the price is missing
	// <nil>
	// one lamp, at attempt 2
}

func ExampleClient_Table() {
	server := must(varvetest.New())
	defer server.Close()
	ctx, c := context.Background(), server.Client()

	prices := must(c.Producer(ctx, "prices"))
	must(prices.Publish(ctx, client.Message{Key: "lamp", Payload: []byte("30")}))
	must(prices.Publish(ctx, client.Message{Key: "desk", Payload: []byte("200")}))
	must(prices.Publish(ctx, client.Message{Key: "lamp", Payload: []byte("25")}))
	must(prices.Publish(ctx, client.Tombstone("desk")))

	table := must(c.Table(ctx, "prices"))
	defer table.Close()
	for item, price := range table.All() {
		fmt.Printf("%s: %s\n", item, price)
	}
	// Output: lamp: 25
}

func ExampleProducerSchema() {
	server := must(varvetest.New())
	defer server.Close()
	ctx, c := context.Background(), server.Client()

	person := client.JSONSchema(`{"type": "record", "name": "Person", "fields": [{"name": "name", "type": "string"}]}`)
	people := must(c.Producer(ctx, "people", client.ProducerSchema(person)))
	must(people.Publish(ctx, client.Message{Payload: []byte(`{"name": "Ada"}`)}))

	d := must(must(c.Subscribe(ctx, "people", "census", client.ConsumerSchema(person), client.StartAt(client.Earliest()))).Receive(ctx))
	fmt.Printf("%s, in version %d, a %v\n", d.Payload, d.SchemaVersion, must(d.Schema(ctx)).Type)

	_, err := c.Producer(ctx, "people", client.ProducerSchema(client.StringSchema()))
	fmt.Println(errors.Is(err, client.ErrIncompatibleSchema))
	// Output:
	// {"name": "Ada"}, in version 0, a SCHEMA_TYPE_JSON
	// true
}
