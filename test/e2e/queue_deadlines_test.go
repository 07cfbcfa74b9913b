package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestChangingSettingsBringsNoDeadlineNearer(t *testing.T) {
	s, ctx := startServer(t), testkit.Context(t)
	c := sdk(t, s.grpc)
	consumer := surely(c.Subscribe(ctx, "t", "s", client.Queue(queue.Settings{AckDeadline: time.Hour, MaxDeliveries: 1})))(t)
	s.cli("m\n", "produce", "t")
	surely(consumer.Receive(ctx))(t)
	for i := range 20 {
		testkit.Must(t, c.Bind(ctx, "t", "s", queue.Key(fmt.Sprint(i))))
	}
	wantSame(t, s.metric("varve_overdue_entries_total"), 0)
	wantSame(t, s.queueStats("t", "s").MsgBacklogInMessages, 1)
}

func TestAChunkedMessageMissesItsDeadlineAndBacksOffWhole(t *testing.T) {
	s := startServer(t)
	c, large := s.client(), strings.Repeat("0123456789", 500)
	consumer := c.Consumer(queued("s", pulsar.Shared, queue.Settings{AckDeadline: time.Second, Backoff: 200 * time.Millisecond}))
	pulsartest.Publish(t, chunking(c, 1000), large)
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 2), large, large)
}

func TestAConsumerThatHangsAfterANackMissesItsDeadline(t *testing.T) {
	s, ctx := startServer(t), testkit.Context(t)
	subscribe := func(name string) *client.Consumer {
		settings := client.Queue(queue.Settings{AckDeadline: time.Second})
		return surely(sdk(t, s.grpc).Subscribe(ctx, "t", "s", settings, client.ConsumerType(client.Failover), client.ConsumerName(name), client.PrefetchBytes(64<<10)))(t)
	}
	hung, standby := subscribe("a"), subscribe("b")
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), strings.Fields(strings.Repeat(strings.Repeat("x", 40<<10)+" ", 10))...)
	surely(hung.Receive(ctx))(t).Nack(300 * time.Millisecond)
	surely(standby.Receive(ctx))(t)
}

func TestADeadlineBlamesNothingThatOnlyWaitedInTheClient(t *testing.T) {
	s := startServer(t)
	c, options := s.client(), queued("s", pulsar.Shared, queue.Settings{AckDeadline: time.Second, MaxDeliveries: 1, DeadLetter: "dead"})
	s.cli("", "subscription", "create", "t", "s")
	producer := batching(c, pulsar.NoCompression)
	sendBatch(t, producer, "poison", "b", "c")
	sendBatch(t, producer, "d")
	wantOne(t, c.Consumer(options), "poison")
	wantAndAck(t, c.Consumer(options), "b", "c", "d")
	s.wantDead(c, "poison delivery-limit 1")
}

func TestAHungConsumerDoesNotGetItsPartitionBack(t *testing.T) {
	s := startServer(t)
	s.cli("", "topic", "create", "t", "--partitions", "1")
	c, options := s.client(), queued("s", pulsar.Failover, queue.Settings{AckDeadline: time.Second})
	options.Name = "a"
	c.Consumer(options)
	options.Name = "b"
	other := c.Consumer(options)
	s.cli("m\n", "produce", "t")
	wantAndAck(t, other, "m")
	s.awaitStats("t-partition-0", `"consumerName":"a"`)
	wantParts(t, s.statsOf("t-partition-0"), `"activeConsumerName":"b"`)
}

func TestADeadlineLeavesANacksOwnDelayAlone(t *testing.T) {
	const delay = 2 * time.Second
	s, ctx := startServer(t), testkit.Context(t)
	consumer := surely(sdk(t, s.grpc).Subscribe(ctx, "t", "s", client.Queue(queue.Settings{AckDeadline: delay / 2})))(t)
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), "m")
	d, began := surely(consumer.Receive(ctx))(t), time.Now()
	d.Nack(delay)
	if surely(consumer.Receive(ctx))(t); time.Since(began) < delay {
		t.Fatalf("it came back after %v", time.Since(began))
	}
}
