package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestOddNamesAreRefusedOrWorkEverywhere(t *testing.T) {
	s := startServer(t)
	topics := []string{"a:b", "a b", "a+b", "a%2Fb", "a%20b", "é", "100%", "a?b#c", "partitioned"}
	subscriptions := append([]string{"a/b"}, topics...)
	client := pulsartest.Dial(t, pulsar.ClientOptions{URL: s.url()})
	for _, refused := range []pulsar.ConsumerOptions{
		{Topic: fullNamePrefix + "a/b/c", SubscriptionName: "s"}, {Topic: "a\bb", SubscriptionName: "s"}, {Topic: topics[0], SubscriptionName: "a\bb"},
	} {
		if _, err := client.Subscribe(refused); err == nil {
			t.Fatalf("%q and %q are accepted", refused.Topic, refused.SubscriptionName)
		}
	}
	for _, topic := range topics {
		pulsartest.Publish(t, client.Producer(unbatched(topic)), topic)
	}
	for _, name := range subscriptions {
		client.Consumer(pulsar.ConsumerOptions{Topic: topics[0], SubscriptionName: name}).Close()
	}
	client.Close()

	s.killAndRestart()
	admin, first := s.stockAdmin(), adminName(topics[0])
	wantSame(t, surely(admin.Subscriptions().List(first))(t), slices.Sorted(slices.Values(subscriptions)))
	// Each is emptied once, so two names for one subscription would show.
	for _, name := range subscriptions {
		wantSame(t, surely(admin.Topics().GetStats(first))(t).Subscriptions[name].MsgBacklog, 1)
		wantParts(t, s.cli("", "subscription", "skip", topics[0], name, "--all"), "is 0 messages")
		testkit.Must(t, admin.Subscriptions().Delete(first, name))
	}
	client = s.client()
	for _, topic := range topics {
		if listed := surely(admin.Namespaces().GetTopics("public/default"))(t); !slices.Contains(listed, fullNamePrefix+topic) {
			t.Fatalf("%q is not among %q", topic, listed)
		}
		wantSame(t, surely(admin.Topics().GetInternalStats(adminName(topic)))(t).NumberOfEntries, 1)
		pulsartest.WantPayloads(t, client.ReadAll(topic), topic)
		s.cli("", "topic", "delete", topic)
	}
	wantSame(t, surely(admin.Namespaces().GetTopics("public/default"))(t), []string{})
}

func TestGrowingPartitionsLosesNothing(t *testing.T) {
	const total, partitions = 1000, 6
	s := startServer(t, "--retention", "none")
	topic, client := adminName("t"), s.client()
	testkit.Must(t, errors.Join(s.stockAdmin().Topics().Create(topic, 2), s.stockAdmin().Subscriptions().Create(topic, "s", utils.Latest)))
	reader := client.Reader("t-partition-0", pulsar.EarliestMessageID())
	options := unbatched("t")
	options.PartitionsAutoDiscoveryInterval = 50 * time.Millisecond
	producer := client.Producer(options)
	pulsartest.Publish(t, producer, testkit.Numbered(0, 100)...)

	// The kill lands before, in or after the call.
	var growing sync.WaitGroup
	topics := s.stockAdmin().Topics()
	growing.Go(func() { _ = topics.Update(topic, partitions) })
	pulsartest.Publish(t, producer, "100")
	s.killAndRestart()
	growing.Wait()
	admin := s.stockAdmin()
	testkit.Must(t, admin.Topics().Update(topic, partitions))
	sent := 101
	testkit.Eventually(t, "the producer uses the last partition", func() bool {
		sent++
		return pulsartest.Publish(t, producer, fmt.Sprint(sent-1))[0].PartitionIdx() == partitions-1
	})
	pulsartest.Publish(t, producer, testkit.Numbered(sent, total)...)
	reader.Close()

	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"})
	payloads, used := map[string]bool{}, map[string]bool{}
	for len(payloads) < max(sent, total) {
		message := pulsartest.Take(t, consumer, 1)[0]
		payloads[string(message.Payload())], used[message.Topic()] = true, true
	}
	wantSame(t, len(used), partitions)
	wantSame(t, surely(admin.Subscriptions().List(topic))(t), []string{"s"})
}

func TestSubscriptionsMadeWhileATopicGrowsReachEveryPartition(t *testing.T) {
	const partitions = 200
	admin, topic := startServer(t).stockAdmin(), adminName("t")
	testkit.Must(t, errors.Join(admin.Topics().Create(topic, 1), admin.Subscriptions().Create(topic, "a", utils.Latest)))
	grown, created := make(chan error), []string{"a"}
	go func() { grown <- admin.Topics().Update(topic, partitions) }()
	for _, name := range []string{"b", "c d", "e+f"} {
		testkit.Must(t, admin.Subscriptions().Create(topic, name, utils.Latest))
		created = append(created, name)
	}
	testkit.Must(t, <-grown)
	wantSame(t, surely(admin.Subscriptions().List(adminName(fmt.Sprint("t-partition-", partitions-1))))(t), created)
}

