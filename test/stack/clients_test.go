//go:build stack

package stack

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// client publishes "NAME 0", "NAME 1" and so on to the topic, and consumes all that is on it.
type client struct {
	name     string
	sent     atomic.Int64
	received *testkit.Log // A payload to a line.
	// finish stops publishing, and fails the test unless all that was sent is confirmed.
	finish func()
	// stopConsuming is called once the test has all that it waits for.
	stopConsuming func()
}

func (c *client) payload(n int64) string { return fmt.Sprint(c.name, " ", n) }

// publishSteadily goes on until the result is called, or send fails.
func (c *client) publishSteadily(t *testing.T, send func(payload string) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() {
		pace := time.NewTicker(2 * time.Millisecond)
		defer pace.Stop()
		var err error
		for ; err == nil && ctx.Err() == nil; <-pace.C {
			err = send(c.payload(c.sent.Add(1) - 1))
		}
		stopped <- err
	}()
	return func() {
		cancel()
		testkit.Must(t, testkit.Receive(t, "the "+c.name+" to stop publishing", stopped))
	}
}

// startHostClient uses the stock Go client, through the published port.
func (p *project) startHostClient(topic string) *client {
	t, c := p.t, &client{name: "host", received: &testkit.Log{}}
	stock := pulsartest.Dial(t, pulsar.ClientOptions{URL: p.url()})
	consumer := stock.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: c.name})
	producer := stock.Producer(pulsar.ProducerOptions{Topic: topic, SendTimeout: -1, MaxPendingMessages: 50_000})

	ctx, cancel := context.WithCancel(t.Context())
	var consuming sync.WaitGroup
	consuming.Go(func() {
		for {
			message, err := consumer.Receive(ctx)
			if err != nil {
				return
			}
			_, _ = fmt.Fprintf(c.received, "%s\n", message.Payload())
			_ = consumer.Ack(message) // If it is lost, the message comes again.
		}
	})
	c.stopConsuming = func() {
		cancel()
		consuming.Wait()
		stock.Close()
	}

	var confirmed atomic.Int64
	failures := testkit.NewLog(t)
	stop := c.publishSteadily(t, func(payload string) error {
		producer.SendAsync(context.Background(), &pulsar.ProducerMessage{Payload: []byte(payload)}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			if err != nil {
				_, _ = fmt.Fprintf(failures, "%s: %v\n", payload, err)
				return
			}
			confirmed.Add(1)
		})
		return nil
	})
	c.finish = func() {
		stop()
		testkit.Eventually(t, "all of the host's messages are confirmed", func() bool { return confirmed.Load() == c.sent.Load() })
	}
	return c
}

// startContainerClient runs `varve produce` and `varve consume` in the stack's network.
func (p *project) startContainerClient(topic string) *client {
	t, c := p.t, &client{name: "container", received: &testkit.Log{}}
	consumerName := p.name + "-consumer"
	consume := p.command(p.composeArgs("run", "--rm", "-T", "--name", consumerName, "client", "consume", topic, "-s", c.name, "--from", "earliest")...)
	consume.Stdout = c.received
	awaitConsumer := start(t, consume)
	c.stopConsuming = func() {
		p.run("docker", "stop", consumerName)
		awaitConsumer()
	}

	produce := p.command(p.composeArgs("run", "--rm", "-T", "client", "produce", topic)...)
	input, err := produce.StdinPipe()
	testkit.Must(t, err)
	awaitProducer := start(t, produce)
	stop := c.publishSteadily(t, func(payload string) error {
		_, err := io.WriteString(input, payload+"\n")
		return err
	})
	c.finish = func() {
		stop()
		testkit.Must(t, input.Close())
		awaitProducer() // It exits with 0 only once every line is confirmed.
	}
	return c
}

func start(t *testing.T, cmd *exec.Cmd) (awaitSuccess func()) {
	cmd.Stderr = testkit.NewLog(t)
	testkit.Must(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	return func() {
		if err := testkit.Receive(t, cmd.String(), exited); err != nil {
			t.Fatalf("%s: %v", cmd, err)
		}
	}
}

// awaitDelivery waits until every client has, from each, the message that is ahead of the last one sent so far.
func awaitDelivery(t *testing.T, clients []*client, ahead int64) {
	t.Helper()
	var payloads []string
	for _, sender := range clients {
		payloads = append(payloads, sender.payload(sender.sent.Load()-1+ahead))
	}
	for _, receiver := range clients {
		for _, payload := range payloads {
			testkit.Eventually(t, fmt.Sprintf("the %s has received %q", receiver.name, payload), func() bool {
				return strings.Contains(receiver.received.String(), payload+"\n")
			})
		}
	}
}

// wantAllInOrder allows repeats, since a client sends again what was in doubt when its broker died.
func wantAllInOrder(t *testing.T, where, lines string, senders []*client) {
	t.Helper()
	next := map[string]int64{}
	for line := range strings.Lines(lines) {
		var name string
		var n int64
		if _, err := fmt.Sscan(line, &name, &n); err != nil || n > next[name] {
			t.Fatalf("%s has %q before message %d of that sender", where, line, next[name])
		}
		next[name] = max(next[name], n+1)
	}
	for _, sender := range senders {
		if next[sender.name] != sender.sent.Load() {
			t.Fatalf("%s has %d of the %s's %d messages", where, next[sender.name], sender.name, sender.sent.Load())
		}
	}
}
