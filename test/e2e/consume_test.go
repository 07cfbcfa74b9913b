package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestExclusiveAdmitsOneConsumer(t *testing.T) {
	s := startServer(t)
	first := s.client().Consumer(receipted(pulsar.Exclusive))
	for _, kind := range []pulsar.SubscriptionType{pulsar.Exclusive, pulsar.Shared} {
		_, err := s.client().Subscribe(receipted(kind))
		testkit.WantError(t, err, "ConsumerBusy")
	}
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), "a", "b")
	testkit.Must(t, first.Ack(pulsartest.Take(t, first, 2)[0]))
	first.Close()
	pulsartest.WantPayloads(t, pulsartest.Take(t, s.client().Consumer(receipted(pulsar.Shared)), 1), "b")
}

func TestSharedSpreadsMessagesAndHandsOnALeavers(t *testing.T) {
	s := startServer(t)
	var consumers [3]*raw
	for i := range consumers {
		consumers[i] = s.connected().subscribe("t", pulsarpb.Subscribe_SHARED)
		consumers[i].flow(10)
		consumers[i].ack(&pulsarpb.Ack{})
	}
	client := s.client()
	pulsartest.Publish(t, client.Producer(unbatched("t")), testkit.Numbered(0, 9)...)
	for i, consumer := range consumers {
		for turn := range 3 {
			if id := consumer.expect(pulsarpb.Kind_KIND_DELIVERY).Delivery.GetId(); id.GetEntry() != uint64(turn*3+i) {
				t.Fatalf("consumer %d got %v in turn %d", i, id, turn)
			}
		}
	}
	heir := client.Consumer(receipted(pulsar.Shared))
	testkit.Must(t, consumers[0].socket.Close())
	testkit.Must(t, consumers[1].socket.Close())
	testkit.Must(t, consumers[2].socket.Close())
	var got []string
	for _, message := range pulsartest.Take(t, heir, 9) {
		got = append(got, string(message.Payload()))
	}
	if slices.Sort(got); !slices.Equal(got, testkit.Numbered(0, 9)) {
		t.Fatalf("the last consumer got %v", got)
	}
}

func TestPermitsCountMessages(t *testing.T) {
	s := startServer(t)
	pulsartest.Publish(t, s.client().Producer(inBatchesOf(10, "t")), testkit.Numbered(0, 50)...)
	r := s.connected().subscribe("t", pulsarpb.Subscribe_EXCLUSIVE)
	for _, step := range []struct{ permits, batches int }{{0, 0}, {11, 2}, {9, 0}, {1, 1}} {
		r.flow(uint32(step.permits))
		for range step.batches {
			r.expect(pulsarpb.Kind_KIND_DELIVERY)
		}
		r.ack(&pulsarpb.Ack{})
	}
}

func TestRepeatedSubscribeSendsAgainWhatTheClientDropped(t *testing.T) {
	s := startServer(t)
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), "a")
	r := s.connected()
	for range 2 {
		r.subscribe("t", pulsarpb.Subscribe_SHARED).flow(10)
		r.expect(pulsarpb.Kind_KIND_DELIVERY)
	}
}

func TestConfirmedAcksSurviveAKill(t *testing.T) {
	for name, test := range map[string]struct {
		kind pulsar.SubscriptionType
		ack  func(pulsar.Consumer, []pulsar.Message) error
		left []string
	}{
		"individual and batch index": {pulsar.Shared, func(c pulsar.Consumer, m []pulsar.Message) error {
			for _, i := range []int{1, 3, 4, 5, 8} {
				if err := c.Ack(m[i]); err != nil {
					return err
				}
			}
			return nil
		}, []string{"0", "2", "6", "7"}},
		"cumulative, inside a batch":  {pulsar.Exclusive, func(c pulsar.Consumer, m []pulsar.Message) error { return c.AckCumulative(m[6]) }, []string{"7", "8"}},
		"cumulative, at a ledger end": {pulsar.Exclusive, func(c pulsar.Consumer, m []pulsar.Message) error { return c.AckCumulative(m[5]) }, []string{"6", "7", "8"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, "--ledger-max-entries", "2")
			client := s.client()
			options := receipted(test.kind)
			options.MaxReconnectToBroker = new(uint(0))
			consumer := client.Consumer(options)
			pulsartest.Publish(t, client.Producer(inBatchesOf(3, "t")), testkit.Numbered(0, 9)...)
			testkit.Must(t, test.ack(consumer, pulsartest.Take(t, consumer, 9)))

			// The second start replays what the first loaded and left alone.
			for range 2 {
				s.kill()
				s.pulsar = freeAddress(t)
				s.start()
				again := s.client().Consumer(options)
				pulsartest.WantPayloads(t, pulsartest.Take(t, again, len(test.left)), test.left...)
				again.Close()
			}
		})
	}
}

