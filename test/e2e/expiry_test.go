package e2e

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestTimeToLiveFollowsTheBrokersClock(t *testing.T) {
	const ttl, year = 2 * time.Second, 365 * 24 * time.Hour
	s := startServer(t, "--ttl", ttl.String())
	client, r, began := s.client(), s.connected().openProducer("t", "p"), time.Now()
	client.Consumer(receipted(pulsar.Shared)).Close()
	for i, skew := range []time.Duration{year, -year, 0} {
		r.write(sendFrame(uint64(i), payloadOf(string(binary.AppendUvarint([]byte("\x0a\x01p\x10\x00\x18"), uint64(began.Add(skew).UnixMilli()))), "x")))
		r.expect(pulsarpb.Kind_KIND_SEND_RECEIPT)
	}
	testkit.Eventually(t, "they expire", func() bool {
		expired := s.metric("varve_expired_entries_total")
		if expired > 0 && time.Since(began) < ttl-time.Millisecond {
			t.Fatal("one expired early")
		}
		return expired == 3
	})
	// They are still stored, and a reader must not wait for them.
	pulsartest.WantPayloads(t, client.ReadAll("t"))
}

func TestDelayedMessageLivesFromWhenItIsDue(t *testing.T) {
	s := startServer(t, "--ttl", "2s")
	client := s.client()
	producer, due := client.Producer(unbatched("t")), time.Now().Add(5*time.Second)
	client.Consumer(receipted(pulsar.Shared)).Close()
	send(t, producer, &pulsar.ProducerMessage{Payload: []byte("delayed"), DeliverAt: due})
	pulsartest.Publish(t, producer, "expired")
	s.awaitMetric("varve_expired_entries_total", 1)
	s.killAndRestart()
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(receipted(pulsar.Shared)), 1), "delayed")
	if early := time.Until(due); early > time.Millisecond {
		t.Fatalf("it came %v early", early)
	}
}

func TestDelaysSurviveAKillWithOneIndexForAllSubscriptions(t *testing.T) {
	s := startServer(t)
	client := s.client()
	var consumers []pulsar.Consumer
	for i := range 20 {
		options := receipted([]pulsar.SubscriptionType{pulsar.Shared, pulsar.KeyShared}[i%2])
		options.SubscriptionName = fmt.Sprint(i)
		consumers = append(consumers, client.Consumer(options))
	}
	producer, pending := client.Producer(unbatched("t")), scaled(25_000, 200_000)
	for range pending {
		producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Payload: []byte("later"), DeliverAfter: time.Hour}, func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
	}
	due := time.Now().Add(3 * time.Second)
	send(t, producer, &pulsar.ProducerMessage{Payload: []byte("soon"), DeliverAt: due})
	// An ack with a receipt follows whatever of the index was waiting to be saved.
	pulsartest.Publish(t, producer, "now")
	for _, consumer := range consumers {
		for acked := false; !acked; {
			if message := pulsartest.Take(t, consumer, 1)[0]; string(message.Payload()) == "now" {
				testkit.Must(t, consumer.Ack(message))
				acked = true
			}
		}
	}
	s.killAndRestart()
	for _, consumer := range consumers {
		if pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), "soon"); time.Until(due) > time.Millisecond {
			t.Fatal("it came early")
		}
	}
	if replayed, read := s.metric("varve_replayed_entries_total"), s.metric("varve_delivered_messages_total"); replayed > 11_000 || read != 20 {
		t.Fatalf("the load read %v entries again, and %v were delivered", replayed, read)
	}
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(receipted(pulsar.Exclusive)), 1), "later")
}

func TestSizeRetentionKeepsTheNewest(t *testing.T) {
	const entryBytes = 100 << 10
	s := startServer(t, "--retention", "500KiB", "--ledger-max-entries", "1")
	client := s.client()
	consumer, producer := client.Consumer(receipted(pulsar.Exclusive)), client.Producer(unbatched("t"))
	var payloads []string
	for i := range 10 {
		payloads = append(payloads, fmt.Sprint(strings.Repeat(" ", entryBytes), i))
	}
	pulsartest.Publish(t, producer, payloads...)
	testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 10)[9]))
	s.awaitMetric("varve_trimmed_ledgers_total", 5)
	pulsartest.WantPayloads(t, client.ReadAll("t"), payloads[5:]...)
	s.killAndRestart()
	pulsartest.WantPayloads(t, client.ReadAll("t"), payloads[5:]...)
}

