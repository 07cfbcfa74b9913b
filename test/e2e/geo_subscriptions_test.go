package e2e

import (
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestGeoASlowConsumerMovesWithNoGapOrRepeat(t *testing.T) {
	a, b := startLinked(t, "--ledger-max-entries", "40")
	consumer := a.replicatedConsumer(pulsar.Exclusive)
	a.publish("t", testkit.Numbered(0, 300)...)
	b.awaitBacklog(300)
	testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 200)[199]))
	b.awaitBacklog(100)
	consumer.Close()
	a.kill()
	b.killAndRestart()
	wantParts(t, b.cli("", "subscription", "list", "t"), "replicated")
	b.wantBacklog(testkit.Numbered(200, 300)...)

	// And back again.
	a.start()
	a.awaitBacklog(0)
}

func TestGeoOnlyWhatWasAcknowledgedIsSkipped(t *testing.T) {
	a, b := startLinked(t)
	consumer := a.replicatedConsumer(pulsar.Shared)
	// Apart, each puts its own first.
	a.inlet.Cut()
	b.inlet.Cut()
	a.publish("t", labelled("a", 0, 20)...)
	fromB := b.client().Producer(unbatched("t"))
	pulsartest.Publish(t, fromB, labelled("b", 0, 10)...)
	send(t, fromB, &pulsar.ProducerMessage{Payload: []byte("only in b"), DisableReplication: true})
	pulsartest.Publish(t, fromB, labelled("b", 10, 20)...)
	a.inlet.Heal()
	ackAll(t, consumer, pulsartest.Take(t, consumer, 40), "a0", "a7", "b3", "b19")
	consumer.Close()
	// They are told of after a restart, with no client to load the topic.
	a.killAndRestart()
	b.inlet.Heal()
	b.wantBacklog("a0", "a7", "b3", "b19", "only in b")
	a.awaitBacklog(0)
}

func TestGeoAnAckMayComeBeforeItsMessage(t *testing.T) {
	a, b := startLinked(t)
	c := startSite(t, "c")
	c.link(a, "--one-way")
	consumer := a.replicatedConsumer(pulsar.Shared)
	c.publish("t", labelled("c", 0, 5)...)
	a.publish("t", "a0")
	b.awaitBacklog(1)
	messages := pulsartest.Take(t, consumer, 6)
	ackAll(t, consumer, messages, "c2", "a0")
	ackAll(t, consumer, messages, "c2")
	b.awaitBacklog(0)
	b.killAndRestart()
	c.link(b, "--one-way")
	settle("t", c)
	b.wantBacklog("c2")
}

func TestGeoExpiryAndEvictionStayAtHome(t *testing.T) {
	a, b := startLinked(t)
	a.cli("", "subscription", "create", "t", "s")
	a.publish("t", "expired")
	a.setPolicy(ofNamespace, "ttl", "1s")
	a.awaitBacklog(0)
	a.setPolicy(ofNamespace, "ttl", "none")
	a.unload()
	// It is replicated only now.
	a.cli("", "subscription", "replicate", "t", "s")
	b.awaitBacklog(1)

	evicted := strings.Repeat("evicted", 1000)
	a.setPolicy(ofNamespace, "backlog-size", "1KiB,then=evict")
	a.publish("t", evicted)
	a.awaitBacklog(0)
	a.publish("t", "acknowledged")
	b.awaitBacklog(3)
	wantText(t, a.cli("", "consume", "t", "-s", "s", "-n", "1"), "acknowledged\n")
	b.wantBacklog("expired", evicted)
}

func TestGeoANewSubscriptionAcknowledgesNothing(t *testing.T) {
	a, b := startLinked(t)
	a.publish("t", "history")
	settle("t", a)
	a.cli("", "subscription", "create", "t", "s", "--replicated")
	b.awaitBacklog(0)
	b.cli("", "subscription", "delete", "t", "s")
	a.publish("t", "owed", "seen")
	settle("t", a)

	// Made again at b's end, it is past what a's consumer is owed.
	b.cli("", "subscription", "create", "t", "s", "--replicated")
	b.publish("t", "taken")
	a.awaitBacklog(3)
	wantText(t, b.cli("", "consume", "t", "-s", "s", "-n", "1"), "taken\n")
	a.wantBacklog("owed", "seen")

	const status = topicsRoute + "t/subscription/s/replicatedSubscriptionStatus"
	a.wantExchanges([]exchange{
		{"GET", status, "", 200, `{"persistent://public/default/t":true}`}, done("POST", status, "false"), {"GET", status, "", 200, "false"},
		{"POST", status, "maybe", 406, "true or false"},
	})
}

