package e2e

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestAbortedMemberOfABatchIsNotAcknowledgedWithAnother(t *testing.T) {
	for name, ackAnother := range map[string]func(*server, transactor, pulsar.Consumer, []pulsar.Message){
		"after a reconnection": func(s *server, client transactor, consumer pulsar.Consumer, first []pulsar.Message) {
			s.cli("", "topic", "unload", "t")
			pulsartest.Take(s.t, consumer, 4)
			x := client.begin()
			testkit.WantError(s.t, consumer.AckWithTxn(first[1], x.Transaction), "TransactionConflict")
			wantParts(s.t, s.cli("", "transaction", "show", x.id()), "is aborted")
			client.begin().ack(consumer, first[2]).commit()
		},
		"outside a transaction": func(s *server, _ transactor, consumer pulsar.Consumer, first []pulsar.Message) {
			testkit.Must(s.t, consumer.Ack(first[2]))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			client := s.transactor()
			consumer := client.Consumer(sharing("t"))
			pulsartest.Publish(t, client.Producer(inBatchesOf(4, "t")), testkit.Numbered(0, 4)...)
			first := pulsartest.Take(t, consumer, 4)
			client.begin().ack(consumer, first[0]).abort()
			pulsartest.Take(t, consumer, 4)
			ackAnother(s, client, consumer, first)
			consumer.Close()
			pulsartest.WantPayloads(t, untilQuiet(t, client.Consumer(sharing("t")).Receive), "0", "1", "3")
		})
	}
}

func TestTwoDeliveriesOfABatchAcknowledgeOnlyWhatTheyName(t *testing.T) {
	s := startServer(t)
	client := s.transactor()
	consumer := client.Consumer(sharing("t"))
	pulsartest.Publish(t, client.Producer(inBatchesOf(4, "t")), testkit.Numbered(0, 4)...)
	first := pulsartest.Take(t, consumer, 4)
	client.begin().ack(consumer, first[0]).abort()
	second := pulsartest.Take(t, consumer, 4)
	client.begin().ack(consumer, second[2]).commit()
	client.begin().ack(consumer, first[1]).commit()
	consumer.Close()
	pulsartest.WantPayloads(t, untilQuiet(t, client.Consumer(sharing("t")).Receive), "0", "3")
}

func TestAckThatWasNeverSentIsNotTakenWithTheNext(t *testing.T) {
	s := startServer(t)
	client := s.transactor()
	consumer := client.Consumer(sharing("t"))
	pulsartest.Publish(t, client.Producer(inBatchesOf(4, "t")), testkit.Numbered(0, 4)...)
	got := pulsartest.Take(t, consumer, 4)
	testkit.Must(t, consumer.Ack(got[0]))
	ended := client.begin().ack(consumer, got[1])
	ended.commit()
	testkit.WantError(t, consumer.AckWithTxn(got[2], ended.Transaction), "non-open")
	testkit.WantError(t, consumer.AckWithTxn(got[3], client.begin().Transaction), "never seen")
	consumer.Close()
	pulsartest.WantPayloads(t, untilQuiet(t, client.Consumer(sharing("t")).Receive), "2", "3")
}

func TestSendThatWasAbortedIsNoDuplicateOfItsRetry(t *testing.T) {
	s := startServer(t)
	s.cli("", "policy", "set", "public/default", "dedup", "on")
	client := s.transactor()
	producer := client.Producer(pulsar.ProducerOptions{Topic: "t", Name: "p", DisableBatching: true})
	attempt := func() transaction {
		x := client.begin()
		send(t, producer, &pulsar.ProducerMessage{Payload: []byte("output"), SequenceID: new(int64(7)), Transaction: x.Transaction})
		return x
	}
	attempt().abort()
	attempt().commit()
	pulsartest.WantPayloads(t, client.ReadAll("t"), "output")
}

func TestClaimedMessagesDoNotCountAsUnacknowledged(t *testing.T) {
	s := startServer(t)
	s.cli("", "policy", "set", "public/default", "max-unacked-per-consumer", "2")
	client := s.transactor()
	pulsartest.Publish(t, client.Producer(unbatched("t")), testkit.Numbered(0, 4)...)
	consumer := client.Consumer(sharing("t"))
	client.begin().ack(consumer, pulsartest.Take(t, consumer, 2)...)
	pulsartest.WantPayloads(t, untilQuiet(t, consumer.Receive), "2", "3")
}

func TestCommitThatWasAnsweredIsVisibleToTheFirstReaderAfterACrash(t *testing.T) {
	s := startServer(t)
	client := pulsartest.Dial(t, pulsar.ClientOptions{URL: s.url(), EnableTransaction: true})
	producer := client.Producer(unbatched("t"))
	x := transactor{client, t}.begin().send(producer, "committed")
	producer.Close()
	x.commit()
	s.kill()
	client.Close()
	s.start()
	pulsartest.WantPayloads(t, s.client().ReadAll("t"), "committed")
}

func TestTerminationNamesTheLastMessageThatIsDelivered(t *testing.T) {
	s := startServer(t)
	client := s.transactor()
	producer := client.Producer(unbatched("t"))
	last := pulsartest.Publish(t, producer, "last")[0]
	client.begin().send(producer, "never").abort()
	_, reply := s.request("POST", "/admin/v2/persistent/public/default/t/terminate", "")
	wantParts(t, reply, fmt.Sprintf(`"entryId":%d`, last.EntryID()))
}

func TestKeyKeepsItsOrderAcrossAnAbortAndANewConsumer(t *testing.T) {
	s := startServer(t)
	client, options := s.transactor(), sharing("t")
	options.Type = pulsar.KeyShared
	put(t, client.Producer(unbatched("t")), "k=1", "k=2")
	consumer := client.Consumer(options)
	x := client.begin().ack(consumer, pulsartest.Take(t, consumer, 1)...)
	consumer.Close()
	consumer = client.Consumer(options)
	got := untilQuiet(t, consumer.Receive)
	x.abort()
	wantPairs(t, append(got, pulsartest.Take(t, consumer, 2-len(got))...), "k=1", "k=2")
}

func TestTransactionAcknowledgesWhatCompactionLeftOfABatch(t *testing.T) {
	s := startServer(t)
	client := s.transactor()
	batched := client.Producer(inBatchesOf(100, "t"))
	for i := range 100 {
		message := &pulsar.ProducerMessage{Key: "replaced", Payload: bytes.Repeat([]byte("x"), 100)}
		if i < 2 {
			message.Key = strconv.Itoa(i)
		}
		batched.SendAsync(t.Context(), message, func(pulsar.MessageID, *pulsar.ProducerMessage, error) {})
	}
	testkit.Must(t, batched.FlushWithCtx(t.Context()))
	s.putEach("t", "replaced=1")
	s.succeed("topic", "compact", "t")
	options := compacting("t")
	options.SubscriptionInitialPosition, options.EnableBatchIndexAcknowledgment = pulsar.SubscriptionPositionEarliest, true
	consumer := client.Consumer(options)
	for _, message := range pulsartest.Take(t, consumer, 3) {
		client.begin().ack(consumer, message).commit()
	}
	testkit.Eventually(t, "the backlog is gone", func() bool { return s.backlogAt("t/stats", "s").MsgBacklog == 0 })
}
