package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestGeoWaitingCoversAllThatAMoveNeeds(t *testing.T) {
	inParallel(t)
	a, b := startSite(t, "a", "--topic-idle-after", "1s"), startSite(t, "b")
	wantAfterWaiting := func(messages float64) {
		t.Helper()
		a.cli("", "geo", "status", "--wait", testkit.Patience.String())
		wantSame(t, b.metric("varve_published_messages_total"), messages)
	}
	for i := range 10 {
		a.publish(fmt.Sprint("idle", i), "0")
	}
	a.awaitMetric("varve_topics", 0)
	a.link(b, "--one-way")
	wantAfterWaiting(10)

	b.inlet.Cut()
	a.publish("t", testkit.Numbered(0, 10)...)
	a.kill()
	b.inlet.Heal()
	a.start()
	wantAfterWaiting(20)

	consumer := a.replicatedConsumer(pulsar.Exclusive)
	for _, scope := range [][]string{nil, {"t"}} {
		b.awaitStats("t", `"isReplicated":true`)
		ackAll(t, consumer, pulsartest.Take(t, consumer, 5))
		a.cli("", append([]string{"geo", "status", "--wait", testkit.Patience.String()}, scope...)...)
		wantParts(t, b.statsOf("t"), fmt.Sprintf(`"msgBacklog":%d,`, 5-5*len(scope)))
	}
}

func TestGeoANewClusterTakesALostOnesName(t *testing.T) {
	inParallel(t)
	a, b := startSite(t, "a", "--topic-idle-after", "1s"), startSite(t, "b")
	hasEmpty := func() bool { return strings.Contains(b.cli("", "topic", "list"), "empty") }
	a.link(b, "--one-way")
	a.cli("", "topic", "create", "empty", "--partitions", "2")
	const topics = 50
	for i, client := 0, a.client(); i < topics; i++ {
		producer := client.Producer(unbatched(fmt.Sprint("t", i)))
		pulsartest.Publish(t, producer, "0")
		producer.Close()
	}
	testkit.Eventually(t, "the empty topic appears", hasEmpty)
	a.awaitMetric("varve_topics", 0)
	b.kill()
	b = startSite(t, "b")
	a.cli("", "geo", "unlink", "public/default", "b")
	a.link(b, "--one-way")
	a.cli("", "geo", "status", "--wait", testkit.Patience.String())
	wantSame(t, b.metric("varve_published_messages_total"), topics)
	testkit.Eventually(t, "the empty topic appears again", hasEmpty)
}

func TestGeoARestoredSenderStalls(t *testing.T) {
	inParallel(t)
	a, b, backup := startSite(t, "a"), startSite(t, "b"), t.TempDir()
	a.link(b, "--one-way")
	a.publish("t", "0")
	settle("t", a)
	a.stop()
	testkit.Must(t, os.CopyFS(backup, os.DirFS(a.dir)))
	a.start()
	a.publish("t", "1", "2")
	settle("t", a)
	a.stop()
	testkit.Must(t, os.RemoveAll(a.dir))
	testkit.Must(t, os.CopyFS(a.dir, os.DirFS(backup)))

	// It gets further than it was before it hears from the other.
	b.inlet.Cut()
	a.start()
	a.publish("t", "3", "4", "5")
	a.awaitLinks("NOT MOVING", "the link is stalled")
	a.unload()
	b.inlet.Heal()
	a.awaitLinks("3 messages", "would take these for repeats")
	a.unload()
	a.awaitLinks("3 messages", "would take these for repeats")
	wantParts(t, a.cli("", "geo", "unlink", "public/default", "b", "--dry-run"), "Leaves 3 messages unsent to b", fullNamePrefix+"t|3 messages")
	wantParts(t, b.cli("", "geo", "forget", "t", "a", "--dry-run"), "Forgets the last position")
	b.cli("", "geo", "forget", "t", "a")
	settle("t", a)
	pulsartest.WantPayloads(t, b.client().ReadAll("t"), testkit.Numbered(0, 6)...)
}

func TestGeoTellsARebuiltClusterFromAnImpostor(t *testing.T) {
	inParallel(t)
	older, newer, b := startSite(t, "a"), startSite(t, "a"), startSite(t, "b")
	older.link(b, "--one-way")
	older.publish("t", "0", "1")
	settle("t", older)
	newer.link(b, "--one-way")
	newer.publish("t", "2")
	settle("t", newer)

	older.publish("t", "3")
	older.awaitLinks("1 message", "would take these for repeats", "varve geo forget")
	newer.kill()
	testkit.Must(t, os.RemoveAll(newer.dir))
	testkit.Eventually(t, "it is forgotten", func() bool { return b.tryCLI("", "geo", "forget", "t", "a").exitCode == 0 })
	settle("t", older)
	pulsartest.WantPayloads(t, b.client().ReadAll("t"), testkit.Numbered(0, 4)...)
	b.tryCLI("", "geo", "forget", "t", "c").wantRefusal(t, "nothing from cluster c")
}

func TestGeoASuccessorHearsOfTheLostClustersAcks(t *testing.T) {
	a, b := startLinked(t)
	consumer := b.replicatedConsumer(pulsar.Shared)
	a.publish("t", testkit.Numbered(0, 10)...)
	ackAll(t, consumer, pulsartest.Take(t, consumer, 10), "4")
	a.awaitBacklog(1)
	consumer.Close()
	b.kill()
	a.cli("", "geo", "unlink", "public/default", "b")
	b = startSite(t, "b")
	a.link(b)
	settle("t", a)
	b.wantBacklog("4")
}

func TestGeoOfAClusterWithStalledBookies(t *testing.T) {
	c := startCluster(t, 1, "--cluster", "east")
	east, west := c.brokers[0], startSite(t, "west")
	east.cli("", "geo", "link", "public/default", "--to-admin-url", west.http, "--one-way")
	consumer := c.client().Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", Type: pulsar.Shared, ReplicateSubscriptionState: true})
	east.publish("t", testkit.Numbered(0, 5)...)
	messages := pulsartest.Take(t, consumer, 5)
	west.awaitBacklog(5)
	for _, b := range c.bookies {
		b.freeze()
	}
	// Acknowledgements travel although none of them can be saved.
	for i, message := range messages {
		testkit.Must(t, consumer.Ack(message))
		west.awaitBacklog(4 - i)
	}
	for _, b := range c.bookies {
		b.signal(syscall.SIGCONT)
	}

	west.kill()
	east.publish("t", testkit.Numbered(0, 10)...)
	for _, b := range c.brokers {
		wantSame(t, strings.Count(b.cli("", "geo", "status"), "10 messages"), 2)
	}
}
