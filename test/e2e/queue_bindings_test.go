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

func TestBindingsPickMessagesOutOfBatchesOfEveryCodec(t *testing.T) {
	s := startServer(t)
	c, padding := s.client(), " pad="+strings.Repeat("x", 20<<10)
	a, b, d, e := "eu.fr.paid tier=gold", "us.paid tier=gold region=us"+padding, "eu tag=a", "asia.jp"
	wanted := map[string][]string{}
	consumers := map[string]pulsar.Consumer{}
	for name, each := range map[string]struct {
		queue.Settings
		want []string
	}{
		"direct":    {bound(queue.Key("eu")), []string{d}},
		"topic":     {bound(queue.Pattern("eu.#"), queue.Pattern("*.*.paid")), []string{a, d}},
		"all":       {bound(queue.All(queue.Is("tier", "gold"), queue.Has("region"))), []string{b}},
		"any":       {bound(queue.Any(queue.Is("tag", "a"), queue.Is("tag", "b"), queue.Is("region", "us"))), []string{b, d}},
		"alternate": {queue.Settings{Unmatched: true}, []string{e}},
		"fan-out":   {queue.Settings{}, []string{a, b, d, e}},
	} {
		wanted[name], consumers[name] = each.want, c.Consumer(queued(name, pulsar.Shared, each.Settings))
	}
	c.Consumer(queued("away", pulsar.Shared, bound(queue.Key("eu")))).Close()
	codecs := []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD, pulsar.SNAPPY}
	for _, codec := range codecs {
		sendBatch(t, batching(c, codec), a, b, d, e)
		for name, consumer := range consumers {
			wantAndAck(t, consumer, wanted[name]...)
		}
	}
	wantSame(t, s.metric("varve_opened_batches_total"), float64(len(codecs)))
	for name := range consumers {
		s.awaitBacklog("t", name, 0)
	}
	s.awaitBacklog("t", "away", int64(len(codecs)))
}

func TestAcksOfARebuiltBatchReachTheRightMessagesAcrossAKill(t *testing.T) {
	for name, kind := range everyType {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			c, options := s.client(), queued("s", kind, bound(queue.Pattern("a.*")))
			options.EnableBatchIndexAcknowledgment, options.AckWithResponse = true, true
			consumer := c.Consumer(options)
			sendBatch(t, batching(c, pulsar.ZSTD), "b.0", "a.1", "b.2", "a.3", "a.4", "b.5", "a.6")
			first := pulsartest.Take(t, consumer, 4)
			testkit.Must(t, consumer.Ack(first[1]))
			s.killAndRestart()
			pulsartest.WantPayloads(t, pulsartest.Take(t, consumer, 3), "a.1", "a.4", "a.6")
			// This one is of the delivery from before.
			testkit.Must(t, consumer.Ack(first[3]))
			consumer.Close()
			wantAndAck(t, c.Consumer(options), "a.1", "a.4")
			s.awaitBacklog("t", "s", 0)
		})
	}
}

func TestWhatDoesNotMatchCostsNoPermits(t *testing.T) {
	s := startServer(t)
	c, options := s.client(), queued("s", pulsar.Exclusive, bound(queue.Key("wanted")))
	options.ReceiverQueueSize = 1
	producer := batching(c, pulsar.LZ4)
	for range 20 {
		sendBatch(t, producer, "other", "other", "other", "wanted", "other")
		sendBatch(t, producer, "other")
	}
	s.killAndRestart()
	consumer := c.Consumer(options)
	s.awaitBacklog("t", "s", 20)
	for range 20 {
		testkit.Must(t, consumer.AckCumulative(wantOne(t, consumer, "wanted")))
	}
	s.awaitBacklog("t", "s", 0)
	wantSame(t, s.metric("varve_delivered_messages_total"), 20)
}

func TestBindingsChangeWhileItRunsAndOutlastAReconnection(t *testing.T) {
	s := startServer(t)
	c := s.client()
	consumer, producer := c.Consumer(queued("s", pulsar.Shared, bound(queue.Key("a")))), batching(c, pulsar.NoCompression)
	s.cli("", "subscription", "create", "t", "idle", "--key", "a")
	sendBatch(t, producer, "a", "b")
	wantAndAck(t, consumer, "a")
	for _, name := range []string{"s", "idle"} {
		wantParts(t, s.cli("", "subscription", "bind", "t", name, "--pattern", "b.#"), "key|a", "pattern|b.#")
		s.cli("", "subscription", "unbind", "t", name, "--key", "a")
	}
	s.awaitBacklog("t", "s", 0)
	s.cli("", "topic", "unload", "t")
	sendBatch(t, producer, "a", "b", "b.c")
	wantAndAck(t, consumer, "b", "b.c")
	wantAndAck(t, c.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "idle"}), "a", "b", "b.c")

	s.awaitBacklog("t", "s", 0) // The client gathers acknowledgements, and would send them after the reset.
	s.cli("", "subscription", "reset", "t", "s", "--to", "earliest")
	wantAndAck(t, consumer, "b", "b", "b.c")
}

