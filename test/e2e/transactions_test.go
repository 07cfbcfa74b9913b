package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/pb/pulsarpb"
	"github.com/varve-io/varve/internal/pulsarwire"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

func TestTransactionIsReadCommittedOnEveryPath(t *testing.T) {
	s, _ := startOffloading(t, "--ledger-max-entries", "3")
	client := s.transactor()
	producer, live := client.Producer(unbatched("t")), client.Consumer(sharing("t"))
	s.cli("", "subscription", "create", "t", "offline", "--from", "earliest")
	wantSame(t, s.metric("varve_topics"), 1)

	pulsartest.Publish(t, producer, "before")
	kept, dropped := client.begin().send(producer, "kept 1"), client.begin().send(producer, "dropped 1")
	pulsartest.Publish(t, producer, "between")
	send(t, producer, &pulsar.ProducerMessage{Payload: []byte("dropped, and due"), DeliverAfter: time.Millisecond, Transaction: dropped.Transaction})
	kept.send(producer, "kept 2")
	dropped.send(producer, "dropped 2")
	pulsartest.WantPayloads(t, client.ReadAll("t"), "before")
	pulsartest.WantPayloads(t, pulsartest.Take(t, live, 1), "before")
	wantParts(t, s.cli("", "topic", "stats", "t"), "2 open", "waits for transaction "+kept.id())
	wantSame(t, strings.Contains(s.cli("", "subscription", "peek", "t", "offline", "-n", "9"), "kept"), false)

	kept.commit()
	pulsartest.WantPayloads(t, client.ReadAll("t"), "before", "kept 1")
	dropped.abort()
	all := []string{"before", "kept 1", "between", "kept 2"}
	pulsartest.WantPayloads(t, pulsartest.Take(t, live, 3), all[1:]...)
	check := func() {
		t.Helper()
		pulsartest.WantPayloads(t, s.client().ReadAll("t"), all...)
		wantParts(t, s.cli("", "topic", "stats", "t", "-o", "json"), `"msgBacklog": 4`)
	}
	check()
	s.killAndRestart()
	check()
	s.offloadAll("t")
	s.cli("", "topic", "unload", "t")
	check()
	wantText(t, s.cli("", "consume", "t", "-s", "offline", "-n", "4"), strings.Join(all, "\n")+"\n")
}

func TestAbortedMessagesReachNoObject(t *testing.T) {
	s, place := startOffloading(t)
	client := s.transactor()
	producer := client.Producer(unbatched("t"))
	client.begin().send(producer, "secret").abort()
	client.begin().send(producer, "public").commit()
	s.offloadAll("t")
	wantText(t, s.succeed(append([]string{"offload", "export", "t"}, storeFlags(place)...)...), "public\n")
}

func TestAbortedMessagesCrossNoLink(t *testing.T) {
	a, b := startLinked(t)
	client := a.transactor()
	producer := client.Producer(unbatched("t"))
	pulsartest.Publish(t, producer, "plain")
	kept, dropped := client.begin().send(producer, "kept"), client.begin().send(producer, "dropped")
	pulsartest.WantPayloads(t, pulsartest.Take(t, b.client().Consumer(sharing("t")), 1), "plain")
	dropped.abort()
	pulsartest.WantPayloads(t, b.client().ReadAll("t"), "plain")
	kept.commit()
	settle("t", a)
	pulsartest.WantPayloads(t, b.client().ReadAll("t"), "plain", "kept")
}

func TestAcksInATransaction(t *testing.T) {
	s := startServer(t)
	client := s.transactor()
	for _, kind := range []pulsar.SubscriptionType{pulsar.Exclusive, pulsar.Shared, pulsar.KeyShared} {
		options := sharing(fmt.Sprint("t", kind))
		options.Type = kind
		consumer := client.Consumer(options)
		pulsartest.Publish(t, client.Producer(inBatchesOf(4, options.Topic)), testkit.Numbered(0, 4)...)
		pulsartest.Publish(t, client.Producer(unbatched(options.Topic)), "4", "5")
		got := pulsartest.Take(t, consumer, 6)
		committed, aborted := client.begin().ack(consumer, got[0], got[4]), client.begin().ack(consumer, got[1], got[5])
		testkit.WantError(t, consumer.AckWithTxn(got[4], client.begin().Transaction), "another transaction")

		// What is claimed stays so for another consumer, and another load.
		consumer.Close()
		s.killAndRestart()
		consumer = client.Consumer(options)
		got = pulsartest.Take(t, consumer, 2)
		pulsartest.WantPayloads(t, got, "2", "3")
		client.begin().ack(consumer, got...).commit()
		committed.commit()
		aborted.abort()
		got = pulsartest.Take(t, consumer, 2)
		pulsartest.WantPayloads(t, got, "1", "5")
		client.begin().ack(consumer, got...).commit()
		testkit.WantError(t, consumer.AckWithTxn(got[1], client.begin().Transaction), "acknowledged already")
		wantParts(t, s.cli("", "topic", "stats", options.Topic, "-o", "json"), `"msgBacklog": 0`)
		consumer.Close()
	}
}

