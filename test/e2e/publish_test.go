package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestMessagesArriveAsSentWithEveryCompression(t *testing.T) {
	s := startServer(t)
	client := s.client()
	for _, compression := range []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD, pulsar.SNAPPY} {
		for _, batched := range []bool{true, false} {
			topic := fmt.Sprint("t", compression, batched)
			live := client.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s"})
			producer := client.Producer(pulsar.ProducerOptions{Topic: topic, CompressionType: compression, DisableBatching: !batched})
			var sent []*pulsar.ProducerMessage
			for i := range 50 {
				sent = append(sent, &pulsar.ProducerMessage{
					Payload: []byte(strings.Repeat(fmt.Sprint(i), 1+i*30)), Key: fmt.Sprint("key", i),
					Properties: map[string]string{"n": fmt.Sprint(i), "é": "\n"}, EventTime: time.UnixMilli(int64(1000 + i)),
				})
				producer.SendAsync(t.Context(), sent[i], func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
			}
			testkit.Must(t, producer.FlushWithCtx(testkit.Context(t)))
			got := append(pulsartest.Take(t, live, 50), client.ReadAll(topic)...)
			for i := range 100 {
				message, want := got[i], sent[i%50]
				if string(message.Payload()) != string(want.Payload) || message.Key() != want.Key ||
					!maps.Equal(message.Properties(), want.Properties) || !message.EventTime().Equal(want.EventTime) {
					t.Fatalf("%s: message %d arrived as %+v", topic, i, message)
				}
			}
		}
	}
}

func TestLargestMessage(t *testing.T) {
	client := startServer(t).client()
	payload := make([]byte, pulsarwire.MaxMessageBytes-100)
	_, _ = rand.Read(payload)
	pulsartest.Publish(t, client.Producer(unbatched("t")), string(payload), "after")
	pulsartest.WantPayloads(t, client.ReadAll("t"), string(payload), "after")
}

func TestChunksOfAMessageReachOneSharedConsumer(t *testing.T) {
	s := startServer(t)
	client, messages := s.client(), make(chan pulsar.ConsumerMessage, 10)
	for range 2 {
		client.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", Type: pulsar.Shared, MessageChannel: messages})
	}
	want := []string{strings.Repeat("a", 5000), strings.Repeat("b", 5000), strings.Repeat("c", 5000)}
	pulsartest.Publish(t, client.Producer(pulsar.ProducerOptions{Topic: "t", DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 1000}), want...)
	var got []string
	for range want {
		got = append(got, string(testkit.Receive(t, "a whole message", messages).Payload()))
	}
	if slices.Sort(got); !slices.Equal(got, want) || s.metric("varve_published_messages_total") != 3 {
		t.Fatalf("got %.10q, counted as %v messages", got, s.metric("varve_published_messages_total"))
	}
}

func TestLedgersRollOver(t *testing.T) {
	for flag, limit := range map[string]string{"--ledger-max-entries": "4", "--ledger-max-bytes": "4000B"} {
		t.Run(flag, func(t *testing.T) {
			s := startServer(t, flag, limit)
			client := s.client()
			payloads := slices.Repeat([]string{strings.Repeat("x", 1000)}, 40)
			ids := pulsartest.Publish(t, client.Producer(unbatched("t")), payloads...)
			for i := 1; i < len(ids); i++ {
				if ids[i].EntryID() != int64(i%4) || (ids[i].LedgerID() > ids[i-1].LedgerID()) != (i%4 == 0) {
					t.Fatalf("message %d is %v, after %v", i, ids[i], ids[i-1])
				}
			}
			s.killAndRestart()
			pulsartest.WantPayloads(t, s.client().ReadAll("t"), payloads...)
		})
	}
}

func TestPartitionedTopic(t *testing.T) {
	s := startServer(t)
	admin, err := pulsaradmin.NewClient(&pulsaradmin.Config{WebServiceURL: "http://" + s.http})
	testkit.Must(t, err)
	name, err := utils.GetTopicName("orders")
	testkit.Must(t, err)
	testkit.Must(t, admin.Topics().Create(*name, 4))
	s.killAndRestart()

	client := s.client()
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "orders", SubscriptionName: "s", AckWithResponse: true})
	producer := client.Producer(pulsar.ProducerOptions{Topic: "orders"})
	for i := range 200 {
		producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Key: fmt.Sprint(i % 20), Payload: []byte{byte(i)}}, func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
	}
	counts, partitions := map[string]int{}, map[string]bool{}
	for _, message := range pulsartest.Take(t, consumer, 200) {
		if int(message.Payload()[0])/20 != counts[message.Key()] {
			t.Fatalf("key %s is out of order", message.Key())
		}
		counts[message.Key()]++
		partitions[message.Topic()] = true
		testkit.Must(t, consumer.Ack(message))
	}
	if len(partitions) != 4 {
		t.Fatalf("the messages came from %v", partitions)
	}
	_, err = client.CreateProducer(unbatched("orders-partition-4"))
	testkit.WantError(t, err, "TopicNotFound")

	pulsartest.Publish(t, client.Producer(unbatched("ordinary")), "x")
	pulsartest.Publish(t, client.Producer(unbatched("other")), "y")
	matching := client.Consumer(pulsar.ConsumerOptions{TopicsPattern: "persistent://public/default/ord.*", SubscriptionName: "pattern"})
	if !slices.ContainsFunc(pulsartest.Take(t, matching, 201), func(m pulsar.Message) bool { return string(m.Payload()) == "x" && m.Key() == "" }) {
		t.Fatal("the pattern missed a topic")
	}
}

func TestProducerNameHasOneHolder(t *testing.T) {
	s := startServer(t)
	named := pulsar.ProducerOptions{Topic: "t", Name: "p"}
	first := s.client().Producer(named)
	_, err := s.client().CreateProducer(named)
	testkit.WantError(t, err, "ProducerBusy")
	first.Close()
	pulsartest.Publish(t, s.client().Producer(named), "x")
}

func TestSendWithoutAChecksumGainsOne(t *testing.T) {
	s := startServer(t)
	r := s.connected().openProducer("t", "p")
	r.write(sendFrame(7, payloadOf(leastMetadata, "bare")[6:]))
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_CLOSE_PRODUCER.Enum(), CloseProducer: &pulsarpb.CloseProducer{Producer: new(uint64(1)), Request: new(uint64(2))}})
	if receipt := r.expect(pulsarpb.Kind_KIND_SEND_RECEIPT).SendReceipt; receipt.GetSequence() != 7 {
		t.Fatalf("the receipt is %v", receipt)
	}
	r.expect(pulsarpb.Kind_KIND_SUCCESS)
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), "bare")
}

func TestWhatIsNotBuiltSaysSo(t *testing.T) {
	s := startServer(t)
	_, err := s.client().CreateProducer(unbatched("no/such/t"))
	testkit.WantError(t, err, "TopicNotFound")

	r, request := s.connected(), &pulsarpb.Request{Request: new(uint64(9))}
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_END_TXN_ON_PARTITION.Enum(), EndTxnOnPartition: request})
	if reply := r.expect(pulsarpb.Kind_KIND_FAILURE).Failure; reply.GetRequest() != 9 || !strings.Contains(reply.GetReason(), "transactions") {
		t.Fatalf("the reply is %v", reply)
	}
}
