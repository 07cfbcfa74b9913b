package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/s3test"
)

func TestGeoMeshKeepsEachOriginsOrderAndTargets(t *testing.T) {
	a, b := startLinked(t)
	c := startSite(t, "c")
	wantParts(t, a.link(c), "a: reaches c at pulsar://", "c: tenant public may use c and a", "c: replicates public/default to a")
	b.link(c)
	sites, producers := []*site{a, b, c}, []pulsar.Producer{}
	for _, s := range sites {
		producers = append(producers, s.client().Producer(inBatchesOf(7, "t")))
	}
	for round := range 10 {
		for i, s := range sites {
			pulsartest.Publish(t, producers[i], labelled(s.name, round*20, round*20+20)...)
		}
	}
	send(t, producers[0], &pulsar.ProducerMessage{Payload: []byte("local"), DisableReplication: true})
	send(t, producers[0], &pulsar.ProducerMessage{Payload: []byte("to c"), ReplicationClusters: []string{"c"}})
	settle("t", a, b, c, a, b)

	each := [][]string{labelled("a", 0, 200), labelled("b", 0, 200), labelled("c", 0, 200)}
	wantInterleaving(t, a.client().ReadAll("t"), append(each, []string{"local"}, []string{"to c"})...)
	wantInterleaving(t, b.client().ReadAll("t"), each...)
	wantInterleaving(t, c.client().ReadAll("t"), append(each, []string{"to c"})...)
	wantSame(t, a.metric(`varve_replicated_messages_total{direction="out",remote_cluster="c"}`), 201)
	wantSame(t, c.metric(`varve_replicated_messages_total{direction="in",remote_cluster="a"}`), 201)
	wantSame(t, b.metric(`varve_replication_backlog_entries{remote_cluster="a"}`), 0)
}

func TestGeoMessagesArriveAsTheyWere(t *testing.T) {
	inParallel(t)
	a, b := startSite(t, "a"), startSite(t, "b")
	a.publish("t", "before the link")
	a.link(b, "--one-way")
	b.publish("t", "stays")

	client, happened := a.client(), time.UnixMilli(1_700_000_000_000)
	// As a message that was consumed from Pulsar and published again has.
	properties := map[string]string{"colour": "red", "__MSG_PROP_REPL_SOURCE_POSITION": "1:1"}
	large := bytes.Repeat([]byte("0123456789"), 100_000)
	for _, options := range []pulsar.ProducerOptions{
		{Topic: "t", CompressionType: pulsar.ZSTD},
		{Topic: "t", DisableBatching: true},
		{Topic: "t", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 100_000},
	} {
		send(t, client.Producer(options), &pulsar.ProducerMessage{Payload: large, Key: "k", OrderingKey: "o", Properties: properties, EventTime: happened})
	}
	send(t, client.Producer(unbatched("t")), &pulsar.ProducerMessage{Payload: []byte("later"), DeliverAfter: time.Hour})
	settle("t", a)

	originals := a.client().ReadAll("t")
	copies := slices.DeleteFunc(b.client().ReadAll("t"), func(m pulsar.Message) bool { return string(m.Payload()) == "stays" })
	wantSame(t, [2]int{len(originals), len(copies)}, [2]int{5, 5})
	describe := func(m pulsar.Message) string {
		own := maps.Clone(m.Properties())
		delete(own, "__MSG_PROP_REPL_SOURCE_POSITION")
		return fmt.Sprint(m.Key(), m.OrderingKey(), own, m.EventTime(), m.PublishTime(), m.ProducerName(), m.ID().BatchSize())
	}
	for i, m := range copies {
		wantSame(t, describe(m), describe(originals[i]))
		wantSame(t, [3]any{bytes.Equal(m.Payload(), originals[i].Payload()), m.GetReplicatedFrom(), originals[i].IsReplicated()}, [3]any{true, "a", false})
	}
	wantSame(t, len(copies[0].Properties()), 0)
	b.client().Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", Type: pulsar.Shared})
	b.awaitStats("t", `"msgDelayed":1`)
	wantParts(t, b.cli("", "geo", "status"), "Nothing is replicated")
}