func TestNackedMessageComesAgainWithItsCount(t *testing.T) {
	s := startServer(t)
	client := s.client()
	consumer := client.Consumer(receipted(pulsar.Shared))
	pulsartest.Publish(t, client.Producer(unbatched("t")), "poison", "fine")
	messages := pulsartest.Take(t, consumer, 2)
	message := messages[0]
	for want := uint32(1); want <= 3; want++ {
		consumer.Nack(message)
		if message = pulsartest.Take(t, consumer, 1)[0]; string(message.Payload()) != "poison" || message.RedeliveryCount() != want {
			t.Fatalf("got %q with count %d; want count %d", message.Payload(), message.RedeliveryCount(), want)
		}
	}
	testkit.Must(t, consumer.Ack(messages[1]))
	s.killAndRestart()
	if message = pulsartest.Take(t, consumer, 1)[0]; message.RedeliveryCount() != 3 {
		t.Fatalf("after a restart the count is %d", message.RedeliveryCount())
	}
}

func TestDeadLettersAreKeptForTheirInitialSubscription(t *testing.T) {
	client := startServer(t).client()
	options := receipted(pulsar.Shared)
	options.DLQ = &pulsar.DLQPolicy{MaxDeliveries: 2, DeadLetterTopic: "dead", InitialSubscriptionName: "triage"}
	consumer := client.Consumer(options)
	pulsartest.Publish(t, client.Producer(unbatched("t")), "poison")
	for range 2 {
		consumer.Nack(pulsartest.Take(t, consumer, 1)[0])
	}
	testkit.Eventually(t, "the message is dead-lettered", func() bool { return len(client.ReadAll("dead")) == 1 })
	fromLatest, err := client.Subscribe(pulsar.ConsumerOptions{Topic: "dead", SubscriptionName: "triage"})
	testkit.Must(t, err)
	pulsartest.WantPayloads(t, pulsartest.Take(t, fromLatest, 1), "poison")
}

func TestExclusiveRedeliveryRewindsUnderTheNewEpoch(t *testing.T) {
	s := startServer(t)
	ids := pulsartest.Publish(t, s.client().Producer(unbatched("t")), "a", "b", "c")
	r := s.connected().subscribe("t", pulsarpb.Subscribe_EXCLUSIVE)
	r.flow(100)
	for range ids {
		r.expect(pulsarpb.Kind_KIND_DELIVERY)
	}
	ack := &pulsarpb.Ack{}
	pulsarwire.AddID(ack, entry.ID{Ledger: entry.LedgerID(ids[1].LedgerID()), Entry: 1})
	r.ack(ack)
	// So many ids that the command is several megabytes, as after a long outage.
	redeliver := &pulsarpb.Redeliver{Consumer: new(uint64(1)), Epoch: new(uint64(4))}
	for i := range int64(300_000) {
		pulsarwire.AddID(redeliver, entry.ID{Ledger: 1, Entry: i})
	}
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_REDELIVER.Enum(), Redeliver: redeliver})
	for _, want := range []uint64{0, 2} {
		if got := r.expect(pulsarpb.Kind_KIND_DELIVERY).Delivery; got.GetId().GetEntry() != want || got.GetEpoch() != 4 {
			t.Fatalf("got %v; want entry %d at epoch 4", got, want)
		}
	}
}

func TestImpossibleAcksAreRefusedAndChangeNothing(t *testing.T) {
	s := startServer(t)
	client := s.client()
	ledger := entry.LedgerID(pulsartest.Publish(t, client.Producer(unbatched("t")), "a", "b")[0].LedgerID())
	r := s.connected().subscribe("t", pulsarpb.Subscribe_SHARED)
	for _, test := range []struct {
		scope   pulsarpb.Ack_Scope
		entry   int64
		unacked []uint64
		cause   string
	}{
		{pulsarpb.Ack_INDIVIDUAL, 2, nil, "has no entry"},
		{pulsarpb.Ack_CUMULATIVE, 2, nil, "has no entry"},
		{pulsarpb.Ack_CUMULATIVE, 1, nil, "Shared"},
		{pulsarpb.Ack_INDIVIDUAL, 0, make([]uint64, 1000), "larger than any batch"},
	} {
		ack := &pulsarpb.Ack{Scope: &test.scope}
		pulsarwire.AddID(ack, entry.ID{Ledger: ledger, Entry: test.entry}, test.unacked...)
		testkit.WantError(t, fmt.Errorf("%s", r.ack(ack)), test.cause)
	}
	pulsartest.Publish(t, client.Producer(unbatched("t")), "c")
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(receipted(pulsar.Shared)), 3), "a", "b", "c")
}

