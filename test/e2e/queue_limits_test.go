package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/testkit"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func TestTheShortestTimeToLiveWins(t *testing.T) {
	for name, each := range map[string]struct{ topic, subscription, message string }{
		"topic": {"1s", "1h", "1h"}, "subscription": {"1h", "200ms", "1h"}, "message": {"1h", "1h", "200"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, "--ttl", "1h")
			c := s.client()
			s.cli("", "subscription", "create", "t", "s", "--ttl", each.subscription, "--dead-letter", "dead")
			s.cli("", "policy", "set", "t", "ttl", each.topic)
			began, text := time.Now(), "m varve.ttl="+each.message
			sendBatch(t, batching(c, pulsar.ZSTD), text)
			letter := s.wantDead(c, text+" expired 0")[0]
			if _, kept := letter.Properties()[queue.PropertyTTL]; kept || time.Since(began) < 199*time.Millisecond {
				t.Fatalf("it came after %v, with %v", time.Since(began), letter.Properties())
			}
		})
	}
}

func TestAMessageExpiresOutOfItsBatchOnAnySubscription(t *testing.T) {
	s, ctx := startServer(t), testkit.Context(t)
	c := s.client()
	s.cli("", "subscription", "create", "t", "s")
	s.cli("", "subscription", "create", "t", "clock", "--key", "tick", "--ttl", "50ms")
	sendBatch(t, batching(c, pulsar.NoCompression), "a", "b varve.ttl=1ms", "c varve.ttl=1h", "d varve.ttl=whenever")
	producer := surely(sdk(t, s.grpc).Producer(ctx, "t", client.Compress(client.Zstd)))(t)
	surely(producer.Publish(ctx, client.Message{Payload: []byte(strings.Repeat("e", 5000)), TTL: time.Millisecond}))(t)
	surely(producer.Publish(ctx, client.Message{Payload: []byte("tick"), Key: "tick"}))(t)
	s.awaitBacklog("t", "clock", 0)
	wantAndAck(t, c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"}), "a", "c varve.ttl=1h", "d varve.ttl=whenever", "tick")
	s.awaitBacklog("t", "s", 0)
}

func TestAQueueExpiresWhileItsTopicIsNotLoaded(t *testing.T) {
	s := startServer(t, "--topic-idle-after", "100ms", "--sweep-every", "100ms")
	s.cli("", "subscription", "create", "t", "s", "--ttl", "3s", "--dead-letter", "dead")
	s.cli("m\n", "produce", "t")
	s.awaitMetric("varve_topics", 0)
	s.awaitMetric(`varve_moved_messages_total{purpose="dead-letter"}`, 1)
	s.awaitMetric("varve_topics", 0)
	if loads := s.metric("varve_topic_loads_total"); loads > 5 {
		t.Errorf("it took %v loads", loads)
	}
}

func TestALengthLimitTakesTheOldestMessages(t *testing.T) {
	s := startServer(t)
	c := s.client()
	s.cli("", "subscription", "create", "t", "count", "--max-messages", "3", "--dead-letter", "dead")
	s.cli("", "subscription", "create", "t", "bytes", "--max-bytes", "5", "--overflow", "drop", "--dead-letter", "dead")
	s.cli("", "subscription", "create", "t", "bound", "--max-messages", "1", "--key", "a", "--key", "dddd")
	producer := batching(c, pulsar.LZ4)
	sendBatch(t, producer, "a", "bb")
	s.cli("", "topic", "unload", "t")
	sendBatch(t, producer, "ccc", "dddd", "e")
	sendBatch(t, producer, "f")
	s.wantDead(c, "a overflow 0", "bb overflow 0", "ccc overflow 0")
	for name, want := range map[string][]string{"count": {"dddd", "e", "f"}, "bytes": {"e", "f"}, "bound": {"dddd"}} {
		s.awaitBacklog("t", name, int64(len(want)))
		consumer := c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: name})
		wantAndAck(t, consumer, want...)
		s.awaitBacklog("t", name, 0)
		consumer.Close()
	}

	// What a consumer can take does not wait.
	consumer := c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "count"})
	s.awaitStats("t", `"availablePermits":1000`)
	sendBatch(t, producer, testkit.Numbered(0, 10)...)
	wantAndAck(t, consumer, testkit.Numbered(0, 10)...)
}

func TestAFullQueueRefusesPublishers(t *testing.T) {
	s, ctx := startServer(t), testkit.Context(t)
	c := s.client()
	s.cli("", "subscription", "create", "t", "s", "--max-messages", "2", "--overflow", "refuse")
	s.cli("a\nb\n", "produce", "t")
	for range 2 {
		_, err := c.CreateProducer(unbatched("t"))
		testkit.WantError(t, err, `subscription "s"`, "is full")
		s.killAndRestart()
	}
	_, err := varvev1.NewMessagingServiceClient(testkit.DialGRPC(t, s.grpc)).Publish(ctx, &varvev1.PublishRequest{Topic: "t", Messages: []*varvev1.Message{{}}})
	testkit.WantError(t, err, "ResourceExhausted", "is full")
	wantAndAck(t, c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"}), "a", "b")
	testkit.Eventually(t, "it has room", func() bool { return !strings.Contains(s.statsOf("t"), "is full") })
	s.cli("c\n", "produce", "t")
}