func TestMistakesLoseNoBacklog(t *testing.T) {
	s := startServer(t)
	const first = topicsRoute + "t-partition-0/subscription/s"
	s.wantExchanges([]exchange{
		{"PUT", topicsRoute + "t/partitions", "2", 204, ""},
		{"PUT", topicsRoute + "t/subscription/s", `{"properties":{"p":"\u009b"}}`, 204, ""},
	})
	pulsartest.Publish(t, s.client().Producer(unbatched("t-partition-0")), "a")
	other := pulsartest.Publish(t, s.client().Producer(unbatched("t-partition-1")), "b")[0]
	foreign := fmt.Sprintf(`{"ledgerId":%d,"entryId":0}`, other.LedgerID())
	s.wantExchanges([]exchange{
		{"POST", first + "/expireMessages", foreign, 404, "has no ledger"},
		{"POST", first + "/resetcursor", foreign, 404, "has no ledger"},
		{"POST", topicsRoute + "t/terminate/partitions", "", 200, ""},
		{"POST", topicsRoute + "t/partitions", "3", 405, "is terminated"},
	})
	wantSame(t, s.backlogAt("t-partition-0/stats", "s").MsgBacklog, 1)
	wantParts(t, s.cli("", "topic", "stats", "t", "-o", "json"), `"\u009b"`)
}

func TestBacklogIsAlsoCountedInMessages(t *testing.T) {
	s := startServer(t)
	client := s.client()
	testkit.Must(t, s.stockAdmin().Subscriptions().Create(adminName("t"), "s", utils.Earliest))
	producer := client.Producer(inBatchesOf(100, "t"))
	pulsartest.Publish(t, producer, testkit.Numbered(0, 1000)...)
	producer.Close()
	wantSame(t, s.backlogAt("t/stats", "s"), backlogStats{10, 1000, "it has no consumer"})
	consumer := client.Consumer(receipted(pulsar.Shared))
	for _, message := range pulsartest.Take(t, consumer, 250) {
		testkit.Must(t, consumer.Ack(message))
	}
	consumer.Close()
	s.killAndRestart()
	wantSame(t, s.backlogAt("t/stats", "s"), backlogStats{8, 750, "it has no consumer"})
	wantParts(t, s.cli("", "topic", "stats", "t"), "750 messages in 8 entries", "it has no consumer")
}

func TestClusterAdminReachesEveryPartition(t *testing.T) {
	const partitions = 24
	c := startCluster(t, 1)
	name := "p q"
	topic, client := adminName(name), c.client()
	owner, s := c.owner("p%20q-partition-0")
	topics, subscriptions := s.stockAdmin().Topics(), s.stockAdmin().Subscriptions()
	wantBacklog := func(err error, want int) {
		t.Helper()
		testkit.Must(t, err)
		wantSame(t, s.backlogAt("p%20q/partitioned-stats", "a/b c").MsgBacklogInMessages, want)
	}
	// As if an earlier call had been cut short.
	testkit.Must(t, errors.Join(topics.Create(topic, partitions-4), subscriptions.Create(adminName(name+"-partition-0"), "a/b c", utils.Latest)))
	testkit.Must(t, errors.Join(subscriptions.Create(topic, "a/b c", utils.Latest), topics.Update(topic, partitions)))
	wantStatus(t, subscriptions.Create(topic, "a/b c", utils.Latest), http.StatusConflict, "already")
	wantSame(t, surely(subscriptions.List(topic))(t), []string{"a/b c"})
	producer := client.Producer(unbatched(name))
	pulsartest.Publish(t, producer, testkit.Numbered(0, 2*partitions)...)
	producer.Close()
	if s.metric("varve_topics") == 0 || owner.metric("varve_topics") == 0 {
		t.Fatal("one broker has every partition")
	}

	wantBacklog(nil, 2*partitions)
	wantBacklog(subscriptions.ClearBacklog(topic, "a/b c"), 0)
	wantBacklog(subscriptions.ResetCursorToTimestamp(topic, "a/b c", 0), 2*partitions)
	wantBacklog(subscriptions.SkipMessages(adminName(name+"-partition-0"), "a/b c", 1), 2*partitions-1)
	wantSame(t, strings.Count(s.cli("", "subscription", "peek", name, "a/b c", "-n", "100"), "partition "), 2*partitions-1)
	wantSame(t, len(surely(topics.GetPartitionedStats(topic, true))(t).Partitions), partitions)
	testkit.Must(t, topics.Unload(topic))
	wantSame(t, s.metric("varve_topics")+owner.metric("varve_topics"), 0)

	// A deletion that one partition refuses takes nothing from the others.
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: name + "-partition-23", SubscriptionName: "a/b c"})
	wantStatus(t, topics.Delete(topic, false, false), http.StatusPreconditionFailed, "1 consumers")
	wantStatus(t, subscriptions.Delete(topic, "a/b c"), http.StatusPreconditionFailed, "partition 23")
	consumer.Close()
	wantBacklog(nil, 2*partitions-1)
	wantBacklog(subscriptions.ExpireAllMessages(topic, 0), 0)
	s.wantExchanges([]exchange{
		{"POST", topicsRoute + "p%20q/terminate/partitions", "", http.StatusOK, `"entryId":1,"partitionIndex":23}`},
		{"GET", topicsRoute + "p%20q/partitioned-internalStats", "", http.StatusOK, `"state":"Terminated"`},
	})
	testkit.Must(t, errors.Join(subscriptions.Delete(topic, "a/b c"), topics.Delete(adminName(name+"-partition-1"), false, true), topics.Delete(topic, false, false)))
	wantText(t, owner.cli("", "topic", "list"), "public/default has no topics.\n")

	_, other := c.owner("t")
	other.cli("", "policy", "set", "public/default", "retention", "none")
	wantParts(t, other.produceUntilWarned("t"), "no subscription and no retention")
}
