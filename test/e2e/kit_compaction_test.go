package e2e

import (
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// put sends pairs written key=value together. With nothing after the sign, it removes the key.
func put(t *testing.T, producer pulsar.Producer, pairs ...string) {
	t.Helper()
	results := make(chan error, len(pairs))
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Key: key, Payload: []byte(value)}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { results <- err })
	}
	testkit.Must(t, producer.FlushWithCtx(testkit.Context(t)))
	for range pairs {
		testkit.Must(t, <-results)
	}
}

func (s *server) putEach(topic string, pairs ...string) {
	s.t.Helper()
	producer := s.client().Producer(unbatched(topic))
	defer producer.Close()
	put(s.t, producer, pairs...)
}

func compacting(topic string) pulsar.ConsumerOptions {
	return pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", ReadCompacted: true, AckWithResponse: true}
}

func compactedReader(t *testing.T, client pulsartest.Client, topic string, after pulsar.MessageID) pulsar.Reader {
	t.Helper()
	return surely(client.CreateReader(pulsar.ReaderOptions{Topic: topic, StartMessageID: after, ReadCompacted: true, ReceiverQueueSize: 2}))(t)
}

func (s *server) readCompacted(topic string) []pulsar.Message {
	s.t.Helper()
	reader := compactedReader(s.t, s.client(), topic, pulsar.EarliestMessageID())
	defer reader.Close()
	return pulsartest.ReadRest(s.t, reader)
}

func wantPairs(t *testing.T, messages []pulsar.Message, want ...string) {
	t.Helper()
	var got []string
	for _, m := range messages {
		got = append(got, m.Key()+"="+string(m.Payload()))
	}
	wantSame(t, got, want)
}
