package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func TestAPoisonMessageLeavesItsBatchBehind(t *testing.T) {
	s := startServer(t)
	c := s.client()
	for name, kind := range everyType {
		for _, indexAcks := range []bool{false, true} {
			options := queued(fmt.Sprint(name, indexAcks), kind, queue.Settings{MaxDeliveries: 3, DeadLetter: fmt.Sprint("dead", name, indexAcks)})
			options.EnableBatchIndexAcknowledgment = indexAcks
			consumer := surely(c.Subscribe(options))(t)
			sendBatch(t, batching(c, pulsar.LZ4), "k n=1", "k poison", "k n=3")
			for failures := uint32(0); failures < 3; {
				m := pulsartest.Take(t, consumer, 1)[0]
				if string(m.Payload()) != "k poison" {
					testkit.Must(t, consumer.Ack(m))
					continue
				}
				wantSame(t, m.RedeliveryCount(), failures)
				consumer.Nack(m)
				failures++
			}
			dead := options.SubscriptionProperties["varve.dead-letter"]
			s.awaitBacklog(dead, "dead-letters", 1)
			s.awaitBacklog("t", options.SubscriptionName, 0)
			testkit.Must(t, consumer.Unsubscribe())
			letters := c.ReadAll(dead)
			pulsartest.WantPayloads(t, letters, "k poison")
			got := letters[0].Properties()
			wantSame(t, got, map[string]string{
				"poison": "", queue.PropertyDeadTopic: "persistent://public/default/t", queue.PropertyDeadSubscription: options.SubscriptionName,
				queue.PropertyDeadID: strings.TrimSuffix(got[queue.PropertyDeadID], ":1") + ":1", queue.PropertyDeadReason: "delivery-limit", queue.PropertyDeadDeliveries: "3", queue.PropertyDeadCount: "1",
			})
			wantSame(t, letters[0].Key(), "k")
		}
	}
}

func TestCumulativeAcksOfMessagesSentAloneLoseNothing(t *testing.T) {
	s := startServer(t)
	c, options := s.client(), queued("s", pulsar.Exclusive, queue.Settings{MaxDeliveries: 5})
	consumer, producer := c.Consumer(options), batching(c, pulsar.NoCompression)
	sendBatch(t, producer, "a", "b", "c")
	sendBatch(t, producer, "d")
	sendBatch(t, producer, "e", "f")
	testkit.Must(t, consumer.AckCumulative(pulsartest.Take(t, consumer, 6)[1]))
	s.awaitBacklog("t", "s", 4)
	s.cli("", "subscription", "set", "t", "s", "--clear")
	s.cli("", "topic", "unload", "t")
	again := pulsartest.Take(t, consumer, 4)
	pulsartest.WantPayloads(t, again, "c", "d", "e", "f")
	testkit.Must(t, consumer.AckCumulative(again[2]))
	s.awaitBacklog("t", "s", 1)
	testkit.Must(t, consumer.Seek(again[1].ID()))
	s.awaitBacklog("t", "s", 3)
}

func TestFailuresAreCountedAcrossAKillAndBackOff(t *testing.T) {
	const backoff = 300 * time.Millisecond
	s, ctx := startServer(t), testkit.Context(t)
	c := sdk(t, s.grpc)
	for _, kind := range []client.SubscriptionType{client.Shared, client.KeyShared, client.Exclusive} {
		name := fmt.Sprint(kind)
		consumer := surely(c.Subscribe(ctx, "t", name, client.ConsumerType(kind), client.Queue(queue.Settings{MaxDeliveries: 3, Backoff: backoff, MaxBackoff: time.Hour})))(t)
		sendBatch(t, batching(s.client(), pulsar.NoCompression), "bad", "good")
		bad, good := surely(consumer.Receive(ctx))(t), surely(consumer.Receive(ctx))(t)
		for failures := 1; failures <= 2; failures++ {
			began := time.Now()
			testkit.Must(t, consumer.Nack(ctx, 0, bad.ID))
			bad = surely(consumer.Receive(ctx))(t)
			if waited := time.Since(began); bad.Key != "bad" || bad.Redeliveries != failures || waited < backoff*time.Duration(failures)-2*time.Millisecond {
				t.Fatalf("%s came after %v with %d failures; want %d", bad.Key, waited, bad.Redeliveries, failures)
			}
			testkit.Must(t, consumer.Ack(ctx, good.ID))
		}
		s.killAndRestartKeepingGRPC()
		wantSame(t, surely(consumer.Receive(ctx))(t).Redeliveries, 2)
		testkit.Must(t, consumer.Nack(ctx, 0, bad.ID))
		s.awaitMetric(`varve_given_up_messages_total{fate="dropped",reason="delivery-limit"}`, 1)
		s.awaitBacklog("t", name, 0)
		testkit.Must(t, consumer.Close(ctx))
		s.cli("", "subscription", "delete", "t", name)
	}
}

