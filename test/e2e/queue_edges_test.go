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
)

func TestAMessageIsRoutedByTheBindingsOfWhenItWasStored(t *testing.T) {
	s := startServer(t)
	c := pulsartest.Connect(t, pulsar.ClientOptions{URL: s.url(), EnableTransaction: true})
	s.cli("", "subscription", "create", "t", "s", "--key", "a", "--key", "z")
	s.cli("", "subscription", "create", "t", "rest", "--unmatched")
	txn := surely(c.NewTransaction(time.Minute))(t)
	send(t, c.Producer(unbatched("t")), &pulsar.ProducerMessage{Key: "z", Payload: []byte("z"), Transaction: txn})
	producer := batching(c, pulsar.NoCompression)
	sendBatch(t, producer, "a n=1", "b n=1", "c n=1")
	s.cli("", "subscription", "set", "t", "s", "--clear", "--key", "b")
	s.cli("", "subscription", "create", "t", "late", "--key", "c")
	sendBatch(t, producer, "a n=2", "b n=2")
	s.cli("", "topic", "unload", "t")
	testkit.Must(t, txn.Commit(testkit.Context(t)))
	wantAndAck(t, c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"}), "z", "a n=1", "b n=2")
	wantAndAck(t, c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "rest"}), "b n=1", "a n=2")
	// The latest position is before what an open transaction holds back.
	wantAndAck(t, c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "late"}), "c n=1")
}

func TestBindingsThatAreRemovedStillRouteWhatWasStoredUnderThem(t *testing.T) {
	s := startServer(t)
	c := pulsartest.Connect(t, pulsar.ClientOptions{URL: s.url(), EnableTransaction: true})
	s.cli("", "subscription", "create", "t", "s", "--key", "a")
	s.cli("", "subscription", "create", "t", "rest", "--unmatched")
	txn := surely(c.NewTransaction(time.Minute))(t)
	send(t, c.Producer(unbatched("t")), &pulsar.ProducerMessage{Key: "z", Payload: []byte("z"), Transaction: txn})
	producer := batching(c, pulsar.NoCompression)
	sendBatch(t, producer, "a", "b")
	s.wantExchanges([]exchange{done("DELETE", topicsRoute+"t/subscription/s/queue", ""), {"GET", topicsRoute + "t/subscription/s/queue", "", 200, `"queue":null`}})
	sendBatch(t, producer, "c")
	s.cli("", "topic", "unload", "t")
	testkit.Must(t, txn.Commit(testkit.Context(t)))
	own := c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"})
	wantAndAck(t, own, "a", "c")
	wantAndAck(t, c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "rest"}), "z", "b", "c")
	sendBatch(t, producer, "d")
	wantAndAck(t, own, "d")
}

func TestASeekIntoABoundBatchLosesNothing(t *testing.T) {
	s := startServer(t)
	c, options := s.client(), queued("s", pulsar.Exclusive, bound(queue.Key("a")))
	options.StartMessageIDInclusive = true
	consumer, plain := c.Consumer(options), c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "plain"})
	sendBatch(t, batching(c, pulsar.NoCompression), "b", "b", "b", "a n=3", "a n=4")
	pulsartest.Take(t, consumer, 2)
	testkit.Must(t, consumer.Seek(pulsartest.Take(t, plain, 5)[3].ID()))
	wantAndAck(t, consumer, "a n=3", "a n=4")
}

func TestAReaderStartsFromTheIDOfAMessageThatWasSentAlone(t *testing.T) {
	s := startServer(t)
	c := s.client()
	consumer, producer := c.Consumer(queued("s", pulsar.Shared, queue.Settings{MaxDeliveries: 2})), batching(c, pulsar.NoCompression)
	sendBatch(t, producer, "a", "b", "c")
	sendBatch(t, producer, "d")
	sendBatch(t, producer, "e", "f")
	messages := pulsartest.Take(t, consumer, 6)
	pulsartest.WantPayloads(t, pulsartest.ReadRest(t, c.Reader("t", messages[1].ID())), "c", "d", "e", "f")
	wantSame(t, surely(consumer.GetLastMessageIDs())(t)[0].EntryID(), messages[5].ID().EntryID())
}

