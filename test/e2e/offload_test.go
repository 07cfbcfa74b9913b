package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

func TestOffloadedTopicReadsAndSeeksAsIfItNeverLeft(t *testing.T) {
	s, place := startOffloading(t, "--ledger-max-bytes", "8MiB")
	client, payloads := s.client(), padded(240, 100<<10)
	producer := client.Producer(unbatched("t"))
	ids := pulsartest.Publish(t, producer, payloads[:50]...)
	time.Sleep(2 * time.Millisecond) // The broker's times are in milliseconds.
	between := time.Now().Add(time.Millisecond)
	time.Sleep(3 * time.Millisecond)
	ids = append(ids, pulsartest.Publish(t, producer, payloads[50:]...)...)
	before := idsOf(client.ReadAll("t"))

	result := s.tryCLI("", "topic", "offload", "t", "--keep", "1MiB")
	wantParts(t, result.stdout+result.stderr, "Offloaded 16.0 MiB of persistent://public/default/t", "#] 100%")
	s.awaitMetric("varve_bookie_deleted_ledgers_total", 2)
	wantParts(t, place.Keys()[0], "standalone-", fmt.Sprintf("/public/default/t/%019d-", ids[0].LedgerID()))
	wantParts(t, s.cli("", "topic", "stats", "t"), "16.0 MiB offloaded, 7.4 MiB on bookies")
	producer.Close()
	s.killAndRestart()

	reads := place.Reads()
	reader, err := client.CreateReader(pulsar.ReaderOptions{Topic: "t", StartMessageID: pulsar.LatestMessageID(), ReceiverQueueSize: 2})
	testkit.Must(t, err)
	next := func() []pulsar.Message {
		return []pulsar.Message{surely(reader.Next(testkit.Context(t)))(t)}
	}
	testkit.Must(t, reader.SeekByTime(between))
	if pulsartest.WantPayloads(t, next(), payloads[50]); place.Reads()-reads > 3 {
		t.Fatalf("a cold seek takes %d requests", place.Reads()-reads)
	}
	for _, n := range []int{200, 100, 0} {
		testkit.Must(t, reader.Seek(ids[n]))
		// The client drops the message that it sought, unless it was told to keep it.
		pulsartest.WantPayloads(t, next(), payloads[n+1])
	}
	reader.Close()

	fromBookies := s.metric("varve_bookie_read_bytes_total")
	after := client.ReadAll("t")
	pulsartest.WantPayloads(t, after, payloads...)
	if wantSame(t, idsOf(after), before); s.metric("varve_bookie_read_bytes_total")-fromBookies > 8<<20 {
		t.Fatal("the replay read offloaded ledgers from the bookie")
	}
}

func TestOffloadThresholdsReachTopicsThatAreNotLoaded(t *testing.T) {
	s, place := startOffloading(t, "--ledger-max-entries", "10", "--topic-idle-after", "100ms", "--offload-lag", "never")
	client, admin, namespace := s.client(), s.stockAdmin(), *surely(utils.GetNamespaceName("public/default"))(t)
	for _, topic := range []string{"t", "u"} {
		producer := client.Producer(unbatched(topic))
		pulsartest.Publish(t, producer, padded(35, 1000)...)
		producer.Close()
	}
	awaitObjects := func(count int) {
		t.Helper()
		testkit.Eventually(t, "that many are offloaded", func() bool { return len(place.Keys()) >= count && s.metric("varve_topics") == 0 })
		wantSame(t, len(place.Keys()), count)
	}
	awaitObjects(0)
	testkit.Must(t, admin.Namespaces().SetOffloadThreshold(namespace, 20_000))
	awaitObjects(4)
	testkit.Must(t, admin.Topics().SetOffloadPolicies(adminName("t"), utils.OffloadPolicies{ManagedLedgerOffloadThresholdInBytes: 10_000}))
	awaitObjects(5)
	s.cli("", "policy", "set", "u", "offload-age", "1s")
	awaitObjects(7)

	wantSame(t, s.metric("varve_offload_verified_ledgers_total"), 0)
	testkit.Must(t, admin.Namespaces().SetOffloadDeleteLag(namespace, 1500))
	s.awaitMetric("varve_offload_verified_ledgers_total", 7)
	pulsartest.WantPayloads(t, client.ReadAll("u"), padded(35, 1000)...)
}

func TestOffloadTakesTheLedgerThatAnIdleTopicCloses(t *testing.T) {
	s, place := startOffloading(t, "--offload-size", "0", "--topic-idle-after", "1500ms")
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), "a")
	testkit.Eventually(t, "it is offloaded", func() bool { return s.metric("varve_offload_verified_ledgers_total") == 1 && len(place.Keys()) == 1 })
}

func TestOffloadByPulsarsRoutes(t *testing.T) {
	s, place := startOffloading(t, "--ledger-max-entries", "10", "--offload-lag", "1h")
	ids, topics := pulsartest.Publish(t, s.client().Producer(unbatched("t")), testkit.Numbered(0, 35)...), s.stockAdmin().Topics()
	status := func() utils.OffloadProcessStatus { return surely(topics.OffloadStatus(adminName("t")))(t) }
	wantSame(t, status().Status, utils.NOTRUN)

	// The request outlasts the broker that took it.
	place.Fail(s3test.Answering(http.StatusServiceUnavailable, "SlowDown"))
	testkit.Must(t, topics.Offload(adminName("t"), adminID(ids[25])))
	testkit.Eventually(t, "it has failed", func() bool { return status().Status == utils.ERROR })
	wantParts(t, status().LastError, fmt.Sprint("ledger ", ids[0].LedgerID()), "503")
	s.kill()
	place.Fail(nil)
	s.start()
	topics = s.stockAdmin().Topics()
	testkit.Eventually(t, "it is done", func() bool { return status().Status == utils.SUCCESS })
	wantSame(t, status().FirstUnOffloadedMessage.LedgerID, ids[25].LedgerID())
	var offloaded []bool
	for _, ledger := range surely(topics.GetInternalStats(adminName("t")))(t).Ledgers {
		offloaded = append(offloaded, ledger.Offloaded)
	}
	wantSame(t, offloaded, []bool{true, true, false, false})

	// While both tiers have a ledger, either will do.
	place.Fail(s3test.Hung)
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), testkit.Numbered(0, 35)...)
}