func (s *server) killAndRestartKeepingGRPC() {
	args, address := s.args, s.grpc
	s.args = func() []string { return append(args(), "--grpc-addr", address) }
	s.killAndRestart()
}

func TestABackoffHoldsOnlyItsOwnKey(t *testing.T) {
	s := startServer(t)
	c := s.client()
	consumer := c.Consumer(queued("s", pulsar.KeyShared, queue.Settings{Backoff: time.Hour}))
	s.cli("a1\n", "produce", "t", "--key", "a")
	consumer.Nack(wantOne(t, consumer, "a1"))
	testkit.Eventually(t, "it backs off", func() bool { return strings.Contains(s.tryCLI("", "topic", "find", "t").stdout, "delayed until") })
	s.cli("a2\n", "produce", "t", "--key", "a")
	s.cli("b1\n", "produce", "t", "--key", "b")
	wantAndAck(t, consumer, "b1")
	s.cli("", "subscription", "set", "t", "s", "--backoff", "none")
	wantAndAck(t, consumer, "a1", "a2")
}

func TestAnAckDeadlineTakesAMessageFromAConsumerThatHangs(t *testing.T) {
	for _, kind := range []pulsar.SubscriptionType{pulsar.Shared, pulsar.Failover} {
		t.Run(fmt.Sprint(kind), func(t *testing.T) {
			const deadline = time.Second
			s := startServer(t)
			c, options := s.client(), queued("s", kind, queue.Settings{AckDeadline: deadline, MaxDeliveries: 2, DeadLetter: "dead"})
			// Both attach before a deadline can run. The one that gets the message hangs.
			first, other, began := c.Consumer(options), c.Consumer(options), time.Now()
			pulsartest.Publish(t, c.Producer(unbatched("t")), "m")
			select {
			case <-first.Chan():
			case <-other.Chan():
				other = first
			case <-testkit.Context(t).Done():
				t.Fatal("neither consumer got the message")
			}
			if m := wantOne(t, other, "m"); m.RedeliveryCount() != 1 || time.Since(began) < deadline {
				t.Fatalf("it came after %v, with %d failures", time.Since(began), m.RedeliveryCount())
			}
			s.wantDead(c, "m delivery-limit 2")
		})
	}
}

