package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/preview"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

const (
	previewedTopic = "persistent/public/default/t"
	previewedRoute = "/admin/v2/" + previewedTopic
)

func (s *server) preview(target string, change preview.Change) (effect preview.Effect) {
	s.t.Helper()
	s.getJSON("/varve/preview/"+target+"?"+change.Query().Encode(), &effect)
	return effect
}

func TestAPreviewOfAMoveCountsWhatTheMoveThenDoes(t *testing.T) {
	s := startServer(t)
	client := s.client()
	consumer := client.Consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", Type: pulsar.Shared, AckWithResponse: true})
	producer := batching(client, pulsar.NoCompression)
	for batch := range 5 {
		sendBatch(t, producer, testkit.Numbered(4*batch, 4*batch+4)...)
	}
	for i, message := range pulsartest.Take(t, consumer, 20) {
		if batch := i / 4; batch == 0 || batch == 3 {
			testkit.Must(t, consumer.Ack(message))
		}
	}
	s.awaitBacklog("t", "s", 12)

	skip := s.preview(previewedTopic, preview.Change{Kind: preview.Skip, Subscription: "s", Entries: 2})
	before := skip.Topics[0].Subscriptions[0]
	wantSame(t, skip.Totals, preview.Totals{Dropped: 8})
	wantSame(t, skip.Summary, []string{"Drops 8 unacknowledged messages, never to be delivered."})
	wantSame(t, before.AckedBeyond, 4)
	wantSame(t, s.preview(previewedTopic, preview.Change{Kind: preview.Reset, Subscription: "s", Time: time.UnixMilli(1)}).Totals, preview.Totals{Repeated: 8})
	wantSame(t, s.preview(previewedTopic, preview.Change{Kind: preview.Expire, Subscription: "s", Time: time.Now().Add(time.Hour)}).Totals, preview.Totals{Dropped: 12})
	wantSame(t, s.preview(previewedTopic, preview.Change{Kind: preview.Delete, Subscription: "s"}).Totals, preview.Totals{DeletedSubscriptions: 1, Dropped: 12, Clients: 1})
	s.awaitBacklog("t", "s", 12)

	s.wantExchanges([]exchange{done("POST", previewedRoute+"/subscription/s/skip/2", "")})
	s.awaitBacklog("t", "s", 12-skip.Dropped)
	var ledger, entry int64
	_, err := fmt.Sscanf(before.Place, "%d:%d", &ledger, &entry)
	testkit.Must(t, err)
	s.wantExchanges([]exchange{done("POST", previewedRoute+"/subscription/s/resetcursor", fmt.Sprintf(`{"ledgerId":%d,"entryId":%d}`, ledger, entry))})
	s.awaitBacklog("t", "s", 12+before.AckedBeyond)

	s.wantExchanges([]exchange{
		{"GET", "/varve/preview/" + previewedTopic + "?change=skip&subscription=none", "", 404, `no subscription \"none\"`},
		{"GET", "/varve/preview/" + previewedTopic + "?change=reset&subscription=s", "", 406, "either an id or a time"},
		{"GET", "/varve/preview/" + previewedTopic + "?change=policy&policy=ttl&value=soon", "", 412, "soon"},
		{"GET", "/varve/preview/cluster?change=delete", "", 406, "cannot be made to the cluster"},
	})
}