func TestTimedOutTransactionEndsThoughItsCoordinatorIsKilled(t *testing.T) {
	c := startCluster(t, 1)
	client := transactorAt(t, c.brokers[0].url()+","+c.brokers[1].pulsar)
	pulsartest.Publish(t, client.Producer(unbatched("in")), "input")
	consumer, producer := client.Consumer(sharing("in")), client.Producer(unbatched("out"))
	lasting := client.begin().send(client.Producer(unbatched("other")), "lasting")
	abandoned := client.beginFor(3*time.Second).send(producer, "a", "b", "c").ack(consumer, pulsartest.Take(t, consumer, 1)...)
	consumer.Close()
	pulsartest.Publish(t, producer, testkit.Numbered(0, 5)...)

	_, listed := c.brokers[0].request("GET", "/admin/v3/transactions/coordinators", "")
	dead, survivor := c.brokers[0], c.brokers[1]
	if !strings.Contains(listed, fmt.Sprintf(`{"id":%d,"brokerServiceUrl":%q}`, abandoned.GetTxnID().MostSigBits, dead.url())) {
		dead, survivor = survivor, dead
	}
	dead.kill()
	after := survivor.client()
	pulsartest.WantPayloads(t, pulsartest.Take(t, after.Consumer(sharing("out")), 5), testkit.Numbered(0, 5)...)
	again := after.Consumer(sharing("in"))
	testkit.Must(t, again.Ack(pulsartest.Take(t, again, 1)[0]))
	wantParts(t, survivor.cli("", "transaction", "show", abandoned.id()), "is aborted")
	lasting.commit()
	pulsartest.WantPayloads(t, after.ReadAll("other"), "lasting")
}

func (r *raw) endTxn(x transaction, action pulsarpb.EndTxn_Action) pulsarpb.Code {
	r.t.Helper()
	id := x.GetTxnID()
	r.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_END_TXN.Enum(), EndTxn: &pulsarpb.EndTxn{Request: new(uint64(2)), TxnHigh: &id.MostSigBits, TxnLow: &id.LeastSigBits, Action: &action}})
	return r.expect(pulsarpb.Kind_KIND_END_TXN_REPLY).EndTxnReply.GetCode()
}

func TestRetriedCommitGetsTheSameAnswerAndALateSendIsRefused(t *testing.T) {
	s := startServer(t)
	client := s.transactor()
	producer := client.Producer(unbatched("t"))
	committed, aborted := client.begin().send(producer, testkit.Numbered(0, 5)...), client.begin().send(producer, "never")
	producer.Close()
	for round := range 3 {
		r := s.connected()
		for range 2 {
			wantSame(t, r.endTxn(committed, pulsarpb.EndTxn_COMMIT), 0)
			wantSame(t, r.endTxn(committed, pulsarpb.EndTxn_ABORT), pulsarpb.Code_CODE_INVALID_TXN_STATUS)
			wantSame(t, r.endTxn(aborted, pulsarpb.EndTxn_ABORT), 0)
			wantSame(t, r.endTxn(aborted, pulsarpb.EndTxn_COMMIT), pulsarpb.Code_CODE_INVALID_TXN_STATUS)
		}
		for _, id := range []pulsar.TxnID{committed.GetTxnID(), aborted.GetTxnID(), {MostSigBits: 1, LeastSigBits: 7}} {
			late, payload := s.connected().openProducer("t", ""), payloadOf(leastMetadata, "late")
			late.write(append(pulsarwire.AppendCommand(nil, &pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SEND.Enum(), Send: &pulsarpb.Send{
				Producer: new(uint64(1)), Sequence: new(uint64(0)), TxnHigh: &id.MostSigBits, TxnLow: &id.LeastSigBits,
			}}, len(payload)), payload...))
			late.expect(pulsarpb.Kind_KIND_CLOSE_PRODUCER)
		}
		pulsartest.WantPayloads(t, s.client().ReadAll("t"), testkit.Numbered(0, 5)...)
		if round == 1 {
			s.awaitMetric("varve_transactions_unfinished", 0)
		}
		s.killAndRestart()
	}
}