func TestBadSettingsAreRefusedWhenTheyAreSet(t *testing.T) {
	s := startServer(t)
	c := s.client()
	for property, parts := range map[[2]string][]string{
		{"varve.bind.pattern", "eu.fr*"}:   {"varve.bind.pattern", "whole words"},
		{"varve.bind.patern", "eu.#"}:      {"not \"patern\""},
		{"varve.bind.all", "a=1&a=2"}:      {"nothing would match"},
		{"varve.bind.any", ""}:             {"from 1 to 64 conditions"},
		{"varve.max-delivery", "3"}:        {"no setting has this name"},
		{"varve.ttl", "soon"}:              {"varve.ttl"},
		{"varve.overflow", "refuse"}:       {"needs varve.max-messages"},
		{"varve.dead-letter", "t"}:         {"the same topic"},
		{"varve.forward", "none/such/one"}: {"tenant none does not exist"},
	} {
		_, err := c.Subscribe(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", SubscriptionProperties: map[string]string{property[0]: property[1]}})
		testkit.WantError(t, err, parts...)
	}
	s.wantExchanges([]exchange{
		{"GET", topicsRoute + "t/subscriptions", "", 200, "[]"},
		done("PUT", topicsRoute+"t/subscription/s", `{"properties":{"team":"a","varve.bind.key":"k"}}`),
		{"PUT", topicsRoute + "t/subscription/s/properties", `{"varve.bind.pattern":"#a"}`, 406, "whole words"},
		{"PUT", topicsRoute + "t/subscription/s/queue", `{"maxDelivery":3}`, 406, "unknown field"},
		{"POST", topicsRoute + "t/subscription/s/bindings", `{"add":[{"kind":"regex"}]}`, 406, "regex"},
		{"GET", topicsRoute + "t/subscription/s/queue", "", 200, `{"queue":{"bindings":[{"kind":"key","key":"k"}]}}`},
		done("PUT", topicsRoute+"t/subscription/s/queue", `{"ttl":"1h"}`),
		{"GET", topicsRoute + "t/subscription/s/properties", "", 200, `{"team":"a","varve.ttl":"1h0m0s"}`},
		done("DELETE", topicsRoute+"t/subscription/s/queue", ""),
		{"GET", topicsRoute + "t/subscription/s/queue", "", 200, `{"queue":null}`},
	})
	s.tryCLI("", "subscription", "unbind", "t", "s", "--key", "k").wantRefusal(t, "has no binding")
	s.tryCLI("", "subscription", "set", "t", "s", "--max-backoff", "1s").wantRefusal(t, "needs a varve.backoff")
}

func TestAnEncryptedBatchIsDeliveredWholeAndIsADeadLetterWhole(t *testing.T) {
	s := startServer(t)
	c, options := s.client(), queued("s", pulsar.Shared, queue.Settings{Bindings: []queue.Binding{queue.Key("b")}, MaxDeliveries: 1, DeadLetter: "dead"})
	options.Decryption = &pulsar.MessageDecryptionInfo{KeyReader: sealer{}, MessageCrypto: sealer{}}
	consumer := c.Consumer(options)
	sendBatch(t, c.Producer(pulsar.ProducerOptions{
		Topic: "t", BatchingMaxPublishDelay: time.Hour, Encryption: &pulsar.ProducerEncryptionInfo{KeyReader: sealer{}, MessageCrypto: sealer{}, Keys: []string{"k"}},
	}), "a", "b", "c")
	messages := pulsartest.Take(t, consumer, 3)
	pulsartest.WantPayloads(t, messages, "a", "b", "c")
	consumer.Nack(messages[0])
	s.awaitBacklog("dead", "dead-letters", 3)
	wantParts(t, s.cli("", "subscription", "redrive", "t", "s"), "Returned 3")
	wantAndAck(t, consumer, "a", "b", "c")
	s.awaitBacklog("t", "s", 0)
}

func TestForwardingKeepsKeysSchemasAndOrderAndStopsAtALoop(t *testing.T) {
	c := startCluster(t, 1)
	s, stock := c.brokers[0], c.client()
	s.cli("", "topic", "create", "u", "--partitions", "4")
	s.cli("", "subscription", "create", "t", "to-u", "--pattern", "eu.#", "--forward", "u")
	s.cli("", "subscription", "create", "u", "back", "--forward", "t")
	s.cli("", "subscription", "create", "t", "all")
	schema := pulsar.NewStringSchema(nil)
	consumer := stock.Consumer(pulsar.ConsumerOptions{Topic: "u", SubscriptionName: "s"})
	producer := stock.Producer(pulsar.ProducerOptions{Topic: "t", Schema: schema, CompressionType: pulsar.ZSTD})
	const count = 300
	for i := range count {
		producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Key: fmt.Sprint([]string{"eu.", "us."}[i%2], i%14), Value: fmt.Sprintf("%03d", i)}, func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
	}
	last, partitions := map[string]string{}, map[string]string{}
	for _, m := range pulsartest.Take(t, consumer, count/2) {
		if key := m.Key(); !strings.HasPrefix(key, "eu.") || string(m.Payload()) <= last[key] || last[key] != "" && partitions[key] != m.Topic() || len(m.SchemaVersion()) == 0 {
			t.Fatalf("%s of key %s came from %s after %s from %s, with schema %v", m.Payload(), key, m.Topic(), last[key], partitions[key], m.SchemaVersion())
		}
		last[m.Key()], partitions[m.Key()] = string(m.Payload()), m.Topic()
		wantSame(t, m.Properties()[queue.PropertyVia], "public/default/t")
	}
	testkit.Eventually(t, "none goes back", func() bool {
		return c.brokers[0].metric("varve_looped_messages_total")+c.brokers[1].metric("varve_looped_messages_total") == count/2
	})
	s.awaitBacklog("t", "all", count)
	wantParts(t, s.cli("", "schema", "get", "u"), "STRING")
}