func TestOffloadedTopicThatIsDeletedLeavesNothingAndTakesNothingElse(t *testing.T) {
	s, place := startOffloading(t, "--ledger-max-bytes", "6MiB")
	client := s.client()
	publish := func(topic string, count int) {
		producer := client.Producer(unbatched(topic))
		pulsartest.Publish(t, producer, padded(count, 1_000_000)...)
		producer.Close()
	}
	publish("t", 21)
	publish("tt", 1)
	s.offloadAll("t")
	s.offloadAll("tt")
	keys := place.Keys()
	others := []string{keys[0] + ".copy", strings.Replace(keys[0], ".ledger", "0.ledger", 1), keys[3]}
	place.Put(others[0], []byte("somebody's"))
	place.Put(others[1], []byte("somebody's"))

	place.Fail(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Get("partNumber") == "2" {
			s3test.Hung(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	publish("t", 7)
	s.cli("", "topic", "offload", "t", "--no-wait")
	testkit.Eventually(t, "a fourth upload is under way", func() bool { return place.Unfinished() == 1 })
	s.kill()
	place.Fail(s3test.Down)
	s.start()
	s.cli("", "topic", "delete", "t")
	s.awaitMetric("varve_offload_garbage_objects", 4)

	place.Fail(nil)
	testkit.Eventually(t, "only the others are left", func() bool { return slices.Equal(place.Keys(), others) && place.Unfinished() == 0 })
	pulsartest.WantPayloads(t, client.ReadAll("tt"), padded(1, 1_000_000)...)
}

func TestOffloadedMessageThatIsNotDueIsNoOldBacklog(t *testing.T) {
	s, place := startOffloading(t)
	client := s.client()
	client.Consumer(receipted(pulsar.Shared)).Close()
	producer := client.Producer(unbatched("t"))
	for range 2 {
		surely(producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte("a"), DeliverAfter: time.Hour}))(t)
	}
	aged := time.Now().Add(1100 * time.Millisecond)
	producer.Close()
	s.offloadAll("t")
	place.Fail(s3test.Down)
	s.setPolicy(ofNamespace, "backlog-age", "1s,then=reject")
	testkit.Eventually(t, "they were stored over a second ago", func() bool { return time.Now().After(aged) })
	pulsartest.Publish(t, client.Producer(unbatched("t")), "b")
}

func TestOffloadExportNeedsOnlyTheStore(t *testing.T) {
	url := "file://" + t.TempDir()
	s := startServer(t, "--offload-url", url, "--offload-lag", "0", "--offload-zstd", "on", "--ledger-max-entries", "3", "--max-message-size", "64KiB")
	const odd = "caf é%:+"
	s.cli("", "topic", "create", odd, "--partitions", "2")
	client, large := s.client(), fmt.Sprint(testkit.Numbered(0, 100_000))
	first, second := odd+"-partition-0", odd+"-partition-1"
	pulsartest.Publish(t, client.Producer(pulsar.ProducerOptions{Topic: first, CompressionType: pulsar.ZSTD, BatchingMaxPublishDelay: time.Hour}), "a", "", "b")
	pulsartest.Publish(t, client.Producer(pulsar.ProducerOptions{Topic: first, DisableBatching: true, EnableChunking: true, CompressionType: pulsar.LZ4}), large)
	id := surely(client.Producer(unbatched(second)).Send(t.Context(), &pulsar.ProducerMessage{
		Payload: []byte{0xff}, Key: "k", Properties: map[string]string{"p": "v"}, EventTime: time.UnixMilli(1500),
	}))(

		t)

	s.offloadAll(odd)
	s.kill()
	testkit.Must(t, os.RemoveAll(s.dir))

	wantParts(t, s.cli("", "offload", "inspect", "--offload-url", url), "standalone-", "persistent://public/default/"+second)
	wantParts(t, s.cli("", "offload", "inspect", odd, "--verify", "--offload-url", url), first, "MESSAGES", ".ledger")
	wantText(t, s.cli("", "offload", "export", odd, "--offload-url", url), "a\n\nb\n"+large+"\n\xff\n")
	var got map[string]any
	testkit.Must(t, json.Unmarshal([]byte(s.cli("", "offload", "export", second, "-o", "json", "--offload-url", url)), &got))
	delete(got, "producer")
	delete(got, "publishTime")
	wantSame(t, got, map[string]any{
		"topic": "persistent://public/default/" + second, "id": fmt.Sprint(id.LedgerID(), ":0"), "key": "k", "properties": map[string]any{"p": "v"},
		"eventTime": "1970-01-01T00:00:01.500Z", "payloadBase64": "/w==",
	})

	// Another cluster of the same name shares the directory.
	s.start()
	s.cli("other\n", "produce", second)
	s.offloadAll(second)
	s.tryCLI("", "offload", "export", second, "--offload-url", url).wantRefusal(t, "several clusters", "--cluster")
	s.tryCLI("", "offload", "export", "absent", "--offload-url", url).wantRefusal(t, "no ledger of persistent://public/default/absent")
}
