package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func (c *cluster) addBookie() *bookieProcess {
	b := c.newRackedBookie()
	b.restart()
	for _, broker := range c.brokers {
		broker.awaitStatus(b.address)
	}
	return b
}

func TestDecommissioningADeadBookieRepairsWhatCanBe(t *testing.T) {
	inParallel(t)
	c := startCluster(t, 1)
	broker, client := c.brokers[0], c.client()
	for _, topic := range []string{"closed", "open"} {
		publishEach(t, client, topic, 0, 50)
	}
	broker.cli("", "topic", "unload", "closed")
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "open", SubscriptionName: "s", SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest, AckWithResponse: true})
	testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 20)[19]))
	consumer.Close()
	before := broker.repairReport()
	broker.cli("", "namespace", "create", "public/frail")
	broker.cli("", "policy", "set", "public/frail", "quorum", "1/1/1")
	publishEach(t, client, "public/frail/single", 0, 50)
	victim := c.bookies[slices.IndexFunc(c.bookies, func(b *bookieProcess) bool { return broker.repairReport().of(b).Ledgers > before.of(b).Ledgers })]
	refused := broker.tryCLI("", "cluster", "status", "--safe-to-stop", victim.address)
	refused.wantRefusal(t, "not safe to stop bookie "+victim.address)
	wantParts(t, refused.stdout, "public/frail/single would be left with 0 of its 1 copies")

	victim.kill()
	broker.tryCLI("", "bookie", "decommission", victim.address).wantRefusal(t, "too few bookies would remain", "start another bookie")
	c.addBookie()
	victim.restart()
	victim.stop() // Its lease would otherwise have to run out.
	wantParts(t, broker.cli("", "bookie", "decommission", victim.address, "--dry-run"), "may have the only copies", "public/frail/single")
	broker.cli("", "bookie", "decommission", victim.address, "--no-wait")
	testkit.Eventually(t, "it is waited for", func() bool { return strings.Contains(broker.repairReport().of(victim).Waiting, "--give-up") })
	ended := broker.tryCLI("", "bookie", "decommission", victim.address, "--give-up")
	if wantParts(t, ended.stdout, "is decommissioned. Keep its disk", "public/frail/single", "does not answer"); ended.exitCode != 1 {
		t.Errorf("it ends with %+v", ended)
	}
	status := broker.tryCLI("", "repair", "status")
	status.wantRefusal(t, "accept-loss")
	broker.awaitStatus("`varve repair status` lists their topics")

	wantParts(t, broker.cli("", "repair", "accept-loss", "public/frail/single"), "Given up", "public/frail/single")
	broker.cli("after\n", "produce", "public/frail/single")
	wantParts(t, broker.decoded("public/frail/single"), "after\n")
	wantParts(t, broker.cli("", "repair", "status"), "Gaps that topics go on without", "public/frail/single")

	for _, topic := range []string{"closed", "open"} {
		broker.cli("", "topic", "unload", topic)
	}
	for _, original := range c.bookies[:3] {
		if original != victim {
			original.kill()
		}
	}
	wantText(t, broker.decoded("closed"), lines(0, 50))
	wantText(t, broker.decoded("open"), lines(0, 50))
	wantParts(t, broker.cli("", "topic", "stats", "open"), "30")
}

