package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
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

func storeFlags(place *s3test.Place) []string {
	return []string{"--offload-url", place.URL(), "--offload-endpoint", place.Endpoint}
}

func startOffloading(t *testing.T, flags ...string) (*server, *s3test.Place) {
	place := s3test.New(t)
	return startServer(t, slices.Concat(storeFlags(place), []string{"--offload-lag", "0", "--sweep-every", "100ms"}, flags)...), place
}

// offloadAll returns once the bookies have none of the topic.
func (s *server) offloadAll(topic string) {
	s.t.Helper()
	if result := s.tryCLI("", "topic", "offload", topic); result.exitCode != 0 {
		s.t.Fatal(result.stderr)
	}
	testkit.Eventually(s.t, "the bookies have none of it", func() bool { return strings.Contains(s.cli("", "topic", "stats", topic), "offloaded, 0 B on bookies") })
}

func idsOf(messages []pulsar.Message) (ids []string) {
	for _, m := range messages {
		ids = append(ids, fmt.Sprint(m.ID().LedgerID(), m.ID().EntryID(), m.ID().BatchIdx(), m.PublishTime(), m.Key()))
	}
	return ids
}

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
		return []pulsar.Message{answerOf(reader.Next(testkit.Context(t))).must(t)}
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
	client, admin, namespace := s.client(), s.stockAdmin(), *answerOf(utils.GetNamespaceName("public/default")).must(t)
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
	status := func() utils.OffloadProcessStatus { return answerOf(topics.OffloadStatus(adminName("t"))).must(t) }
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
	for _, ledger := range answerOf(topics.GetInternalStats(adminName("t"))).must(t).Ledgers {
		offloaded = append(offloaded, ledger.Offloaded)
	}
	wantSame(t, offloaded, []bool{true, true, false, false})

	// While both tiers have a ledger, either will do.
	place.Fail(s3test.Hung)
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), testkit.Numbered(0, 35)...)
}

func TestOffloadStoreThatFailsBlocksNeitherPublishingNorTheTail(t *testing.T) {
	for name, fault := range map[string]s3test.Fault{"down": s3test.Down, "hung": s3test.Hung, "busy": s3test.Answering(http.StatusServiceUnavailable, "SlowDown")} {
		t.Run(name, func(t *testing.T) {
			s, place := startOffloading(t, "--memory-budget", "16MiB", "--ledger-max-entries", "20", "--dedup", "on", "--offload-size", "0", "--ttl", "1h")
			client, history := s.client(), padded(40, 100<<10)
			producer := client.Producer(unbatched("t"))
			answerOf(producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte(history[0]), DeliverAfter: 10 * time.Millisecond})).must(t)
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
			tail := answerOf(client.Subscribe(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "tail"})).must(t)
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

func TestOffloadToADirectoryWaitsWhileThatIsNotMounted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mount")
	s := startServer(t, "--offload-url", "file://"+dir, "--sweep-every", "100ms")
	s.cli(lines(0, 3), "produce", "t")
	s.tryCLI("", "topic", "offload", "t")
	testkit.Must(t, errors.Join(os.Rename(dir, dir+"ed"), os.Mkdir(dir, 0o700)))
	s.killAndRestart()
	s.cli("", "policy", "set", "t", "offload-lag", "0")
	s.awaitStats("t", "is not mounted")

	// Only an empty directory can be removed.
	testkit.Must(t, errors.Join(os.Remove(dir), os.Rename(dir+"ed", dir)))
	s.offloadAll("t")
	wantText(t, s.cli("", "consume", "t", "--from", "earliest", "--exit-at-end"), lines(0, 3))
}

func TestOffloadDestinationThatFailsHoldsUpNoOther(t *testing.T) {
	for name, fault := range map[string]s3test.Fault{"hung": s3test.Hung, "forbidden": s3test.Answering(http.StatusForbidden, "AccessDenied")} {
		t.Run(name, func(t *testing.T) {
			place := s3test.New(t)
			s := startServer(t, append(storeFlags(place), "--offload-allow", place.URL()+"/unwell", "--offload-lag", "0", "--sweep-every", "100ms", "--topic-idle-after", "100ms")...)
			place.Fail(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if strings.Contains(r.URL.String(), "unwell") {
					fault(w, r, server)
				} else {
					server.ServeHTTP(w, r)
				}
			})
			client := s.client()
			for n := range 12 {
				producer := client.Producer(unbatched(fmt.Sprint(n)))
				pulsartest.Publish(t, producer, "a")
				producer.Close()
			}
			s.awaitMetric("varve_topics", 0)
			s.setPolicy(ofNamespace, "offload-to", place.URL()+"/unwell")
			s.setPolicy("persistent/public/default/0", "offload-to", place.URL())
			for n := 1; n < 12; n++ {
				s.wantExchanges([]exchange{done("PUT", fmt.Sprintf("/admin/v2/persistent/public/default/%d/offload", n), `{"ledgerId":1000000,"entryId":0}`)})
			}
			s.setPolicy("persistent/public/default/0", "offload-size", "0")
			s.awaitMetric("varve_offload_verified_ledgers_total", 1)
			if name == "hung" {
				wantSame(t, s.metric(`varve_offload_failures_total{operation="put"}`), 0)
				return
			}
			s.setPolicy(ofNamespace, "offload-to", "none")
			s.awaitMetric("varve_offload_verified_ledgers_total", 12)
		})
	}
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

