package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestFailoverGoesOnWithWhatTheFirstConsumerLeft(t *testing.T) {
	client := startServer(t).client()
	first, second := client.Consumer(receipted(pulsar.Failover)), client.Consumer(receipted(pulsar.Failover))
	pulsartest.Publish(t, client.Producer(unbatched("t")), "a", "b", "c")
	testkit.Must(t, first.Ack(pulsartest.Take(t, first, 3)[0]))
	first.Close()
	pulsartest.WantPayloads(t, pulsartest.Take(t, second, 2), "b", "c")
}

func TestFailoverConsumersAreToldWhoIsActive(t *testing.T) {
	s := startServer(t)
	first, second := s.connected().subscribe("t", pulsarpb.Subscribe_FAILOVER), s.connected().subscribe("t", pulsarpb.Subscribe_FAILOVER)
	active := func(r *raw) bool { return r.expect(pulsarpb.Kind_KIND_ACTIVE_CHANGE).ActiveChange.GetActive() }
	told := []bool{active(first), active(second)}
	testkit.Must(t, first.socket.Close())
	if told = append(told, active(second)); !slices.Equal(told, []bool{true, false, true}) {
		t.Fatalf("they are told %v", told)
	}
}

func TestOneUnackedMessageDoesNotStarveANewKeySharedConsumer(t *testing.T) {
	client := startServer(t).client()
	producer, holder := client.Producer(unbatched("t")), client.Consumer(receipted(pulsar.KeyShared))
	// This key is in the lower half, which each newcomer takes.
	send(t, producer, &pulsar.ProducerMessage{Key: "a", Payload: []byte("held")})
	held := pulsartest.Take(t, holder, 1)[0]

	for round := range 5 {
		newcomer := client.Consumer(receipted(pulsar.KeyShared))
		send(t, producer, &pulsar.ProducerMessage{Key: "a", Payload: fmt.Append(nil, round)})
		shares := map[pulsar.Consumer]int{}
		for i := range 40 {
			key := fmt.Sprint("key", round, i)
			send(t, producer, &pulsar.ProducerMessage{Key: key})
			shares[map[bool]pulsar.Consumer{true: newcomer, false: holder}[batch.KeyHash([]byte(key)) <= 1<<15]]++
		}
		for _, consumer := range []pulsar.Consumer{newcomer, holder} {
			for shares[consumer] > 0 {
				message := pulsartest.Take(t, consumer, 1)[0]
				if message.Key() != "a" {
					shares[consumer]--
				} else if consumer == newcomer {
					t.Fatal("a key went to a newcomer while another consumer holds it")
				}
				testkit.Must(t, consumer.Ack(message))
			}
		}
		if round == 4 {
			testkit.Must(t, holder.Ack(held))
			pulsartest.WantPayloads(t, pulsartest.Take(t, newcomer, 1), "4")
		}
		newcomer.Close()
	}
}

func TestOverlappingStickyRangesAreRefused(t *testing.T) {
	client, options := startServer(t).client(), receipted(pulsar.KeyShared)
	options.KeySharedPolicy, _ = pulsar.NewKeySharedPolicySticky([]int{0, 100})
	client.Consumer(options)
	options.KeySharedPolicy, _ = pulsar.NewKeySharedPolicySticky([]int{100, 200})
	_, err := client.Subscribe(options)
	testkit.WantError(t, err, "ConsumerAssignError", "0-100")
}

func TestConsumerAtItsLimitGetsMoreOnceItAcks(t *testing.T) {
	s := startServer(t, "--max-unacked-per-consumer", "3")
	client := s.client()
	limited := client.Consumer(receipted(pulsar.Shared))
	pulsartest.Publish(t, client.Producer(unbatched("t")), testkit.Numbered(0, 7)...)
	held := pulsartest.Take(t, limited, 3)
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(receipted(pulsar.Shared)), 3), "3", "4", "5")
	testkit.Must(t, limited.Ack(held[0]))
	pulsartest.WantPayloads(t, pulsartest.Take(t, limited, 1), "6")
}