func TestRejectionAndRedriveConcernOneSubscription(t *testing.T) {
	c := startCluster(t, 1)
	s, ctx, stock := c.brokers[0], testkit.Context(t), c.client()
	s.cli("", "topic", "create", "dead", "--partitions", "3")
	own, settings := sdk(t, s.grpc), queue.Settings{Bindings: []queue.Binding{queue.Pattern("k.*")}, DeadLetter: "dead"}
	consumers := []*client.Consumer{surely(own.Subscribe(ctx, "t", "a", client.Queue(settings)))(t), surely(own.Subscribe(ctx, "t", "b", client.Queue(settings)))(t)}
	bystander := stock.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "plain"})
	s.cli("", "subscription", "create", "t", "away")
	producer := batching(stock, pulsar.ZLib)
	sendBatch(t, producer, "k.0", "k.1", "k.2", "k.3")
	wantAndAck(t, bystander, "k.0", "k.1", "k.2", "k.3")
	for _, consumer := range consumers {
		for range 4 {
			if d := surely(consumer.Receive(ctx))(t); d.Key == "k.0" {
				d.Ack()
			} else {
				d.Reject()
			}
		}
		testkit.Must(t, consumer.Ack(ctx))
	}
	s.awaitStatsOfDead(6)

	// What is returned comes whatever it is bound to now.
	testkit.Must(t, own.SetQueue(ctx, "t", "a", &queue.Settings{Bindings: []queue.Binding{queue.Key("end")}, DeadLetter: "dead"}))
	wantSame(t, surely(own.Redrive(ctx, "t", "a", 1))(t), 1)
	wantParts(t, s.cli("", "subscription", "redrive", "t", "a", "--dry-run"), "Takes 2 dead letters")
	wantParts(t, s.cli("", "subscription", "redrive", "t", "a"), "Returned 2 dead letters")
	wantParts(t, c.brokers[1].cli("", "subscription", "redrive", "t", "a"), "Returned 0 dead letters")
	s.awaitStatsOfDead(3)
	got := map[string]bool{}
	for range 3 {
		d := surely(consumers[0].Receive(ctx))(t)
		wantSame(t, []any{d.Properties, d.Redeliveries}, []any{map[string]string{queue.PropertyDeadCount: "1"}, 0})
		got[d.Key] = true
	}
	wantSame(t, got, map[string]bool{"k.1": true, "k.2": true, "k.3": true})
	s.awaitBacklog("t", "away", 4)
	s.awaitBacklog("t", "b", 0)
	pulsartest.WantPayloads(t, stock.ReadAll("t"), "k.0", "k.1", "k.2", "k.3")
	sendBatch(t, producer, "end")
	wantAndAck(t, bystander, "end")
}

func (s *server) awaitStatsOfDead(messages int64) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint("there are ", messages, " dead letters"), func() bool { return s.queueStats("dead", "dead-letters").MsgBacklogInMessages == messages })
}

func TestAPulledMessageCanBeRejected(t *testing.T) {
	s, ctx := startServer(t), testkit.Context(t)
	api := varvev1.NewMessagingServiceClient(testkit.DialGRPC(t, s.grpc))
	s.cli("a\nb\n", "produce", "t")
	pulled := surely(api.Pull(ctx, &varvev1.PullRequest{
		Topic: "t", Subscription: "s", Start: client.Earliest().Proto(), Queue: &varvev1.Queue{DeadLetter: "dead"},
	}))(t).GetDeliveries()
	surely(api.Reject(ctx, &varvev1.RejectRequest{Topic: "t", Subscription: "s", Ids: []*varvev1.MessageId{pulled[0].GetId()}}))(t)
	s.wantDead(s.client(), "a rejected 1")
	s.awaitBacklog("t", "s", 1)
}

func TestAChunkedMessageIsADeadLetterWhole(t *testing.T) {
	s := startServer(t)
	c, large := s.client(), strings.Repeat("0123456789", 300)
	consumer := c.Consumer(queued("s", pulsar.Shared, queue.Settings{MaxDeliveries: 2, DeadLetter: "dead"}))
	pulsartest.Publish(t, c.Producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 1000}), large)
	for range 2 {
		consumer.Nack(wantOne(t, consumer, large))
	}
	s.wantDead(c, large+" delivery-limit 2")
	s.awaitBacklog("t", "s", 0)
	wantParts(t, s.cli("", "subscription", "redrive", "t", "s"), "Returned 1 dead letter ")
	wantAndAck(t, consumer, large)
}

func TestDeadLettersWaitForATargetThatRefusesThem(t *testing.T) {
	s := startServer(t, "--retention", "0", "--ledger-max-entries", "1", "--sweep-every", "100ms")
	s.cli("", "topic", "create", "closed")
	s.cli("", "topic", "terminate", "closed")
	s.cli("", "subscription", "create", "t", "s", "--ttl", "1ms", "--dead-letter", "closed")
	for _, line := range []string{"a\n", "b\n"} {
		s.tryCLI(line, "produce", "t")
	}
	stuck := func() bool {
		stats := s.queueStats("t", "s")
		return stats.MsgMoving == 2 && strings.Contains(stats.StalledReason, "is terminated")
	}
	testkit.Eventually(t, "it says why they wait", stuck)
	s.stop()
	s.start()
	testkit.Eventually(t, "they still wait", stuck)
	s.cli("", "subscription", "set", "t", "s", "--dead-letter", "dead")
	s.wantDead(s.client(), "a expired 0", "b expired 0")
}