func TestClusterHealsWithNoCommand(t *testing.T) {
	inParallel(t)
	c := startCluster(t, 1, "--repair-after", "2s", "--ledger-max-entries", "40")
	broker, client := c.brokers[0], c.client()
	publishEach(t, client, "t", 0, 100)
	broker.cli("what will rot\n", "produce", "other")

	// Copies that a bookie was away for are filled in, in the open ledger too.
	c.bookies[0].stop()
	publishEach(t, client, "t", 100, 150)
	broker.tryCLI("", "cluster", "status", "--safe-to-stop", c.bookies[1].address).wantRefusal(t, "not safe")
	c.bookies[0].address = freeAddress(t)
	c.bookies[0].restart()
	broker.awaitFullStrength(3)
	testkit.Eventually(t, "it is safe", func() bool {
		return broker.tryCLI("", "cluster", "status", "--safe-to-stop", c.bookies[1].address).exitCode == 0
	})

	// A new disk at the same address is refilled.
	c.bookies[1].stop()
	testkit.Must(t, os.RemoveAll(c.bookies[1].dir))
	c.bookies[1].restart()
	broker.awaitFullStrength(3)
	broker.awaitStatus("Healthy")

	// Rot, and a file cut short, are mended.
	c.bookies[2].stop()
	rot(t, c.bookies[2].dir, "what will rot")
	c.bookies[2].restart()
	broker.succeed("bookie", "scrub")
	c.bookies[2].log.Await(t, "a segment is damaged")
	broker.awaitFullStrength(3)
	c.bookies[0].kill()
	truncateLog(t, c.bookies[0].dir)
	c.bookies[0].restart()
	c.bookies[0].log.Await(t, "the log has lost records")
	broker.awaitFullStrength(3)

	// One that stays away is replaced by a spare.
	spare := c.addBookie()
	c.bookies[1].stop()
	broker.awaitRepair("no ledger names it", func(r repairReport) bool { return r.of(c.bookies[1]).Ledgers == 0 && r.UnderReplicated == 0 })
	publishEach(t, client, "t", 150, 160)
	broker.cli("", "topic", "unload", "t")
	broker.awaitFullStrength(4)
	for _, sole := range []*bookieProcess{spare, c.bookies[2], c.bookies[0]} {
		others := slices.DeleteFunc([]*bookieProcess{spare, c.bookies[2], c.bookies[0]}, func(b *bookieProcess) bool { return b == sole })
		others[0].kill()
		others[1].kill()
		testkit.Eventually(t, "one bookie has it all", func() bool {
			return broker.tryCLI("", "consume", "t", "--from", "earliest", "-e").stdout == lines(0, 160)
		})
		others[0].restart()
		others[1].restart()
	}
}

func TestGrowingAndShrinking(t *testing.T) {
	inParallel(t)
	c := startCluster(t, 1, "--ledger-max-entries", "10", "--lease", "2s", "--repair-after", "2s")
	broker, client := c.brokers[0], c.client()
	publishEach(t, client, "t", 0, 400)
	wantText(t, broker.decoded("t"), lines(0, 400))
	broker.tryCLI("", "bookie", "decommission", c.bookies[0].address).wantRefusal(t, "too few bookies would remain")
	broker.tryCLI("", "bookie", "decommission", "nowhere:1").wantRefusal(t, "there is no bookie")

	c.addBookie()
	broker.succeed("bookie", "rebalance")
	report := broker.repairReport()
	for _, b := range c.bookies {
		if share := report.of(b).Ledgers; share < 27 || share > 34 {
			t.Errorf("a bookie has %d of %d ledgers: %+v", share, report.Ledgers, report.Bookies)
		}
	}

	leaving := c.bookies[0]
	broker.cli("", "bookie", "decommission", leaving.address, "--no-wait")
	broker.tryCLI("", "bookie", "decommission", c.bookies[1].address).wantRefusal(t, "too few bookies would remain")
	// Whichever leads, the work outlasts it.
	for _, b := range c.brokers {
		b.kill()
		b.restart()
	}
	wantParts(t, broker.succeed("bookie", "decommission", leaving.address), "can be stopped")
	if left := broker.repairReport().of(leaving); left.Ledgers > 0 || left.HeldBytes > 0 {
		t.Errorf("it still has %+v", left)
	}
	wantParts(t, broker.cli("", "cluster", "status", "--safe-to-stop", leaving.address), "It is safe")
	leaving.stop()
	broker.awaitStatus("Healthy")
	broker.awaitFullStrength(4)
	publishEach(t, client, "t", 400, 410)
	wantText(t, broker.decoded("t"), lines(0, 410))

	wantParts(t, broker.cli("", "cluster", "status", "--safe-to-stop", broker.pulsar), "It is safe to stop broker")
	whole := broker.tryCLI("", "cluster", "status", "--safe-to-stop", "127.0.0.1")
	if whole.wantRefusal(t, "not safe"); strings.Count(whole.stdout, "\n") < 3 {
		t.Errorf("the risks of stopping everything are only:\n%s", whole.stdout)
	}
	broker.tryCLI("", "cluster", "status", "--safe-to-stop", "elsewhere").wantRefusal(t, "no broker, bookie or member")
}