func TestLeftoverChunkBlocksNothing(t *testing.T) {
	s := startServer(t)
	client, options := s.client(), unbatched("t")
	options.EnableChunking, options.ChunkMaxMessageSize = true, 100
	r, producer := s.connected().subscribe("t", pulsarpb.Subscribe_SHARED), client.Producer(options)
	last := send(t, producer, &pulsar.ProducerMessage{Payload: make([]byte, 250)})
	pulsartest.Publish(t, producer, testkit.Numbered(0, 10)...)
	ack := &pulsarpb.Ack{}
	for chunk := range int64(2) {
		pulsarwire.AddID(ack, entry.ID{Ledger: entry.LedgerID(last.LedgerID()), Entry: chunk})
	}
	if refused := r.ack(ack); refused != "" {
		t.Fatal(refused)
	}
	s.unload()
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(receipted(pulsar.Shared)), 10), testkit.Numbered(0, 10)...)
}

func TestPoisonMessageReachesTheDeadLetterTopicAcrossAnUnload(t *testing.T) {
	s := startServer(t)
	client, options := s.client(), receipted(pulsar.Shared)
	options.DLQ = &pulsar.DLQPolicy{MaxDeliveries: 4, DeadLetterTopic: "dead"}
	pulsartest.Publish(t, client.Producer(unbatched("t")), "poison")
	consumer := client.Consumer(options)
	for range 2 {
		consumer.Nack(pulsartest.Take(t, consumer, 1)[0])
	}
	pulsartest.Take(t, consumer, 1)
	consumer.Close()
	s.unload()

	consumer = client.Consumer(options)
	for count := uint32(2); count < 4; count++ {
		message := pulsartest.Take(t, consumer, 1)[0]
		if consumer.Nack(message); message.RedeliveryCount() != count {
			t.Fatalf("the count is %d; want %d", message.RedeliveryCount(), count)
		}
	}
	pulsartest.WantPayloads(t, pulsartest.Take(t, client.Consumer(pulsar.ConsumerOptions{Topic: "dead", SubscriptionName: "s"}), 1), "poison")
}

func TestSeekDoesNotRaceWithTheReconnect(t *testing.T) {
	client := startServer(t).client()
	ids := pulsartest.Publish(t, client.Producer(inBatchesOf(10, "t")), testkit.Numbered(0, 1000)...)
	reader, err := client.CreateReader(pulsar.ReaderOptions{Topic: "t", StartMessageID: ids[0], StartMessageIDInclusive: true, ReceiverQueueSize: 100})
	testkit.Must(t, err)
	random, ctx := rand.New(rand.NewPCG(1, 2)), testkit.Context(t)
	for range scaled(30, 200) {
		target := random.IntN(len(ids) - 2)
		testkit.Must(t, reader.Seek(ids[target]))
		for want := target; want < target+3; want++ {
			message, err := reader.Next(ctx)
			if testkit.Must(t, err); numberOf(message) != want {
				t.Fatalf("after a seek to %d, %d comes in place of %d", target, numberOf(message), want)
			}
		}
	}
}

func TestMessagesCarryTheBrokersTimeAndTheirIndex(t *testing.T) {
	client, before := startServer(t).client(), time.Now().Truncate(time.Millisecond)
	pulsartest.Publish(t, client.Producer(inBatchesOf(3, "t")), testkit.Numbered(0, 6)...)
	for i, message := range client.ReadAll("t") {
		if index, at := message.Index(), message.BrokerPublishTime(); index == nil || *index != uint64(i) || at.Before(before) || at.After(time.Now()) {
			t.Fatalf("message %d has index %v and time %v", i, index, at)
		}
	}
}

func TestCrashCountsAsARedeliveryOnlyWhereThatIsAskedFor(t *testing.T) {
	s := startServer(t)
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), "poison")
	for name, want := range map[string]uint32{"false": 0, "true": 2} {
		subscribe := subscribeCommand("t", pulsarpb.Subscribe_SHARED)
		subscribe.Subscribe.Subscription, subscribe.Subscribe.Properties = &name, []*pulsarpb.Property{{Key: new("varve.count-disconnects"), Value: &name}}
		var count uint32
		for range 3 {
			r := s.connected()
			r.send(subscribe)
			r.expect(pulsarpb.Kind_KIND_SUCCESS)
			r.flow(1)
			count = r.expect(pulsarpb.Kind_KIND_DELIVERY).Delivery.GetRedeliveries()
			testkit.Must(t, r.socket.Close())
		}
		if count != want {
			t.Errorf("with the property %s, the count is %d", name, count)
		}
	}
}
