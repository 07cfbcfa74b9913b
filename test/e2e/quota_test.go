package e2e

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestQuotaOnRatePacesProducersAndConsumers(t *testing.T) {
	for _, name := range []string{"publish-rate", "tenant-publish-rate", "dispatch-rate", "subscription-dispatch-rate"} {
		t.Run(name, func(t *testing.T) {
			client, began := startServer(t, "--"+name, "50").client(), time.Now()
			consumer := client.Consumer(receipted(pulsar.Shared))
			_, wait := sendAll(t, client.Producer(unbatched("t")), testkit.Numbered(0, 150))
			pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 150), testkit.Numbered(0, 150)...)
			testkit.Must(t, wait())
			wantNoFasterThan(t, began, 1900*time.Millisecond)
		})
	}
}

func TestQuotaOnOneProducerStallsNothingElseOnItsConnection(t *testing.T) {
	// The flood is ten times what may be held, and an hour's worth.
	s := startServer(t, "--memory-budget", "16MiB")
	client, flood := s.client(), padded(200, 100<<10)
	flooder := client.Producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true, SendTimeout: -1})
	s.setPolicy("persistent/public/default/t", "publish-rate", "bytes=5KiB")
	confirmed, wait := sendAll(t, flooder, flood)
	testkit.Eventually(t, "some of it is dropped", func() bool { return s.metric("varve_pulsar_held_overflows_total") > 0 })

	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "quiet", SubscriptionName: "s", AckWithResponse: true})
	pulsartest.Publish(t, client.Producer(unbatched("quiet")), "a")
	testkit.Must(t, consumer.Ack(pulsartest.Take(t, consumer, 1)[0]))
	if held := s.metric(`varve_memory_used_bytes{use="held"}`); confirmed.Load() > 10 || held > 2<<20 || s.metric("varve_pulsar_connections") != 1 {
		t.Fatalf("%d are confirmed, and %v bytes are held", confirmed.Load(), held)
	}

	s.setPolicy("persistent/public/default/t", "publish-rate", "bytes=8MiB")
	testkit.Must(t, wait())
	pulsartest.WantPayloads(t, client.ReadAll("t"), flood...)
	testkit.Eventually(t, "nothing is held", func() bool { return s.metric(`varve_memory_used_bytes{use="held"}`) == 0 })
}

func TestQuotaOnBacklogHoldsUntilItIsAcknowledged(t *testing.T) {
	for name, value := range map[string]string{"backlog-size": "1KiB", "backlog-age": "1s"} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, "--"+name, value)
			client := s.client()
			consumer, producer := client.Consumer(receipted(pulsar.Exclusive)), client.Producer(unbatched("t"))
			pulsartest.Publish(t, producer, padded(1, 2000)...)
			s.awaitStats("t", "than its "+name)
			confirmed, wait := sendAll(t, producer, []string{"held"})
			testkit.Eventually(t, "it is held", func() bool { return s.metric(`varve_memory_used_bytes{use="held"}`) > 0 })

			// It is still so after a load.
			s.unload()
			_, err := client.CreateProducer(unbatched("t"))
			testkit.WantError(t, err, "ProducerBlockedQuotaExceededError", name)
			wantSame(t, confirmed.Load(), 0)
			testkit.Eventually(t, "the consumer is back", func() bool { return strings.Contains(s.statsOf("t"), "consumerName") })
			s.cli("", "subscription", "skip", "t", consumer.Subscription(), "--all")
			testkit.Must(t, wait())
		})
	}
}

func TestQuotaOnBacklogRejects(t *testing.T) {
	s := startServer(t, "--backlog-size", "1KiB,then=reject")
	client := s.client()
	client.Consumer(receipted(pulsar.Exclusive))
	producer := client.Producer(unbatched("t"))
	pulsartest.Publish(t, producer, padded(1, 2000)...)
	s.awaitStats("t", "than its backlog-size")
	_, err := producer.Send(testkit.Context(t), &pulsar.ProducerMessage{Payload: []byte("a")})
	testkit.WantError(t, err, "ProducerBlockedQuotaExceededException", "backlog-size")
	wantSame(t, len(client.ReadAll("t")), 1)
}

