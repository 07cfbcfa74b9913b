package e2e

import (
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestExclusiveProducerKeepsOthersOut(t *testing.T) {
	client, options := startServer(t).client(), unbatched("t")
	options.ProducerAccessMode = pulsar.ProducerAccessModeExclusive
	exclusive := client.Producer(options)
	_, err := client.CreateProducer(options)
	testkit.WantError(t, err, "ProducerFenced")
	_, err = client.CreateProducer(unbatched("t"))
	testkit.WantError(t, err, "ProducerBusy", "to itself")
	exclusive.Close()
	client.Producer(unbatched("t"))
}

func TestExclusiveAccessIsWaitedForSeizedAndRemembered(t *testing.T) {
	s := startServer(t)
	first := s.connected().askForAccess("first", pulsarpb.OpenProducer_EXCLUSIVE, nil).wantOpened(true, 0)
	second := s.connected().askForAccess("second", pulsarpb.OpenProducer_WAIT_FOR_EXCLUSIVE, nil).wantOpened(false, 0)
	third := s.connected().askForAccess("third", pulsarpb.OpenProducer_WAIT_FOR_EXCLUSIVE, nil).wantOpened(false, 0)
	testkit.Must(t, first.socket.Close())
	second.wantOpened(true, 1)

	s.connected().askForAccess("fourth", pulsarpb.OpenProducer_EXCLUSIVE_WITH_FENCING, nil).wantOpened(true, 2)
	second.expect(pulsarpb.Kind_KIND_CLOSE_PRODUCER)
	third.wantFailure(pulsarpb.Code_CODE_PRODUCER_FENCED)

	s.killAndRestart()
	s.connected().askForAccess("second", pulsarpb.OpenProducer_WAIT_FOR_EXCLUSIVE, new(uint64(1))).wantFailure(pulsarpb.Code_CODE_PRODUCER_FENCED)
	s.connected().askForAccess("fourth", pulsarpb.OpenProducer_EXCLUSIVE_WITH_FENCING, new(uint64(2))).wantOpened(true, 2)
}

func TestNonPersistentTopicDeliversOnlyWhatIsWaitedFor(t *testing.T) {
	const topic = "non-persistent://public/default/t"
	s := startServer(t)
	client := s.client()
	producer := client.Producer(unbatched(topic))
	pulsartest.Publish(t, producer, "dropped")
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", Type: pulsar.Shared})
	// The client's permits follow its subscription by a moment.
	testkit.Eventually(t, "a message is delivered", func() bool {
		pulsartest.Publish(t, producer, "early")
		return s.metric("varve_delivered_messages_total") > 0
	})
	pulsartest.Publish(t, producer, "a", "b")
	seen := ""
	for !strings.HasSuffix(seen, "b") {
		seen += string(pulsartest.Take(t, consumer, 1)[0].Payload())
	}
	if stored := s.metric("varve_bookie_records_total"); strings.ReplaceAll(seen, "early", "") != "ab" || stored != 0 || len(client.ReadAll("t")) != 0 {
		t.Fatalf("%q arrived, and %v records were stored", seen, stored)
	}
}

func TestMessageLargerThanTheLimitGoesInChunks(t *testing.T) {
	client, options, large := startServer(t, "--max-message-size", "64KiB").client(), unbatched("t"), strings.Repeat("x", 300<<10)
	_, err := client.Producer(options).Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte(large)})
	testkit.WantError(t, err, "MaxMessageSize")
	options.EnableChunking = true
	pulsartest.Publish(t, client.Producer(options), large)
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(receipted(pulsar.Shared)), 1), large)
}