func TestOffloadedMessageThatIsNotDueIsNoOldBacklog(t *testing.T) {
	s, place := startOffloading(t)
	client := s.client()
	client.Consumer(receipted(pulsar.Shared)).Close()
	producer := client.Producer(unbatched("t"))
	for range 2 {
		answerOf(producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte("a"), DeliverAfter: time.Hour})).must(t)
	}
	aged := time.Now().Add(1100 * time.Millisecond)
	producer.Close()
	s.offloadAll("t")
	place.Fail(s3test.Down)
	s.setPolicy(ofNamespace, "backlog-age", "1s,then=reject")
	testkit.Eventually(t, "they were stored over a second ago", func() bool { return time.Now().After(aged) })
	pulsartest.Publish(t, client.Producer(unbatched("t")), "b")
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

func TestOffloadGoesOnlyWhereTheOperatorAllows(t *testing.T) {
	dir := t.TempDir()
	s, place := startOffloading(t, "--offload-allow", "file://"+dir)
	wantRefusals(t, s.tryCLI, 1,
		[2]string{"policy set public/default offload-to s3://elsewhere", "not within the broker's --offload-url or --offload-allow"},
		[2]string{"policy set public/default offload-to file://" + dir + "/../x", "a .."})
	wantRefusals(t, s.tryCLI, 3, [2]string{"topic offload absent", "does not exist"})
	s.wantExchanges([]exchange{
		{"POST", namespaceRoute + "/offloadPolicies", `{"s3ManagedLedgerOffloadBucket":"elsewhere"}`, 412, "not within"},
		{"POST", namespaceRoute + "/offloadPolicies", `{"s3ManagedLedgerOffloadServiceEndpoint":"http://127.0.0.1:1"}`, 412, "another endpoint"},
		{"POST", namespaceRoute + "/offloadPolicies", `{"managedLedgerOffloadDriver":"azureblob"}`, 412, "managedLedgerOffloadDriver"},
		{"POST", namespaceRoute + "/offloadPolicies", `{"managedLedgerOffloadThresholdInBytes":"x"}`, 412, "managedLedgerOffloadThresholdInBytes"},
	})
	for i, to := range []string{"none", place.URL() + "/acme", "file://" + dir + "/acme"} {
		s.cli("", "policy", "set", "public/default", "offload-to", to)
		s.cli(lines(i, i+1), "produce", "t")
		s.offloadAll("t")
	}
	if files, _ := filepath.Glob(dir + "/acme/*/public/default/t/*.ledger"); len(files) != 1 || len(place.Keys()) != 2 || !strings.HasPrefix(place.Keys()[0], "acme/") {
		t.Fatalf("the objects are %v and %v", place.Keys(), files)
	}
	wantText(t, s.cli("", "consume", "t", "--from", "earliest", "--exit-at-end"), lines(0, 3))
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
	id := answerOf(client.Producer(unbatched(second)).Send(t.Context(), &pulsar.ProducerMessage{
		Payload: []byte{0xff}, Key: "k", Properties: map[string]string{"p": "v"}, EventTime: time.UnixMilli(1500),
	})).must(t)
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

func TestOffloadSettingsThatAreWrongAreReportedAtStart(t *testing.T) {
	place := s3test.New(t)
	start := func(flags ...string) outcome {
		result := run(t, command(t, append([]string{"standalone", "--data-dir", t.TempDir(), "--pulsar-addr", anyPort, "--http-addr", anyPort, "--grpc-addr", anyPort}, flags...)...), "")
		result.stderr = result.stderr[max(strings.LastIndex(result.stderr, "varve: "), 0):]
		return result
	}
	start("--offload-url", "s3://absent", "--offload-endpoint", place.Endpoint).wantRefusal(t, "has no bucket absent")
	start("--offload-url", "history").wantRefusal(t, "--offload-url", "s3://BUCKET/PREFIX")
	start("--offload-url", "file:///dev/null/x").wantRefusal(t, "not a directory")
	start("--offload-url", place.URL(), "--offload-endpoint", "127.0.0.1:1").wantRefusal(t, "--offload-endpoint", "http://")
	keyless := command(t, append([]string{"offload", "inspect"}, storeFlags(place)...)...)
	keyless.Env = append(keyless.Env, "AWS_SECRET_ACCESS_KEY=")
	run(t, keyless, "").wantRefusal(t, "AWS_SECRET_ACCESS_KEY", "--offload-instance-role")

	s := startServer(t)
	start("--offload-url", place.URL(), "--offload-endpoint", "http://"+s.http).wantRefusal(t, "check the endpoint")
	s.cli("a\n", "produce", "t")
	s.tryCLI("", "topic", "offload", "t").wantRefusal(t, "no --offload-url")
}