func TestQuotaOnBacklogEvictsTheOldestAndKeepsWhatIsRetained(t *testing.T) {
	s := startServer(t, "--sweep-every", "200ms")
	client := s.client()
	client.Consumer(receipted(pulsar.Exclusive)).Close()
	producer := client.Producer(unbatched("t"))
	pulsartest.Publish(t, producer, padded(20, 10_000)...)
	producer.Close()
	s.unload()
	s.setPolicy(ofNamespace, "backlog-size", "105KB,then=evict")
	s.awaitMetric("varve_evicted_entries_total", 11)
	consumer := client.Consumer(receipted(pulsar.Exclusive))
	pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 9), padded(20, 10_000)[11:]...)

	reader := client.Reader("t", pulsar.EarliestMessageID())
	s.setPolicy(ofNamespace, "backlog-age", "1s,then=evict")
	s.awaitMetric("varve_expired_entries_total", 9)
	wantSame(t, []int{s.backlogAt("t/stats", consumer.Subscription()).MsgBacklog, len(pulsartest.ReadRest(t, reader))}, []int{0, 20})
}

func TestQuotaOnStorageCountsEveryTopicOfTheTenantOnEveryBroker(t *testing.T) {
	c := startCluster(t, 1)
	s, client := c.brokers[0], c.client()
	s.wantExchanges([]exchange{done("PUT", "/admin/v2/tenants/free", ""), done("PUT", "/admin/v2/namespaces/free/ns", "")})
	for i := range 8 {
		producer := client.Producer(unbatched(fmt.Sprint("part", i)))
		pulsartest.Publish(t, producer, padded(1, 100_000)...)
		if producer.Close(); i%2 == 0 {
			s.cli("", "topic", "unload", fmt.Sprint("part", i))
		}
	}
	producer := client.Producer(unbatched("t"))
	s.setPolicy(ofTenant, "tenant-storage", "750KB")
	s.awaitStats("t", "more than its tenant-storage")
	_, wait := sendAll(t, producer, []string{"held"})
	pulsartest.Publish(t, client.Producer(unbatched("free/ns/t")), "a")
	wantSame(t, len(client.ReadAll("t")), 0)
	s.cli("", "topic", "delete", "part0")
	testkit.Must(t, wait())
}

func TestQuotaOnATenantsRateIsSharedByItsBrokers(t *testing.T) {
	const rate, seconds = 100, 8
	c := startCluster(t, 1, "--tenant-publish-rate", fmt.Sprint(rate))
	topics := map[string]string{}
	for i := 0; len(topics) < 2; i++ {
		topics[c.brokers[0].lookup(fmt.Sprint(i))] = fmt.Sprint(i)
	}
	client, began := c.client(), time.Now()
	var waits []func() error
	for _, topic := range topics {
		_, wait := sendAll(t, client.Producer(unbatched(topic)), testkit.Numbered(0, rate*seconds))
		waits = append(waits, wait)
	}
	testkit.Must(t, errors.Join(waits[0](), waits[1]()))
	// Each on its own would take seconds-1.
	wantNoFasterThan(t, began, (seconds+1)*time.Second)
}

func TestQuotaOnTopicsHoldsWhenBrokersRace(t *testing.T) {
	c := startCluster(t, 1)
	s := c.brokers[0]
	s.setPolicy(ofNamespace, "max-topics", "10")
	s.wantExchanges([]exchange{done("PUT", topicsRoute+"p/partitions", "3"), done("PUT", topicsRoute+"p/subscription/s", "")})
	var (
		calls   sync.WaitGroup
		created atomic.Int64
	)
	for i := range 30 {
		calls.Go(func() {
			if status, _ := c.brokers[i%2].request("PUT", fmt.Sprint(topicsRoute, i), ""); status == 204 {
				created.Add(1)
			}
		})
	}
	calls.Wait()
	wantSame(t, created.Load(), 7)
	s.setPolicy(ofTenant, "tenant-max-topics", "11")
	s.setPolicy(ofTenant, "tenant-max-namespaces", "2")
	s.wantExchanges([]exchange{
		{"POST", topicsRoute + "p/partitions", "4", 412, "max-topics is 10"},
		done("PUT", "/admin/v2/namespaces/public/more", ""),
		{"PUT", "/admin/v2/namespaces/public/most", "", 412, "tenant-max-namespaces"},
		{"PUT", "/admin/v2/persistent/public/more/t/partitions", "2", 412, "tenant-max-topics is 11"},
		done("PUT", "/admin/v2/non-persistent/public/more/t", ""),
	})
	_, err := c.client().CreateProducer(unbatched("public/more/u"))
	testkit.WantError(t, err, "tenant-max-topics")
}