func TestGeoStoresOnceThroughLostReceiptsAndFailovers(t *testing.T) {
	for _, dedup := range []string{"on", "off"} {
		t.Run("dedup "+dedup, func(t *testing.T) {
			a, b := startLinked(t)
			a.setPolicy(ofNamespace, "dedup", dedup)
			b.setPolicy(ofNamespace, "dedup", dedup)
			client := a.client()
			p, q := client.Producer(unbatched("t")), client.Producer(unbatched("t"))
			publish := func(first, end int) {
				for n := first; n < end; n += 10 {
					pulsartest.Publish(t, p, labelled("p", n, n+10)...)
					pulsartest.Publish(t, q, labelled("q", n, n+10)...)
				}
			}
			publish(0, 100)
			settle("t", a)
			b.inlet.LoseAnswers()
			publish(100, 300)
			b.awaitMetric("varve_published_messages_total", 600)
			b.unload()
			publish(300, 500)
			p.Close()
			q.Close()
			a.kill()
			b.killAndRestart()
			b.inlet.Heal()
			// No client asks for the topic.
			a.start()
			b.awaitMetric("varve_published_messages_total", 400)
			settle("t", a, b)
			for _, s := range []*site{a, b} {
				wantInterleaving(t, s.client().ReadAll("t"), labelled("p", 0, 500), labelled("q", 0, 500))
			}
		})
	}
}

func TestGeoOutlastsTheOwnerOnEitherSide(t *testing.T) {
	c := startCluster(t, 1, "--cluster", "east")
	west := startSite(t, "west")
	west.cli("", "geo", "link", "public/default", "--to-admin-url", c.brokers[0].http)
	for _, b := range c.brokers {
		b.setPolicy(ofNamespace, "dedup", "on") // For the client's own resends.
	}
	options := unbatched("t")
	options.SendTimeout = -1
	fromEast, waitEast := sendAll(t, c.client().Producer(options), labelled("e", 0, 5000))
	_, waitWest := sendAll(t, west.client().Producer(options), labelled("w", 0, 5000))
	testkit.Eventually(t, "some are confirmed", func() bool { return fromEast.Load() > 0 })
	owner, other := c.owner("t")
	owner.kill()
	testkit.Must(t, waitEast())
	testkit.Must(t, waitWest())
	settle("t", west, &site{server: other})
	for _, s := range []*server{other, west.server} {
		wantInterleaving(t, s.client().ReadAll("t"), labelled("e", 0, 5000), labelled("w", 0, 5000))
	}
	wantParts(t, other.cli("", "geo", "status"), "west", "up to date")
}

func TestGeoBacklogOutlivesEveryCleanup(t *testing.T) {
	a, b := startLinked(t, "--sweep-every", "100ms", "--topic-idle-after", "1s", "--ledger-max-entries", "5", "--retention", "none")
	b.cli("", "subscription", "create", "t", "s")
	for _, policy := range [][2]string{{"retention", "none"}, {"ttl", "1s"}, {"delete-inactive", "1s"}} {
		a.setPolicy(ofNamespace, policy[0], policy[1])
	}
	b.inlet.Cut()
	a.publish("t", testkit.Numbered(0, 20)...)
	// This one is used later and has nothing to send, so its going shows that the other's time has come too.
	a.client().Producer(unbatched("idle")).Close()
	testkit.Eventually(t, "the idle topic is deleted", func() bool { return !strings.Contains(a.cli("", "topic", "list"), "idle") })
	a.awaitLinks("20 messages", "stalled: cluster b does not answer", "public/default/t")
	a.tryCLI("", "topic", "delete", "t").wantRefusal(t, "yet to reach cluster b")
	wantSame(t, a.metric(`varve_replication_stalled_topics{remote_cluster="b"}`), 1)
	if age := a.metric(`varve_replication_delay_seconds{remote_cluster="b"}`); age < 1 {
		t.Errorf("the delay is %v s", age)
	}

	b.inlet.Heal()
	wantText(t, b.cli("", "consume", "t", "-s", "s", "-n", "20"), lines(0, 20))
	a.awaitLinks("0 messages", "up to date")
	b.awaitLinks("0 messages", "up to date")
	testkit.Eventually(t, "it is deleted once it has been sent", func() bool { return !strings.Contains(a.cli("", "topic", "list"), "default/t") })

	// Its successor's positions come after its own.
	a.setPolicy(ofNamespace, "delete-inactive", "off")
	a.setPolicy(ofNamespace, "retention", "forever")
	a.setPolicy(ofNamespace, "ttl", "none")
	a.publish("t", "20")
	settle("t", a)
	a.cli("", "geo", "unlink", "public/default", "b")
	b.cli("", "geo", "unlink", "public/default", "a")
	a.publish("t", "21")
	wantParts(t, a.cli("", "geo", "status", "t"), "Nothing is replicated")
	pulsartest.WantPayloads(t, a.client().ReadAll("t")[1:], "21")
	pulsartest.WantPayloads(t, b.client().ReadAll("t"), testkit.Numbered(0, 21)...)
}

