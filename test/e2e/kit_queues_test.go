package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

var everyType = map[string]pulsar.SubscriptionType{"Exclusive": pulsar.Exclusive, "Failover": pulsar.Failover, "Shared": pulsar.Shared, "Key_Shared": pulsar.KeyShared}

// queued is a stock consumer as it comes: with no batch-index acks, and no receipts.
func queued(name string, kind pulsar.SubscriptionType, settings queue.Settings) pulsar.ConsumerOptions {
	return pulsar.ConsumerOptions{Topic: "t", SubscriptionName: name, Type: kind, SubscriptionProperties: settings.Properties(), NackRedeliveryDelay: 10 * time.Millisecond}
}

func bound(bindings ...queue.Binding) queue.Settings { return queue.Settings{Bindings: bindings} }

func batching(client pulsartest.Client, codec pulsar.CompressionType) pulsar.Producer {
	return client.Producer(pulsar.ProducerOptions{Topic: "t", CompressionType: codec, BatchingMaxPublishDelay: time.Hour})
}

// sendBatch stores one entry. A message is its key and then its properties, as in "eu.fr tier=gold", and that text is its payload.
func sendBatch(t *testing.T, producer pulsar.Producer, messages ...string) {
	t.Helper()
	outcomes := make(chan error, len(messages))
	for _, text := range messages {
		words := strings.Fields(text)
		message := &pulsar.ProducerMessage{Payload: []byte(text), Key: words[0], Properties: map[string]string{}}
		for _, word := range words[1:] {
			name, value, _ := strings.Cut(word, "=")
			message.Properties[name] = value
		}
		producer.SendAsync(t.Context(), message, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { outcomes <- err })
	}
	testkit.Must(t, producer.FlushWithCtx(testkit.Context(t)))
	for range messages {
		testkit.Must(t, testkit.Receive(t, "a receipt", outcomes))
	}
}

// wantAndAck takes exactly these next, in order.
func wantAndAck(t *testing.T, consumer pulsar.Consumer, want ...string) []pulsar.Message {
	t.Helper()
	messages := pulsartest.Take(t, consumer, len(want))
	pulsartest.WantPayloads(t, messages, want...)
	for _, m := range messages {
		testkit.Must(t, consumer.Ack(m))
	}
	return messages
}

func (s *server) awaitBacklog(topic, subscription string, messages int64) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprintf("%s of %s has %d messages", subscription, topic, messages), func() bool {
		status, _ := s.request("GET", topicsRoute+topic+"/subscription/"+subscription+"/properties", "")
		return status == 200 && s.queueStats(topic, subscription).MsgBacklogInMessages == messages && s.queueStats(topic, subscription).MsgMoving == 0
	})
}

type queueStats struct {
	MsgBacklogInMessages, MsgMoving int64
	StalledReason                   string
}

func (s *server) queueStats(topic, subscription string) queueStats {
	var stats struct{ Subscriptions map[string]queueStats }
	status, reply := s.request("GET", topicsRoute+topic+"/stats", "")
	if status != 200 {
		_, reply = s.request("GET", topicsRoute+topic+"/partitioned-stats", "")
	}
	testkit.Must(s.t, json.Unmarshal([]byte(reply), &stats))
	return stats.Subscriptions[subscription]
}

// wantDead waits until the topic dead has just these, each written as its payload, reason and count of deliveries.
func (s *server) wantDead(client pulsartest.Client, want ...string) []pulsar.Message {
	s.t.Helper()
	s.awaitBacklog("dead", "dead-letters", int64(len(want)))
	var got []string
	letters := client.ReadAll("dead")
	for _, m := range letters {
		got = append(got, fmt.Sprint(string(m.Payload()), " ", m.Properties()[queue.PropertyDeadReason], " ", m.Properties()[queue.PropertyDeadDeliveries]))
	}
	slices.Sort(got)
	wantSame(s.t, got, slices.Sorted(slices.Values(want)))
	return letters
}