func TestKillsNeitherLoseNorDoubleDeadLetters(t *testing.T) {
	s := startServer(t, "--sweep-every", "100ms")
	s.cli("", "topic", "create", "dead", "--partitions", "2")
	s.cli("", "subscription", "create", "t", "s")
	count := scaled(20_000, 200_000)
	producer := s.client().Producer(pulsar.ProducerOptions{Topic: "t", BatchingMaxMessages: 3})
	for i := range count {
		producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Key: fmt.Sprint(i), Payload: []byte("x")}, func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
	}
	s.awaitBacklog("t", "s", int64(count))
	producer.Close()
	s.cli("", "policy", "set", "public/default", "publish-rate", fmt.Sprint(count/4))
	s.cli("", "subscription", "set", "t", "s", "--ttl", "1ms", "--dead-letter", "dead")
	for range 3 {
		testkit.Eventually(t, "some arrive", func() bool {
			return s.metric("varve_published_messages_total") > 0 || s.queueStats("t", "s").MsgMoving == 0
		})
		s.killAndRestart()
	}
	s.awaitBacklog("t", "s", 0)
	seen := map[string]int{}
	for _, partition := range []string{"dead-partition-0", "dead-partition-1"} {
		for _, m := range s.client().ReadAll(partition) {
			if seen[m.Key()]++; seen[m.Key()] > 1 {
				t.Fatalf("message %s is there twice", m.Key())
			}
		}
	}
	wantSame(t, len(seen), count)
}

func TestWhoeverSetsATargetMustBeAllowedToPublishThere(t *testing.T) {
	s := startTenants(t)
	reader, settings := s.keys.token("reader"), acmeTopicRoute+"/subscription/s/queue"
	const dead, grant = `{"deadLetter":"other/ns/dead","ttl":"1ms"}`, "/admin/v2/namespaces/other/ns/permissions/reader"
	s.as(reader,
		exchange{"PUT", settings, dead, 403, "may not produce to"},
		exchange{"PUT", acmeTopicRoute + "/subscription/s/properties", `{"varve.forward":"acme/ns/u"}`, 403, "may not produce to"})
	_, err := s.clientWith(reader).Subscribe(pulsar.ConsumerOptions{Topic: acmeTopic, SubscriptionName: "new", SubscriptionProperties: map[string]string{"varve.dead-letter": "other/ns/dead"}})
	testkit.WantError(t, err, "may not produce to")

	s.as(s.adminToken, done("POST", grant, `["produce"]`))
	s.as(reader, done("PUT", settings, dead))
	s.as(s.keys.token("boss"), exchange{"POST", acmeTopicRoute + "/subscription/s/bindings", `{"add":[{"kind":"key","key":"k"}]}`, 403, "may not produce to"})
	s.as(s.adminToken, done("DELETE", grant, ""))
	pulsartest.Publish(t, s.clientWith(s.adminToken).Producer(unbatched(acmeTopic)), "m")
	says := func(route, part string) func() bool {
		return func() bool {
			_, stats := s.requestWith(s.adminToken, "GET", route+"/stats", "")
			return strings.Contains(stats, part)
		}
	}
	testkit.Eventually(t, "it waits for the permission", says(acmeTopicRoute, "may not produce to"))
	s.as(s.adminToken, done("POST", grant, `["produce"]`))
	testkit.Eventually(t, "it arrives", says("/admin/v2/persistent/other/ns/dead", `"msgBacklogInMessages":1`))
	s.as(reader, exchange{"POST", acmeTopicRoute + "/subscription/s/redrive", "", 403, "may not produce to"})
}
