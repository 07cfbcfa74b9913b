package e2e

import (
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestAMessageThatIsTooLargeToForwardWaitsOrIsADeadLetter(t *testing.T) {
	s := startServer(t)
	c, large := s.client(), strings.Repeat("x", 20_000)
	s.cli("", "topic", "create", "u")
	s.setPolicy("persistent/public/default/u", "max-message-size", "1000")
	forwarded := c.Consumer(pulsar.ConsumerOptions{Topic: "u", SubscriptionName: "s"})
	s.cli("", "subscription", "create", "t", "s")
	pulsartest.Publish(t, c.Producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true}), "before", large, "after")
	s.cli("", "subscription", "set", "t", "s", "--forward", "u")
	wantAndAck(t, forwarded, "before")
	s.awaitStats("t", "give the subscription a dead-letter topic")

	s.cli("", "subscription", "set", "t", "s", "--dead-letter", "dead")
	wantAndAck(t, forwarded, "after")
	s.wantDead(c, large+" too-large 0")
	s.awaitBacklog("t", "s", 0)

	s.setPolicy("persistent/public/default/u", "max-message-size", "30000")
	s.cli("", "subscription", "redrive", "t", "s")
	wantAndAck(t, forwarded, large)
}

func TestADeletedSubscriptionStillForwardsWhatFits(t *testing.T) {
	s := startServer(t)
	s.cli("", "topic", "create", "u")
	s.setPolicy("persistent/public/default/u", "max-message-size", "1000")
	forwarded := s.client().Consumer(pulsar.ConsumerOptions{Topic: "u", SubscriptionName: "s"})
	s.cli("", "subscription", "create", "t", "s")
	s.publish("t", strings.Repeat("x", 20_000))
	// Its last chunk would fit.
	pulsartest.Publish(t, chunking(s.client(), 20_000), strings.Repeat("y", 40_100))
	s.publish("t", "after")
	s.cli("", "subscription", "set", "t", "s", "--forward", "u")
	s.awaitStats("t", "give the subscription a dead-letter topic")
	s.succeed("subscription", "delete", "t", "s")
	wantAndAck(t, forwarded, "after")
	s.awaitBacklog("u", "s", 0)
}

const heldTarget = "persistent/public/default/u"

// giveUpBehindAQuota has a deleted subscription of t drop a chunked message, while u's quota keeps its last one waiting.
func (s *server) giveUpBehindAQuota(large string) (filler string) {
	filler = strings.Repeat("f", 900)
	s.cli("", "subscription", "create", "u", "s")
	s.publish("u", filler, filler)
	s.setPolicy(heldTarget, "max-message-size", "1000")
	s.setPolicy(heldTarget, "backlog-size", "1KiB,then=reject")
	testkit.Eventually(s.t, "the quota holds", func() bool { return strings.Contains(s.log.String(), "producers are stopped") })
	s.cli("", "subscription", "create", "t", "s")
	pulsartest.Publish(s.t, chunking(s.client(), 20_000), large)
	s.publish("t", "after")
	s.cli("", "subscription", "set", "t", "s", "--forward", "u")
	s.awaitStats("t", "forward to another topic")
	s.succeed("subscription", "delete", "t", "s")
	testkit.Eventually(s.t, "it is given up", func() bool { return strings.Contains(s.log.String(), "dropping a message") })
	return filler
}

func TestANewSubscriptionForwardsWhatADeletedOneOfItsNameGaveUp(t *testing.T) {
	s, large := startServer(t), strings.Repeat("y", 40_100)
	filler := s.giveUpBehindAQuota(large)
	s.setPolicy(heldTarget, "max-message-size", "100000")
	s.cli("", "subscription", "create", "t", "s", "--from", "earliest")
	s.cli("", "subscription", "set", "t", "s", "--forward", "u")
	forwarded := s.client().Consumer(pulsar.ConsumerOptions{Topic: "u", SubscriptionName: "s"})
	s.setPolicy(heldTarget, "backlog-size", "none")
	wantAndAck(t, forwarded, filler, filler, "after", large, "after")
}

func TestTheRestOfAMessageThatWasGivenUpStaysBehindAfterAReload(t *testing.T) {
	s := startServer(t)
	filler := s.giveUpBehindAQuota(strings.Repeat("y", 20_100)) // Its second and last chunk would fit.
	s.cli("", "topic", "unload", "t")
	s.publish("t", "which loads it")
	forwarded := s.client().Consumer(pulsar.ConsumerOptions{Topic: "u", SubscriptionName: "s"})
	s.setPolicy(heldTarget, "backlog-size", "none")
	wantAndAck(t, forwarded, filler, filler, "after")
	s.awaitBacklog("u", "s", 0)
}

func TestForwardingBacksOffThoughALaterMessageIsTooLarge(t *testing.T) {
	s := startServer(t)
	s.cli("", "topic", "create", "u")
	s.setPolicy("persistent/public/default/u", "max-message-size", "1000")
	s.succeed("topic", "terminate", "u")
	s.cli("", "subscription", "create", "t", "s")
	s.publish("t", "before", strings.Repeat("x", 20_000))
	s.cli("", "subscription", "set", "t", "s", "--forward", "u")
	testkit.Eventually(t, "it has tried again", func() bool { return s.metric("varve_move_failures_total") >= 4 })
	wantSame(t, strings.Count(s.log.String(), "cannot be moved for now"), 1)
}