func TestABoundBatchIsAcknowledgedWholeInATransaction(t *testing.T) {
	s := startServer(t)
	c := pulsartest.Connect(t, pulsar.ClientOptions{URL: s.url(), EnableTransaction: true})
	consumer, txn := c.Consumer(queued("s", pulsar.Shared, bound(queue.Key("a")))), surely(c.NewTransaction(time.Minute))(t)
	sendBatch(t, batching(c, pulsar.NoCompression), "b", "a", "a")
	for _, m := range pulsartest.Take(t, consumer, 2) {
		testkit.Must(t, consumer.AckWithTxn(m, txn))
	}
	testkit.Must(t, txn.Commit(testkit.Context(t)))
	s.awaitBacklog("t", "s", 0)
}

func TestAKeyBacksOffInOrder(t *testing.T) {
	s := startServer(t)
	consumer := s.client().Consumer(queued("s", pulsar.KeyShared, queue.Settings{Backoff: 50 * time.Millisecond}))
	s.cli("a1\n", "produce", "t", "--key", "a")
	s.cli("a2\n", "produce", "t", "--key", "a")
	consumer.Nack(pulsartest.Take(t, consumer, 2)[0])
	again := wantOne(t, consumer, "a1") // Although a2 is still held.

	s.cli("", "subscription", "set", "t", "s", "--backoff", "1h")
	consumer.Nack(again)
	testkit.Eventually(t, "it backs off", func() bool { return strings.Contains(s.tryCLI("", "topic", "find", "t").stdout, "delayed until") })
	s.cli("a3\n", "produce", "t", "--key", "a")
	s.cli("", "subscription", "set", "t", "s", "--ttl", "24h")
	s.cli("b\n", "produce", "t", "--key", "b")
	wantOne(t, consumer, "b")
}

func TestABatchKeepsItsOrderWhateverHasFailed(t *testing.T) {
	s, ctx := startServer(t), testkit.Context(t)
	c := sdk(t, s.grpc)
	for round := range 2 {
		consumer := surely(c.Subscribe(ctx, "t", "s", client.ConsumerType(client.Exclusive), client.Queue(queue.Settings{MaxDeliveries: 5})))(t)
		if round == 0 {
			sendBatch(t, batching(s.client(), pulsar.NoCompression), "0", "1", "2")
		}
		var ids []client.ID
		for i := range 3 {
			d := surely(consumer.Receive(ctx))(t)
			wantSame(t, []any{d.Key, d.Redeliveries}, []any{fmt.Sprint(i), round * (i % 2)})
			ids = append(ids, d.ID)
		}
		testkit.Must(t, consumer.Nack(ctx, 0, ids[1]))
		surely(consumer.Receive(ctx))(t)
		testkit.Must(t, consumer.Close(ctx))
	}
}

func TestAConsumerThatIsRefusedChangesNothing(t *testing.T) {
	s := startServer(t)
	c, options := s.client(), pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"}
	consumer := c.Consumer(options)
	_, err := c.Subscribe(queued("s", pulsar.Exclusive, bound(queue.Key("a"))))
	testkit.WantError(t, err, "already has a consumer")
	sendBatch(t, batching(c, pulsar.NoCompression), "a", "b")
	wantAndAck(t, consumer, "a", "b")

	c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "view", Type: pulsar.Failover, ReadCompacted: true})
	_, err = c.Subscribe(queued("view", pulsar.Failover, bound(queue.Key("a"))))
	testkit.WantError(t, err, "cannot both read compacted")
}