func TestGoProducerSendsPlainBatchesAfterATransaction(t *testing.T) {
	s := startServer(t)
	client := s.transactor()
	producer := client.Producer(inBatchesOf(1, "t"))
	client.begin().send(producer, "committed").commit()
	pulsartest.Publish(t, producer, "plain 1", "plain 2")
	// Here they cannot be told from the transaction's own, so they fail.
	client.begin().send(producer, "aborted").abort()
	_, err := producer.Send(testkit.Context(t), &pulsar.ProducerMessage{Payload: []byte("refused")})
	testkit.WantError(t, err, "has been aborted")
	client.begin().send(producer, "last").commit()
	pulsartest.WantPayloads(t, client.ReadAll("t"), "committed", "plain 1", "plain 2", "last")
}

func TestOperatorListsAndAbortsATransaction(t *testing.T) {
	s := startServer(t, "--topic-idle-after", "200ms")
	client := s.transactor()
	wantText(t, s.cli("", "transaction", "list"), "No transaction is open.\n")
	wantSame(t, s.metric("varve_topic_loads_total"), 0)

	producer := client.Producer(unbatched("t"))
	stuck := client.begin().send(producer, "never")
	pulsartest.Publish(t, producer, "behind")
	producer.Close()
	wantParts(t, s.cli("", "transaction", "list"), stuck.id(), "open", "persistent://public/default/t")
	wantText(t, s.cli("", "transaction", "list", "--older-than", "30m"), "No transaction is open.\n")
	wantParts(t, s.cli("", "transaction", "show", stuck.id()), "is open", "Sends to")
	wantParts(t, s.cli("", "transaction", "abort", stuck.id(), "--dry-run"), "Discards what it has sent to 1 topic,", "is open")
	wantParts(t, s.cli("", "transaction", "abort", stuck.id()), "is aborted")
	testkit.WantError(t, stuck.Commit(testkit.Context(t)), "InvalidTxnStatus")
	pulsartest.WantPayloads(t, client.ReadAll("t"), "behind")
	s.awaitMetric("varve_topics", 0)

	s.tryCLI("", "transaction", "abort", "1:1").wantRefusal(t, "there is no transaction 1:1")
	s.tryCLI("", "transaction", "abort", "99:1").wantRefusal(t, "COORDINATOR:NUMBER")
	s.tryCLI("x\n", "produce", "pulsar/system/transaction_coordinator_assign").wantRefusal(t, "coordinators of transactions")
	wantText(t, s.cli("", "tenant", "list"), "public\n")
}

func TestTransactionBelongsToItsRole(t *testing.T) {
	s := startSecured(t)
	clients := map[string]transactor{}
	for _, role := range []string{"alice", "bob"} {
		wantSame(t, s.tryCLIWith(s.adminToken, "", "namespace", "grant", "public/default", role, "--actions", "produce,consume").exitCode, 0)
		clients[role] = transactor{pulsartest.Connect(t, pulsar.ClientOptions{
			URL: s.url(), TLSTrustCertsFilePath: s.keys.memberCA, Authentication: pulsar.NewAuthenticationToken(s.keys.token(role)), EnableTransaction: true,
		}), t}
	}
	x := clients["alice"].begin().send(clients["alice"].Producer(unbatched("t")), "hers")
	_, err := clients["bob"].Producer(unbatched("t")).Send(testkit.Context(t), &pulsar.ProducerMessage{Payload: []byte("his"), Transaction: x.Transaction})
	testkit.WantError(t, err, `is not one of role "bob"`)
	s.tryCLIWith(s.keys.token("bob"), "", "transaction", "abort", x.id()).wantRefusal(t, "superuser")
	wantParts(t, s.tryCLIWith(s.adminToken, "", "transaction", "list").stdout, "alice")
	for role, want := range map[string][2]bool{"alice": {true, true}, "bob": {false, true}, "carol": {false, false}} {
		shown := s.tryCLIWith(s.keys.token(role), "", "transaction", "show", x.id()).stdout
		wantParts(t, shown, "is open")
		wantSame(t, [2]bool{strings.Contains(shown, "alice"), strings.Contains(shown, "default/t")}, want)
	}
}