func TestOffloadedBacklogIsReplicated(t *testing.T) {
	a, b := startLinked(t, append(storeFlags(s3test.New(t)), "--offload-lag", "0", "--sweep-every", "100ms", "--ledger-max-entries", "30")...)
	b.inlet.Cut()
	a.publish("t", testkit.Numbered(0, 100)...)
	a.offloadAll("t")
	a.stop()
	b.inlet.Heal()
	a.start()
	b.awaitMetric("varve_published_messages_total", 100)
	pulsartest.WantPayloads(t, b.client().ReadAll("t"), testkit.Numbered(0, 100)...)
}

func TestGeoShapesFollow(t *testing.T) {
	a, b := startLinked(t)
	b.setPolicy(ofNamespace, "auto-create-topics", "partitions=3")
	awaitShape := func(topic, want string) {
		t.Helper()
		testkit.Eventually(t, topic+" has "+want, func() bool {
			_, reply := b.request("GET", topicsRoute+topic+"/partitions", "")
			return reply == `{"partitions":`+want+`}`
		})
	}
	a.publish("plain", testkit.Numbered(0, 10)...)
	a.cli("", "topic", "create", "empty")
	a.cli("", "topic", "create", "parts", "--partitions", "2")
	awaitShape("empty", "0")
	awaitShape("parts", "2")
	settle("plain", a)
	b.stop()
	a.wantExchanges([]exchange{done("POST", topicsRoute+"parts/partitions", "4")})
	a.publish("parts", testkit.Numbered(0, 40)...)
	b.start()
	settle("parts", a)
	awaitShape("parts", "4")
	awaitShape("plain", "0")
	for topic, count := range map[string]int{"plain": 10, "parts": 40} {
		pulsartest.Take(t, b.client().Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s"}), count)
	}

	// Each side makes the same name its own way while they are apart.
	a.inlet.Cut()
	b.inlet.Cut()
	a.publish("both", "kept")
	b.cli("", "topic", "create", "both", "--partitions", "2")
	b.cli("", "topic", "delete", "empty")
	b.inlet.Heal()
	a.awaitLinks("1 message", "has 2 partitions in cluster b, and none here")
	b.cli("", "topic", "delete", "both")
	settle("both", a)
	pulsartest.WantPayloads(t, b.client().ReadAll("both"), "kept")
	if listed := b.cli("", "topic", "list"); strings.Contains(listed, "empty") {
		t.Errorf("a topic that was deleted has come back:\n%s", listed)
	}
}

func TestGeoWaitsForARemoteThatRefusesOrHolds(t *testing.T) {
	a, b := startLinked(t)
	b.cli("", "subscription", "create", "t", "s")
	b.setPolicy(ofNamespace, "max-message-size", "1KiB")
	payloads := []string{"0", strings.Repeat("1", 4000), "2"}
	a.publish("t", payloads...)
	a.awaitLinks("2 messages", "cluster b refuses", "max-message-size")
	b.setPolicy(ofNamespace, "max-message-size", "none")
	settle("t", a)

	b.setPolicy(ofNamespace, "backlog-size", "1KiB")
	b.awaitStats("t", "overQuotaReason")
	a.publish("t", "3")
	a.awaitLinks("1 message", "cluster b refuses", "backlog-size")
	wantText(t, b.cli("", "consume", "t", "-s", "s", "-n", "4"), strings.Join(append(payloads, "3\n"), "\n"))
}

func TestGeoRateLimitsALink(t *testing.T) {
	a, b := startLinked(t)
	a.setPolicy(ofNamespace, "replication-rate", "messages=50")
	began := time.Now()
	a.publish("t", testkit.Numbered(0, 150)...)
	b.awaitMetric("varve_published_messages_total", 150)
	wantNoFasterThan(t, began, 1500*time.Millisecond)
}