func TestTopicWithEverythingTrimmedGoesOn(t *testing.T) {
	s := startServer(t, "--retention", "1s", "--ledger-max-entries", "1")
	client := s.client()
	producer, consumer := client.Producer(unbatched("t")), client.Consumer(receipted(pulsar.Exclusive))
	// They fill two pages of the chain.
	before := pulsartest.Publish(t, producer, testkit.Numbered(0, 300)...)
	messages := pulsartest.Take(t, consumer, 300)
	testkit.Must(t, consumer.AckCumulative(messages[149]))
	s.awaitMetric("varve_trimmed_ledgers_total", 150)
	s.unload()
	pulsartest.WantPayloads(t, client.ReadAll("t"), testkit.Numbered(150, 300)...)

	testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 150)[149]))
	s.awaitMetric("varve_trimmed_ledgers_total", 301)
	s.killAndRestart()
	pulsartest.WantPayloads(t, client.ReadAll("t"))
	after := pulsartest.Publish(t, producer, "next")[0]
	if next := pulsartest.Take(t, consumer, 1)[0]; string(next.Payload()) != "next" || *next.Index() != 300 || after.LedgerID() <= before[299].LedgerID() {
		t.Fatalf("%q has index %d and id %v, after %v", next.Payload(), *next.Index(), after, before[299])
	}
}

func TestTopicThatIsNotLoadedStillExpiresTrimsAndGoes(t *testing.T) {
	flags := []string{"--sweep-every", "200ms"}
	s := startServer(t, flags...)
	client := s.client()
	client.Consumer(receipted(pulsar.Shared)).Close()
	s.cli(lines(0, 10), "produce", "t")
	s.kill()

	args := s.args
	restartWith := func(more ...string) {
		s.args = func() []string { return append(args(), more...) }
		s.start()
	}
	restartWith("--retention", "1s", "--ttl", "3s")
	s.awaitMetric("varve_trimmed_ledgers_total", 1)
	s.awaitMetric("varve_topics", 0)
	s.stop()

	restartWith("--subscription-expiry", "1s", "--delete-inactive", "1s")
	s.log.Await(t, "deleting a subscription")
	testkit.Eventually(t, "the topic is gone", func() bool {
		status, _ := s.request("GET", "/admin/v2/persistent/public/default/t/partitions", "")
		return status == 404
	})
}

func TestDelayedMessageThatNoSubscriptionWantedYetLivesFromWhenItIsDue(t *testing.T) {
	s := startServer(t, "--ttl", "6s")
	client := s.client()
	producer, due := client.Producer(unbatched("t")), time.Now().Add(6*time.Second)
	send(t, producer, &pulsar.ProducerMessage{Payload: []byte("delayed"), DeliverAt: due})
	pulsartest.Publish(t, producer, "expired")
	// The topic has had a round of upkeep since the message became due.
	time.Sleep(time.Until(due.Add(1500 * time.Millisecond)))
	client.Consumer(receipted(pulsar.Shared)).Close()
	testkit.Eventually(t, "something expires", func() bool { return s.metric("varve_expired_entries_total") > 0 })
	if expired := s.metric("varve_expired_entries_total"); expired != 1 && time.Since(due) < 6*time.Second {
		t.Fatalf("%v messages have expired", expired)
	}
}

func TestReaderHoldsWhatItHasYetToReadAndNoMore(t *testing.T) {
	s := startServer(t, "--retention", "1s", "--ledger-max-entries", "1")
	client := s.client()
	reader := client.Reader("t", pulsar.EarliestMessageID())
	pulsartest.Publish(t, client.Producer(unbatched("t")), testkit.Numbered(0, 5)...)
	for read := range 5 {
		if trimmed := s.metric("varve_trimmed_ledgers_total"); int(trimmed) != read {
			t.Fatalf("%v ledgers are gone, with %d read", trimmed, read)
		}
		_, err := reader.Next(testkit.Context(t))
		testkit.Must(t, err)
		testkit.Eventually(t, "its ledger goes", func() bool { return int(s.metric("varve_trimmed_ledgers_total")) > read })
	}
}

func TestDelaysAreIgnoredWhereTheyAreOff(t *testing.T) {
	client := startServer(t, "--delayed-delivery", "off").client()
	consumer := client.Consumer(receipted(pulsar.Shared))
	send(t, client.Producer(unbatched("t")), &pulsar.ProducerMessage{Payload: []byte("a"), DeliverAfter: time.Hour})
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 1), "a")
}
