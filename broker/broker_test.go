package broker_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

func TestTwoBrokersTakingTurnsLoseNothing(t *testing.T) {
	c := newCluster(t)
	c.settings.LedgerMaxEntries = 7
	nodes := []*node{c.start(), c.start()}
	nodes[0].gates[1].Fail(storetest.AllCalls)
	var (
		producers [2]pulsar.Producer
		ids       []pulsar.MessageID
	)
	// Each load fences the other broker, whose producer finds out by its next send.
	for turn := range 6 {
		if producers[turn%2] == nil {
			producers[turn%2] = nodes[turn%2].Producer(unbatched)
		}
		ids = append(ids, pulsartest.Publish(t, producers[turn%2], testkit.Numbered(turn*10, turn*10+10)...)...)
	}
	nodes[0].log.Await(t, "loaded elsewhere")

	messages := c.start().ReadAll(topic)
	pulsartest.WantPayloads(t, messages, testkit.Numbered(0, 60)...)
	for i, message := range messages {
		if got := message.ID(); got.LedgerID() != ids[i].LedgerID() || got.EntryID() != ids[i].EntryID() {
			t.Fatalf("message %d was confirmed as %v and reads as %v", i, ids[i], got)
		}
	}
}

func TestDeposedBrokerConfirmsNoAck(t *testing.T) {
	c := newCluster(t)
	old := c.start()
	consumer := old.Consumer(receipted)
	pulsartest.Publish(t, old.Producer(unbatched), "a", "b")
	held := pulsartest.Take(t, consumer, 2)
	testkit.Must(t, consumer.Ack(held[0]))

	pulsartest.WantPayloads(t, pulsartest.Take(t, c.start().Consumer(receipted), 1), "b")
	testkit.WantError(t, consumer.Ack(held[1]), "fenced")
}

func TestLongChainIsPagedAndReloads(t *testing.T) {
	c := newCluster(t)
	c.settings.LedgerMaxEntries = 1
	first := c.start()
	pulsartest.Publish(t, first.Producer(unbatched), testkit.Numbered(0, 300)...)
	testkit.Eventually(t, "300 full ledgers and an empty one are in 2 pages and 45 links", func() bool {
		record := c.record()
		return record.GetPages() == 2 && len(record.GetLinks()) == 45
	})
	first.crash()
	pulsartest.WantPayloads(t, c.start().ReadAll(topic), testkit.Numbered(0, 300)...)
}

func TestMessageIndexIsGaplessAcrossLoadsAndEmptyLedgers(t *testing.T) {
	c := newCluster(t)
	first := c.start()
	pulsartest.Publish(t, first.Producer(pulsar.ProducerOptions{Topic: topic, BatchingMaxMessages: 5, BatchingMaxPublishDelay: time.Hour}), testkit.Numbered(0, 10)...)

	second := c.start()
	producer := second.Producer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true})
	for _, gate := range second.gates {
		gate.Hold(storetest.Adds)
	}
	producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Payload: []byte("lost")}, func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
	testkit.Eventually(t, "an empty ledger is linked", func() bool { return second.gates[0].Held() > 0 })
	second.crash()

	third := c.start()
	pulsartest.Publish(t, third.Producer(unbatched), "10")
	pulsartest.WantPayloads(t, third.ReadAll(topic), testkit.Numbered(0, 11)...)
	if links := c.record().GetLinks(); len(links) != 2 || links[1].GetEntriesBefore() != 2 || links[1].GetMessagesBefore() != 10 {
		t.Fatalf("the chain is %v", links)
	}
	if ledgers, _, err := c.kv.List(t.Context(), "ledgers/"); len(ledgers) != 2 {
		t.Fatalf("the empty ledger was unlinked, and %d have records; %v", len(ledgers), err)
	}
}

