package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

func TestOffloadStoreThatFailsBlocksNeitherPublishingNorTheTail(t *testing.T) {
	for name, fault := range map[string]s3test.Fault{"down": s3test.Down, "hung": s3test.Hung, "busy": s3test.Answering(http.StatusServiceUnavailable, "SlowDown")} {
		t.Run(name, func(t *testing.T) {
			s, place := startOffloading(t, "--memory-budget", "16MiB", "--ledger-max-entries", "20", "--dedup", "on", "--offload-size", "0", "--ttl", "1h")
			client, history := s.client(), padded(40, 100<<10)
			producer := client.Producer(unbatched("t"))
			surely(producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte(history[0]), DeliverAfter: 10 * time.Millisecond}))(t)
			pulsartest.Publish(t, producer, history[1:]...)
			producer.Close()
			s.offloadAll("t")
			s.kill()
			place.Fail(fault)
			s.start()
			s.log.Await(t, "the offload store is failing")

			// Together they would take all the memory for deliveries.
			var stuck []pulsar.Consumer
			for i := range 8 {
				stuck = append(stuck, client.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: fmt.Sprint(i)}))
			}
			tail := surely(client.Subscribe(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "tail"}))(t)
			pulsartest.Publish(t, client.Producer(unbatched("t")), testkit.Numbered(0, 50)...)
			pulsartest.WantPayloads(t, pulsartest.Take(t, tail, 50), testkit.Numbered(0, 50)...)
			wantParts(t, s.cli("", "topic", "stats", "t"), "90 messages")
			if wantSame(t, s.metric("varve_offload_failing_stores"), 1); name != "hung" {
				s.awaitStats("t", `"offloadProblem":"cannot store ledger`)
				s.awaitStats("t", "cannot read ledger")
			}

			place.Fail(nil)
			pulsartest.WantPayloads(t, pulsartest.Take(t, stuck[7], 90), append(history, testkit.Numbered(0, 50)...)...)
			testkit.Eventually(t, "it has caught up", func() bool {
				return len(place.Keys()) == 4 && !strings.Contains(s.statsOf("t"), "offloadProblem") && s.metric("varve_offload_failing_stores") == 0
			})
		})
	}
}

func TestOffloadedObjectThatIsMissingOrDamagedIsNeverSkipped(t *testing.T) {
	s, place := startOffloading(t, "--ledger-max-entries", "10")
	client := s.client()
	ids := pulsartest.Publish(t, client.Producer(unbatched("t")), testkit.Numbered(0, 40)...)
	s.offloadAll("t")
	keys := place.Keys()
	second, third := place.Get(keys[1]), place.Get(keys[2])
	place.Put(keys[1], nil)
	place.Put(keys[2], slices.Concat(third[:100], []byte{^third[100]}, third[101:]))

	result := s.tryCLI("", append([]string{"offload", "export", "t"}, storeFlags(place)...)...)
	wantParts(t, result.stderr, "lacks 10 entries between ledgers", fmt.Sprint("ledger ", ids[20].LedgerID(), " at "), "fails its checksum", "2 problems")
	if wantText(t, result.stdout, lines(0, 10)+lines(30, 40)); result.exitCode != 1 {
		t.Fatalf("exit code %d", result.exitCode)
	}

	consumer := client.Consumer(receipted(pulsar.Exclusive))
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 10), testkit.Numbered(0, 10)...)
	s.awaitStats("t", fmt.Sprintf("cannot read ledger %d at %s/%s: the object is missing", ids[10].LedgerID(), place.URL(), keys[1]))
	place.Put(keys[1], second)
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 10), testkit.Numbered(10, 20)...)
	s.awaitStats("t", keys[2]+": stored data is damaged")
	place.Put(keys[2], third)
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 20), testkit.Numbered(20, 40)...)
}

func TestOffloadedObjectThatFailsItsCheckIsUploadedAgain(t *testing.T) {
	s, place := startOffloading(t, "--ledger-max-entries", "10", "--offload-lag", "never", "--topic-idle-after", "100ms")
	producer := s.client().Producer(unbatched("t"))
	pulsartest.Publish(t, producer, testkit.Numbered(0, 30)...)
	producer.Close()
	s.tryCLI("", "topic", "offload", "t")
	s.awaitMetric("varve_topics", 0)
	keys := place.Keys()
	second := place.Get(keys[1])
	second[len(second)-1]++ // Its version.
	place.Put(keys[0], nil)
	place.Put(keys[1], second)

	s.cli("", "policy", "set", "t", "offload-lag", "0")
	s.awaitMetric("varve_offload_verified_ledgers_total", 3)
	s.awaitMetric("varve_topics", 0)
	s.log.Await(t, "will be uploaded again")
	testkit.Eventually(t, "the bad one is gone", func() bool { return len(place.Keys()) == 3 && !slices.Contains(place.Keys(), keys[1]) })
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), testkit.Numbered(0, 30)...)
}

func TestOffloadedBacklogIsHeldToItsQuotaWithoutTheStore(t *testing.T) {
	s, place := startOffloading(t, "--ledger-max-entries", "10")
	client := s.client()
	client.Consumer(receipted(pulsar.Exclusive)).Close()
	producer := client.Producer(unbatched("t"))
	pulsartest.Publish(t, producer, padded(50, 1000)...)
	producer.Close()
	s.offloadAll("t")
	place.Fail(s3test.Hung)

	s.setPolicy(ofNamespace, "backlog-size", "25KiB,then=reject")
	_, err := client.CreateProducer(unbatched("t"))
	testkit.WantError(t, err, "backlog-size")
	s.setPolicy(ofNamespace, "backlog-size", "25KiB,then=evict")
	s.awaitMetric("varve_evicted_entries_total", 20)
	wantSame(t, s.metric(`varve_offload_failures_total{operation="read"}`), 0)
}

func TestOffloadedObjectsExpireEvenIfOneIsLost(t *testing.T) {
	s, place := startOffloading(t, "--ledger-max-entries", "10")
	s.cli("", "topic", "create", "t")
	s.cli("", "subscription", "create", "t", "s")
	s.setPolicy(ofNamespace, "retention", "none")
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), testkit.Numbered(0, 30)...)
	s.offloadAll("t")
	place.Put(place.Keys()[0], nil)
	s.setPolicy(ofNamespace, "ttl", "1s")
	testkit.Eventually(t, "all are gone", func() bool { return len(place.Keys()) == 0 })
	s.awaitMetric("varve_expired_entries_total", 30)
}