func TestAChunkedMessageIsDroppedWhole(t *testing.T) {
	s := startServer(t)
	s.cli("", "subscription", "create", "t", "s", "--max-bytes", "4000")
	pulsartest.Publish(t, chunking(s.client(), 1000), strings.Repeat("1", 3000), strings.Repeat("2", 3000))
	s.awaitBacklog("t", "s", 1)
	wantAndAck(t, s.client().Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"}), strings.Repeat("2", 3000))
	s.awaitStats("t", `"msgBacklog":0,`)
}

func TestTwoCopiesOfAChunkedDeadLetterStayApart(t *testing.T) {
	s := startServer(t)
	c, large := s.client(), strings.Repeat("0123456789", 1_000_000)
	for _, name := range []string{"a", "b"} {
		s.cli("", "subscription", "create", "t", name, "--ttl", "1ms", "--dead-letter", "dead")
	}
	pulsartest.Publish(t, chunking(c, 0), large)
	for _, m := range pulsartest.Take(t, c.Consumer(pulsar.ConsumerOptions{Topic: "dead", SubscriptionName: "own"}), 2) {
		wantSame(t, string(m.Payload()) == large, true)
	}
}

func TestWhatAMoveAddsDoesNotCountAgainstASizeLimit(t *testing.T) {
	s := startServer(t)
	s.setPolicy(ofNamespace, "max-message-size", "1100")
	c, large := s.client(), strings.Repeat("x", 2200)
	s.cli("", "subscription", "create", "t", "forwards", "--forward", "u")
	consumer := c.Consumer(queued("s", pulsar.Shared, queue.Settings{MaxDeliveries: 1, DeadLetter: "dead"}))
	pulsartest.Publish(t, c.Producer(pulsar.ProducerOptions{Topic: "t", Name: "p", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 1040}), large)
	consumer.Nack(wantOne(t, consumer, large))
	s.awaitBacklog("dead", "dead-letters", 1)
	s.cli("", "subscription", "redrive", "t", "s")
	wantOne(t, consumer, large)
	wantOne(t, c.Consumer(pulsar.ConsumerOptions{Topic: "u", SubscriptionName: "s"}), large)
}

func TestANewTargetTakesNothingForARepeat(t *testing.T) {
	s := startServer(t)
	s.cli("", "topic", "create", "dead", "--partitions", "2")
	s.cli("", "topic", "terminate", "dead-partition-1")
	s.cli("", "subscription", "create", "t", "s")
	producer := batching(s.client(), pulsar.NoCompression)
	sendBatch(t, producer, testkit.Numbered(0, 20)...)
	producer.Close()
	s.cli("", "subscription", "set", "t", "s", "--ttl", "1ms", "--dead-letter", "dead")
	s.awaitStats("t", "is terminated")
	s.tryCLI("", "topic", "delete", "t").wantRefusal(t, "have yet to reach dead")
	s.cli("", "subscription", "set", "t", "s", "--dead-letter", "dead-partition-0")
	s.awaitBacklog("t", "s", 0)
	keys := map[string]bool{}
	for _, m := range s.client().ReadAll("dead-partition-0") {
		keys[m.Key()] = true
	}
	wantSame(t, len(keys), 20)
}

func TestDeadLettersWhoseOriginHasGoneArePutBack(t *testing.T) {
	s := startServer(t)
	for _, name := range []string{"t", "u"} {
		s.cli("", "subscription", "create", name, "s", "--ttl", "1ms", "--dead-letter", "dead")
		s.cli("m\n", "produce", name)
		s.awaitBacklog(name, "s", 0)
		s.cli("", "subscription", "set", name, "s", "--ttl", "none")
	}
	s.cli("", "subscription", "create", "side", "door", "--forward", "dead")
	for _, name := range []string{"dead", "side"} {
		s.cli("forged\n", "produce", name, "--property", queue.PropertyDeadTopic+"=persistent://public/default/u", "--property", queue.PropertyDeadSubscription+"=s")
	}
	s.awaitBacklog("dead", "dead-letters", 4)
	s.cli("", "topic", "terminate", "t")
	s.tryCLI("", "subscription", "redrive", "t", "s").wantRefusal(t, "will keep trying", "is terminated")
	wantParts(t, s.cli("", "subscription", "redrive", "u", "s"), "Returned 1 dead letter ")
	s.cli("", "topic", "delete", "t")
	s.awaitBacklog("dead", "dead-letters", 3)
	s.cli("", "subscription", "create", "t", "s", "--dead-letter", "dead")
	wantParts(t, s.cli("", "subscription", "redrive", "t", "s"), "Returned 1 dead letter ")
}

func TestPuttingDeadLettersBackTakesNoMoreThanARedriveDoes(t *testing.T) {
	s, dead := startTenants(t), "/admin/v2/persistent/acme/ns/dead"
	await := func(route, text string) {
		t.Helper()
		testkit.Eventually(t, route+" has "+text, func() bool {
			_, stats := s.requestWith(s.adminToken, "GET", route+"/stats", "")
			return strings.Contains(stats, text)
		})
	}
	s.as(s.adminToken, done("POST", acmeTopicRoute+"/permissions/reader", `["produce"]`),
		done("PUT", acmeTopicRoute+"/subscription/s/queue", `{"ttl":"1ms","deadLetter":"acme/ns/dead"}`))
	pulsartest.Publish(t, s.clientWith(s.adminToken).Producer(unbatched(acmeTopic)), "m")
	await(dead, `"msgBacklogInMessages":1`)
	s.as(s.adminToken, exchange{"POST", acmeTopicRoute + "/terminate", "", 200, ""})
	s.as(s.keys.token("reader"), exchange{"POST", acmeTopicRoute + "/subscription/s/redrive", "", 500, "will keep trying"})
	s.as(s.adminToken, done("DELETE", acmeTopicRoute+"/subscription/s", ""), done("DELETE", acmeTopicRoute+"?force=true", ""))
	await(dead, `"msgMoving":0,"msgBacklogInMessages":1`)
}

func TestForwardingStopsWithTheGrantToConsume(t *testing.T) {
	s := startTenants(t)
	s.as(s.adminToken, done("POST", "/admin/v2/namespaces/other/ns/permissions/reader", `["produce"]`))
	s.as(s.keys.token("reader"), done("PUT", acmeTopicRoute+"/subscription/s/queue", `{"forward":"other/ns/out"}`))
	s.as(s.adminToken, done("DELETE", acmeNamespace+"/permissions/reader", ""))
	pulsartest.Publish(t, s.clientWith(s.adminToken).Producer(unbatched(acmeTopic)), "secret")
	testkit.Eventually(t, "it waits", func() bool {
		_, stats := s.requestWith(s.adminToken, "GET", acmeTopicRoute+"/stats", "")
		return strings.Contains(stats, "may no longer consume")
	})
}

func TestExpiryGoesOnAfterAnAbort(t *testing.T) {
	s, ctx := startServer(t), testkit.Context(t)
	c := sdk(t, s.grpc)
	consumer, txn := surely(c.Subscribe(ctx, "t", "s"))(t), surely(c.Begin(ctx))(t)
	s.cli("a\n", "produce", "t")
	testkit.Must(t, txn.Ack(surely(consumer.Receive(ctx))(t)))
	testkit.Must(t, txn.Flush(ctx))
	testkit.Must(t, consumer.Close(ctx))
	s.cli("", "subscription", "set", "t", "s", "--ttl", "1ms", "--dead-letter", "dead")
	s.awaitBacklog("t", "s", 1)
	testkit.Must(t, txn.Abort(ctx))
	s.wantDead(s.client(), "a expired 0")
}

func TestAnInactiveTopicWithAQueueIsDeleted(t *testing.T) {
	s := startServer(t, "--sweep-every", "100ms", "--topic-idle-after", "100ms", "--delete-inactive", "1s,caught-up")
	s.cli("", "subscription", "create", "t", "s", "--key", "a")
	testkit.Eventually(t, "it is deleted", func() bool { return strings.Contains(s.cli("", "topic", "list"), "has no topics") })
}