func TestGeoAcksGetPastTheQuotaThatTheyLift(t *testing.T) {
	for _, then := range []string{"hold", "reject"} {
		t.Run(then, func(t *testing.T) {
			a, b := startLinked(t)
			b.setPolicy(ofNamespace, "backlog-size", "1KiB,then="+then)
			consumer := a.replicatedConsumer(pulsar.Shared)
			a.publish("t", strings.Repeat("x", 4000))
			b.awaitStats("t", "overQuotaReason")
			a.publish("t", "next")
			a.awaitLinks("cluster b refuses", "backlog-size")
			ackAll(t, consumer, pulsartest.Take(t, consumer, 2), "next")
			settle("t", a)
			b.wantBacklog("next")
		})
	}
}

func TestGeoAcksTravelAgainAfterAReset(t *testing.T) {
	a, b := startLinked(t)
	a.publish("t", "0", "1", "2")
	a.cli("", "subscription", "create", "t", "s")
	a.cli("", "subscription", "reset", "t", "s", "--to", "earliest")
	a.cli("", "subscription", "replicate", "t", "s")
	for range 2 {
		b.awaitBacklog(3)
		a.cli("", "consume", "t", "-s", "s", "-n", "3")
		b.awaitBacklog(0)
		for _, s := range []*site{a, b} {
			s.cli("", "subscription", "reset", "t", "s", "--to", "earliest")
		}
	}
}

func TestGeoAStandbyKeepsItsSubscription(t *testing.T) {
	b, a := startLinked(t, "--topic-idle-after", "1s", "--sweep-every", "100ms")
	for _, s := range []*site{a, b} {
		s.cli("", "subscription", "create", "t", "s")
	}
	a.cli("", "subscription", "replicate", "t", "s")
	settle("t", a)
	b.setPolicy(ofNamespace, "subscription-expiry", "1s")
	b.setPolicy(ofNamespace, "delete-inactive", "1s,caught-up")
	// This one is used later, so its going shows that the other's time has come too.
	b.cli("", "subscription", "create", "idle", "s")
	testkit.Eventually(t, "the idle topic is deleted", func() bool { return !strings.Contains(b.cli("", "topic", "list"), "idle") })
	wantParts(t, b.cli("", "subscription", "list", "t"), "replicated")

	// It comes back with its topic.
	b.cli("", "topic", "delete", "t", "--force")
	a.publish("t", "0", "1")
	settle("t", a)
	b.wantBacklog("0", "1")
}

func TestGeoNewPartitionsReplicateTheirSubscriptions(t *testing.T) {
	a, b := startLinked(t)
	a.cli("", "topic", "create", "t", "--partitions", "1")
	a.cli("", "subscription", "create", "t", "s", "--replicated")
	a.wantExchanges([]exchange{done("POST", topicsRoute+"t/partitions", "2")})
	a.publish("t-partition-1", "0", "1")
	wantText(t, a.cli("", "consume", "t", "-s", "s", "-n", "1"), "0\n")
	settle("t", a)
	b.wantExchanges([]exchange{{"GET", topicsRoute + "t/subscription/s/replicatedSubscriptionStatus", "", 200, `t-partition-1":true`}})
	wantText(t, b.cli("", "consume", "t", "-s", "s", "-n", "1"), "1\n")
}

func TestGeoASubscriptionsPastStaysAtHome(t *testing.T) {
	a, b := startLinked(t, "--ledger-max-entries", "5")
	for _, s := range []*site{a, b} {
		s.cli("", "subscription", "create", "t", "s")
	}
	a.publish("t", "0", "1", "2")
	settle("t", a)
	b.cli("", "subscription", "skip", "t", "s", "--all")
	a.cli("", "subscription", "replicate", "t", "s")
	settle("t", a, b)
	a.wantBacklog("0", "1", "2")

	a.cli("", "subscription", "create", "trimmed", "s")
	a.setPolicy(ofNamespace, "retention", "none")
	a.setPolicy(ofNamespace, "ttl", "1s")
	a.publish("trimmed", testkit.Numbered(0, 10)...)
	testkit.Eventually(t, "they have expired and gone", func() bool { return strings.Contains(a.statsOf("trimmed"), `"storageSize":0,`) })
	a.cli("", "subscription", "replicate", "trimmed", "s")
	settle("trimmed", a)
	wantParts(t, b.statsOf("trimmed"), `"msgBacklog":10,`)
}

func TestGeoARefusedSubscriptionIsOfferedAgain(t *testing.T) {
	a, b := startLinked(t)
	a.replicatedConsumer(pulsar.Shared)
	settle("t", a)
	b.cli("", "subscription", "delete", "t", "s")
	b.cli("", "subscription", "create", "t", "other")
	b.setPolicy(ofNamespace, "max-subscriptions", "1")
	b.unload()
	a.publish("t", "0")
	a.awaitLinks("0 messages", "do not get through")
	b.inlet.Cut()
	b.setPolicy(ofNamespace, "max-subscriptions", "none")
	b.inlet.Heal()
	settle("t", a)
	wantParts(t, b.cli("", "subscription", "list", "t"), "replicated")
}