func TestANewPartitionHasItsSiblingsSettings(t *testing.T) {
	s := startServer(t)
	s.cli("", "topic", "create", "t", "--partitions", "1")
	s.cli("", "subscription", "create", "t", "s", "--key", "a")
	s.cli("", "topic", "grow", "t", "--partitions", "2")
	s.cli("1\n2\n", "produce", "t-partition-1", "--key", "b")
	s.cli("3\n", "produce", "t-partition-1", "--key", "a")
	s.awaitBacklog("t", "s", 1)
}

func TestBoundMessagesAreAcknowledgedInATransaction(t *testing.T) {
	s := startServer(t)
	c := pulsartest.Connect(t, pulsar.ClientOptions{URL: s.url(), EnableTransaction: true})
	options := queued("s", pulsar.Shared, bound(queue.Key("a")))
	options.EnableBatchIndexAcknowledgment = true
	consumer := c.Consumer(options)
	sendBatch(t, batching(c, pulsar.NoCompression), "b", "a n=1", "b", "a n=2")
	for i, m := range pulsartest.Take(t, consumer, 2) {
		txn := surely(c.NewTransaction(time.Minute))(t)
		testkit.Must(t, consumer.AckWithTxn(m, txn))
		testkit.Must(t, txn.Commit(testkit.Context(t)))
		s.awaitBacklog("t", "s", int64(1-i))
	}
}

func TestTheSDKGetsOnlyItsMessagesUnderTheirStoredIDs(t *testing.T) {
	s, ctx := startServer(t), testkit.Context(t)
	c := sdk(t, s.grpc)
	consumer := surely(c.Subscribe(ctx, "t", "s", client.Queue(bound(queue.Pattern("a.*")))))(t)
	reader := surely(c.Reader(ctx, "t", client.Latest(), client.Follow(), client.Matching(queue.Key("b.2"))))(t)
	defer reader.Close()
	sendBatch(t, batching(s.client(), pulsar.SNAPPY), "b.0 pad="+strings.Repeat("x", 5000), "a.1", "b.2", "a.3", "b.4")
	for _, index := range []int32{1, 3} {
		d := surely(consumer.Receive(ctx))(t)
		wantSame(t, []any{d.Key, d.ID.Index, d.ID.BatchSize}, []any{fmt.Sprint("a.", index), index, int32(5)})
		testkit.Must(t, consumer.Ack(ctx, d.ID))
	}
	wantSame(t, surely(reader.Receive(ctx))(t).Key, "b.2")
	s.awaitBacklog("t", "s", 0)

	testkit.Must(t, c.Bind(ctx, "t", "s", queue.Any(queue.Has("x"))))
	testkit.Must(t, c.Unbind(ctx, "t", "s", queue.Pattern("a.*")))
	wantSame(t, *surely(c.GetQueue(ctx, "t", "s"))(t), bound(queue.Any(queue.Has("x"))))
	wantKind(t, c.Bind(ctx, "t", "s", queue.Pattern("a*")), client.ErrInvalid)
	wantKind(t, c.CreateQueue(ctx, "t", "s", queue.Settings{}), client.ErrExists)
}