func TestIdleTopicClosesItsLedgersAndThenUnloads(t *testing.T) {
	c := newCluster(t)
	c.settings.TopicIdleAfter = 100 * time.Millisecond
	n := c.start()
	consumer, producer := n.Consumer(receipted), n.Producer(unbatched)
	for _, payload := range []string{"a", "b"} {
		id := pulsartest.Publish(t, producer, payload)[0]
		testkit.Must(t, consumer.Ack(pulsartest.Take(t, consumer, 1)[0]))
		testkit.Eventually(t, "no ledger is open", func() bool {
			stored, err := metastore.Get(t.Context(), c.kv, metastore.LedgerKey(entry.LedgerID(id.LedgerID())))
			testkit.Must(t, err)
			return stored.Record.GetState() == metapb.LedgerState_LEDGER_STATE_CLOSED && c.record().GetStateLedger() == 0
		})
	}
	consumer.Close()
	producer.Close()
	testkit.Eventually(t, "the topic is unloaded", func() bool { return n.metric("varve_topics") == 0 })

	pulsartest.Publish(t, n.Producer(unbatched), "c")
	pulsartest.WantPayloads(t, pulsartest.Take(t, n.Consumer(receipted), 1), "c")
}

func TestMoreIdleTopicsThanRestAtOnceAllUnload(t *testing.T) {
	const topics = 300
	c := newCluster(t)
	c.settings.TopicIdleAfter = 100 * time.Millisecond
	n := c.start()
	var all sync.WaitGroup
	for i := range topics {
		all.Go(func() {
			producer, err := n.CreateProducer(pulsar.ProducerOptions{Topic: fmt.Sprint(topic, i), DisableBatching: true})
			if err == nil {
				_, err = producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte("a")})
				producer.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	testkit.Eventually(t, "all are unloaded", func() bool { return n.metric("varve_topics") == 0 })
	pulsartest.WantPayloads(t, n.ReadAll(fmt.Sprint(topic, topics-1)), "a")
}

func TestAckHolesHaveNoCap(t *testing.T) {
	c := newCluster(t)
	first := c.start()
	consumer := first.Consumer(receipted)
	pulsartest.Publish(t, first.Producer(unbatched), testkit.Numbered(0, 30_000)...)
	var (
		even []pulsar.MessageID
		odd  []string
	)
	for i, message := range pulsartest.Take(t, consumer, 30_000) {
		if i%2 == 0 {
			even = append(even, message.ID())
		} else {
			odd = append(odd, string(message.Payload()))
		}
	}
	testkit.Must(t, consumer.AckIDList(even))
	first.crash()
	pulsartest.WantPayloads(t, pulsartest.Take(t, c.start().Consumer(receipted), len(odd)), odd...)
}

func TestProducersFasterThanStorageAreHeldWithinTheBudget(t *testing.T) {
	const messageBytes, perProducer, producers = 256 << 10, 80, 3
	c := newCluster(t)
	c.settings.MemoryBytes = 16 << 20
	n := c.start()
	for _, gate := range n.gates {
		gate.Hold(storetest.Adds)
	}
	var (
		sends     sync.WaitGroup
		confirmed atomic.Int64
	)
	payload := []byte(strings.Repeat("x", messageBytes))
	for range producers {
		producer := pulsartest.Connect(t, pulsar.ClientOptions{URL: n.url}).Producer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true, SendTimeout: -1})
		sends.Add(perProducer)
		go func() {
			for range perProducer {
				producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Payload: payload}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
					if err == nil {
						confirmed.Add(1)
					}
					sends.Done()
				})
			}
		}()
	}
	testkit.Eventually(t, "every connection is paused", func() bool { return n.metric("varve_pulsar_read_pauses_total") >= producers })
	if used := n.metric("varve_memory_used_bytes"); used > 8<<20+2*messageBytes || confirmed.Load() > 0 {
		t.Fatalf("%.0f bytes are held and %d messages confirmed, with storage stalled", used, confirmed.Load())
	}

	for _, gate := range n.gates {
		gate.Open()
	}
	sends.Wait()
	if confirmed.Load() != producers*perProducer {
		t.Fatalf("%d messages were confirmed", confirmed.Load())
	}
	testkit.Eventually(t, "the budget is free again", func() bool { return n.metric("varve_memory_used_bytes") == 0 })
}

func TestUnreadableEntryIsWaitedForAndNotSkipped(t *testing.T) {
	n := newCluster(t).start()
	pulsartest.Publish(t, n.Producer(unbatched), "a", "b")
	for _, gate := range n.gates {
		gate.Fail(storetest.Reads)
	}
	consumer := n.Consumer(receipted)
	n.log.Await(t, "cannot be read")
	for _, gate := range n.gates {
		gate.Open()
	}
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 2), "a", "b")
}