func TestUndecodableBatchDoesNotStallItsConsumer(t *testing.T) {
	s := startServer(t)
	r := s.connected().openProducer("t", "p")
	// It says that it is 5,000 messages and 9 bytes in zlib, and is not.
	r.write(sendFrame(0, payloadOf(leastMetadata+"\x58\x88\x27\x40\x02\x48\x09", "junk")))
	r.expect(pulsarpb.Kind_KIND_SEND_RECEIPT)
	client := s.client()
	pulsartest.Publish(t, client.Producer(unbatched("t")), "after")
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(receipted(pulsar.Exclusive)), 1), "after")
	s.log.Await(t, "cannot decode")
}

func TestUnsubscribeForgetsTheSubscription(t *testing.T) {
	s := startServer(t)
	client := s.client()
	consumer, other := client.Consumer(receipted(pulsar.Shared)), client.Consumer(receipted(pulsar.Shared))
	testkit.WantError(t, consumer.Unsubscribe(), "other consumers")
	other.Close()
	pulsartest.Publish(t, client.Producer(unbatched("t")), "a")
	testkit.Must(t, consumer.Ack(pulsartest.Take(t, consumer, 1)[0]))
	testkit.Must(t, consumer.Unsubscribe())
	s.killAndRestart()
	pulsartest.WantPayloads(t, pulsartest.Take(t, s.client().Consumer(receipted(pulsar.Shared)), 1), "a")
}

func TestReaders(t *testing.T) {
	client := startServer(t, "--ledger-max-entries", "2").client()
	pulsartest.WantPayloads(t, client.ReadAll("t"))
	producer := client.Producer(inBatchesOf(3, "t"))
	ids := pulsartest.Publish(t, producer, testkit.Numbered(0, 12)...)
	for i, id := range ids {
		pulsartest.WantPayloads(t, pulsartest.ReadRest(t, client.Reader("t", id)), testkit.Numbered(i+1, 12)...)
	}
	inclusive, err := client.CreateReader(pulsar.ReaderOptions{Topic: "t", StartMessageID: ids[4], StartMessageIDInclusive: true})
	testkit.Must(t, err)
	pulsartest.WantPayloads(t, pulsartest.ReadRest(t, inclusive), testkit.Numbered(4, 12)...)

	latest := client.Reader("t", pulsar.LatestMessageID())
	pulsartest.Publish(t, producer, "new")
	message, err := latest.Next(testkit.Context(t))
	testkit.Must(t, err)
	pulsartest.WantPayloads(t, []pulsar.Message{message}, "new")

	client.Consumer(receipted(pulsar.Shared))
	_, err = client.CreateReader(pulsar.ReaderOptions{Topic: "t", SubscriptionName: "s", StartMessageID: ids[0]})
	testkit.WantError(t, err, "NotAllowedError", "durable")
}

func TestSeek(t *testing.T) {
	client := startServer(t, "--ledger-max-entries", "4").client()
	producer := client.Producer(unbatched("t"))
	var (
		times []time.Time
		ids   []pulsar.MessageID
	)
	for _, payload := range testkit.Numbered(0, 10) {
		times, ids = append(times, nextMillisecond(t)), append(ids, pulsartest.Publish(t, producer, payload)...)
	}
	for i, at := range append(times, nextMillisecond(t)) {
		reader := client.Reader("t", pulsar.LatestMessageID())
		testkit.Must(t, reader.SeekByTime(at))
		pulsartest.WantPayloads(t, pulsartest.ReadRest(t, reader), testkit.Numbered(i, 10)...)
	}

	options := receipted(pulsar.Exclusive)
	options.StartMessageIDInclusive = true
	consumer := client.Consumer(options)
	testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 10)[9]))
	testkit.Must(t, consumer.Seek(ids[6]))
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 4), "6", "7", "8", "9")
}