func TestAPreviewOfAPolicyCountsWhatThePolicyThenTakes(t *testing.T) {
	c := startCluster(t, 1, "--ledger-max-entries", "5", "--retention", "forever")
	s, client := c.brokers[0], c.client()
	topics := []string{"t", "own", "a", "b", "c", "d"}
	for _, topic := range topics {
		s.cli("", "subscription", "create", topic, "s")
		producer := client.Producer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true})
		pulsartest.Publish(t, producer, testkit.Numbered(0, 12)...)
		producer.Close()
	}
	s.cli("", "policy", "set", "own", "ttl", "1h")
	s.cli("", "subscription", "skip", "t", "s", "--entries", "7")
	s.cli("", "topic", "unload", "a")
	const namespace = "namespaces/public/default"

	wantSame(t, s.preview(namespace, preview.Change{Kind: preview.Policy, Policy: "ttl", Value: "1h"}).Summary, []string{"Takes nothing that is stored now."})
	retention := s.preview(namespace, preview.Change{Kind: preview.Policy, Policy: "retention", Value: "none"})
	if len(retention.Topics) != 1 || retention.Topics[0].Name != "persistent://public/default/t" || retention.DeletedMessages != 5 || retention.Dropped != 0 {
		t.Fatalf("only the first ledger of t is acknowledged, and the preview is %+v", retention)
	}
	ttl := preview.Change{Kind: preview.Policy, Policy: "ttl", Value: "1s"}
	testkit.Eventually(t, "all is a second old", func() bool { return s.preview(namespace, ttl).Dropped == 5+4*12 })
	s.wantExchanges([]exchange{done("PUT", topicsRoute+"unused/partitions", "3")})
	all := s.preview("tenants/public", preview.Change{Kind: preview.Delete})
	all.DeletedBytes = min(all.DeletedBytes, 1)
	wantSame(t, all.Totals, preview.Totals{DeletedNamespaces: 1, DeletedTopics: 7, DeletedSubscriptions: 6, DeletedMessages: 72, DeletedBytes: 1, Dropped: 65})

	s.cli("", "policy", "set", "public/default", "retention", "none")
	testkit.Eventually(t, "the ledger has gone", func() bool {
		return s.preview(previewedTopic, preview.Change{Kind: preview.Delete}).DeletedMessages == 12-retention.DeletedMessages
	})
	s.cli("", "policy", "set", "public/default", "ttl", "1s")
	testkit.Eventually(t, "the backlogs have expired", func() bool { return s.preview(namespace, preview.Change{Kind: preview.Delete}).Dropped == 12 })
	wantSame(t, s.preview("persistent/public/default/own", preview.Change{Kind: preview.Policy, Policy: "ttl"}).Dropped, 12)
}

func TestAPreviewCountsWhatFollowsFromAChange(t *testing.T) {
	s := startServer(t)
	for _, topic := range []string{"idle", "compacted", "stuck"} {
		s.cli("", "subscription", "create", topic, "s")
		s.cli("a\nb\n", "produce", topic, "--key", "k")
	}
	s.cli("", "policy", "set", "idle", "delete-inactive", "1s")
	last := s.preview("persistent/public/default/idle", preview.Change{Kind: preview.Delete, Subscription: "s"})
	if last.DeletedTopics != 1 || last.DeletedMessages != 2 {
		t.Errorf("the topic goes with its last subscription, and the preview is %+v", last)
	}

	s.cli("", "policy", "set", "compacted", "compaction-threshold", "1GiB")
	s.cli("", "subscription", "skip", "compacted", "s", "--all")
	wantSame(t, s.preview("persistent/public/default/compacted", preview.Change{Kind: preview.Policy, Policy: "retention", Value: "none"}).DeletedMessages, 2)

	s.cli("", "topic", "create", "closed")
	s.cli("", "topic", "terminate", "closed")
	s.cli("", "subscription", "set", "stuck", "s", "--forward", "closed")
	s.awaitStats("stuck", "is terminated")
	for _, subscription := range []string{"", "s"} {
		wantSame(t, s.preview("persistent/public/default/stuck", preview.Change{Kind: preview.Delete, Subscription: subscription}).Stranded, 2)
	}
}

func TestAPreviewCountsWhatAnotherClusterWouldNeverGet(t *testing.T) {
	a, b := startLinked(t)
	b.inlet.Cut()
	a.cli("1\n2\n3\n", "produce", "t")
	for _, change := range []preview.Change{{Kind: preview.Delete}, {Kind: preview.Policy, Policy: "replication-clusters"}} {
		wantSame(t, a.preview("namespaces/public/default", change).Stranded, 3)
	}
}

func TestADeletionThatOnePartitionWouldRefuseTakesNoOther(t *testing.T) {
	s := startServer(t)
	s.cli("", "topic", "create", "t", "--partitions", "2")
	s.cli("", "topic", "create", "closed")
	s.cli("", "topic", "terminate", "closed")
	s.cli("", "subscription", "create", "t-partition-1", "s", "--forward", "closed")
	s.cli("kept\n", "produce", "t-partition-0")
	s.cli("stranded\n", "produce", "t-partition-1")
	s.awaitStats("t-partition-1", "is terminated")
	s.wantExchanges([]exchange{{"DELETE", previewedRoute + "/partitions", "", 412, "have yet to reach"}})
	pulsartest.WantPayloads(t, s.client().ReadAll("t-partition-0"), "kept")
}