func TestQuotaOnClientsNamesItself(t *testing.T) {
	s := startServer(t)
	client := s.client()
	subscribe := func(name string, kind pulsar.SubscriptionType) error {
		_, err := client.Subscribe(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: name, Name: "c", Type: kind})
		return err
	}
	produce := func(topic string) error {
		_, err := client.CreateProducer(unbatched(topic))
		return err
	}
	testkit.Must(t, errors.Join(subscribe("s", pulsar.Shared), produce("t")))
	for _, test := range []struct {
		name, value string
		try         func() error
	}{
		{"max-producers", "1", func() error { return produce("t") }},
		{"max-consumers", "1", func() error { return subscribe("a", pulsar.Shared) }},
		{"max-consumers-per-subscription", "1", func() error { return subscribe("s", pulsar.Shared) }},
		{"max-subscriptions", "2", func() error { return subscribe("b", pulsar.Shared) }},
		{"subscription-types", "Shared", func() error { return subscribe("c", pulsar.Failover) }},
		{"auto-create-subscriptions", "off", func() error { return subscribe("d", pulsar.Shared) }},
		{"auto-create-topics", "off", func() error { return produce("u") }},
		{"subscribe-rate", "1,per=1h", func() error { return errors.Join(subscribe("s", pulsar.Shared), subscribe("s", pulsar.Shared)) }},
	} {
		s.setPolicy(ofNamespace, test.name, test.value)
		testkit.WantError(t, test.try(), test.name)
		s.wantExchanges([]exchange{done("DELETE", "/varve/policies/"+ofNamespace+"/"+test.name, "")})
		testkit.Must(t, test.try())
	}

	s.setPolicy(ofNamespace, "auto-create-topics", "on,partitions=3")
	wantSame(t, len(surely(client.TopicPartitions("v"))(t)), 3)
	s.setPolicy(ofNamespace, "max-partitions", "3")
	s.wantExchanges([]exchange{{"POST", topicsRoute + "v/partitions", "4", 422, "max-partitions"}})
}

func TestQuotaOnConnections(t *testing.T) {
	s := startTenants(t, "--max-connections-per-role", "1", "--max-connections-per-host", "2")
	refused := func(token, policy string) {
		r := s.dial()
		r.send(connectCommand(token))
		wantParts(t, r.outcome(), policy)
		r.expectClosed()
		testkit.Must(t, r.socket.Close())
	}
	reader := s.keys.token("reader")
	first := s.connectedWith(reader)
	refused(reader, "max-connections-per-role")
	admitted := func(token string) bool {
		r := s.dial()
		r.send(connectCommand(token))
		return strings.Contains(r.outcome(), "KIND_CONNECTED")
	}
	testkit.Eventually(t, "another role gets in", func() bool { return admitted(s.adminToken) })
	refused(s.keys.token("boss"), "max-connections-per-host")
	testkit.Must(t, first.socket.Close())
	testkit.Eventually(t, "its place is free", func() bool { return admitted(reader) })
	s.as(s.adminToken, exchange{"POST", "/admin/v2/brokers/configuration/brokerMaxConnections/2", "", 200, ""})
	s.dial().expectClosed()
}

func TestQuotaOnBacklogGoesByItsExactSize(t *testing.T) {
	for _, then := range []string{"evict", "reject"} {
		t.Run(then, func(t *testing.T) {
			s := startServer(t)
			client := s.client()
			consumer, producer := client.Consumer(receipted(pulsar.Exclusive)), client.Producer(unbatched("t"))
			pulsartest.Publish(t, producer, padded(10, 900_000)...)
			testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 10)[9]))
			pulsartest.Publish(t, producer, testkit.Numbered(0, 100)...)
			s.setPolicy(ofNamespace, "backlog-size", "2MiB,then="+then)
			// This shows when a round has applied the quota.
			s.setPolicy(ofNamespace, "subscription-expiry", "1s")
			s.cli("", "subscription", "create", "t", "unused")
			s.log.Await(t, "deleting a subscription")
			pulsartest.Publish(t, client.Producer(unbatched("t")), "more")
			wantSame(t, s.backlogAt("t/stats", consumer.Subscription()).MsgBacklog, 101)
		})
	}
}

func TestQuorumThatCannotBeMetStopsOnlyItsOwnTenant(t *testing.T) {
	c := startCluster(t, 1, "--memory-budget", "16MiB")
	s := c.brokers[0]
	s.wantExchanges([]exchange{done("PUT", "/admin/v2/tenants/acme", ""), done("PUT", acmeNamespace, "")})
	s.setPolicy("namespaces/acme/ns", "quorum", "3/3/3")
	c.brokers[1].stop()
	c.bookies[0].kill()
	_, wait := sendAll(t, s.client().Producer(pulsar.ProducerOptions{Topic: "acme/ns/t", DisableBatching: true, SendTimeout: -1}), padded(120, 100<<10))
	testkit.Eventually(t, "it has sent more than there is room for", func() bool { return s.metric("varve_pulsar_held_overflows_total") > 0 })
	pulsartest.Publish(t, s.client().Producer(unbatched("t")), "a")
	c.bookies[0].restart()
	testkit.Must(t, wait())
}
