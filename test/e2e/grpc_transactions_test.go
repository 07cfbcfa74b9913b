package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func TestGRPCCommitOutlastsItsCoordinator(t *testing.T) {
	c := startCluster(t, 1)
	ctx := testkit.Context(t)
	doomed, survivor := c.owner("in")
	app := sdk(t, doomed.grpc+","+survivor.grpc)
	surely(app.Admin().CreateTopic(ctx, &varvev1.CreateTopicRequest{Topic: "out", Partitions: 4}))(t)
	in, out := surely(app.Subscribe(ctx, "in", "s"))(t), surely(app.Producer(ctx, "out"))(t)
	pulsartest.Publish(t, survivor.client().Producer(unbatched("in")), testkit.Numbered(0, 8)...)

	var txn *client.Transaction
	testkit.Eventually(t, "a transaction has its coordinator on that broker", func() bool {
		txn = surely(app.Begin(ctx))(t)
		coordinator, _, _ := strings.Cut(txn.ID(), ":")
		_, found := survivor.request("GET", "/admin/v3/transactions/coordinators", "")
		return strings.Contains(found, fmt.Sprintf(`{"id":%s,"brokerServiceUrl":%q}`, coordinator, doomed.url()))
	})
	for n := range 8 {
		d := surely(in.Receive(ctx))(t)
		testkit.Must(t, txn.Ack(d))
		testkit.Must(t, txn.PublishAsync(ctx, out, client.Message{Key: string(d.Payload), Payload: d.Payload}, nil))
		if n == 3 {
			testkit.Must(t, txn.Flush(ctx))
		}
	}
	doomed.kill()
	testkit.Must(t, txn.Commit(ctx))

	wantSame(t, surely(app.Admin().GetTopic(ctx, &varvev1.GetTopicRequest{Topic: "in"}))(t).GetSubscriptions()[0].GetBacklog(), 0)
	stock := survivor.client().Consumer(pulsar.ConsumerOptions{Topic: "out", SubscriptionName: "s", SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest})
	wantSame(t, surely(app.Admin().GetTopic(ctx, &varvev1.GetTopicRequest{Topic: "out"}))(t).GetSubscriptions()[0].GetBacklog(), 8)
	seen := map[string]bool{}
	for _, m := range pulsartest.Take(t, stock, 8) {
		seen[string(m.Payload())] = true
	}
	wantSame(t, len(seen), 8)
}

func TestGRPCReadsOnlyWhatAPulsarClientCommits(t *testing.T) {
	s, ctx := startServer(t), testkit.Context(t)
	stock := s.transactor()
	producer := stock.Producer(unbatched("t"))
	kept, dropped := stock.begin().send(producer, "kept"), stock.begin().send(producer, "dropped")
	dropped.abort()
	// A transaction is the same one through either protocol.
	app := sdk(t, s.grpc)
	joined := app.Transaction(kept.id())
	surely(joined.Publish(ctx, surely(app.Producer(ctx, "t"))(t), client.Message{Payload: []byte("joined")}))(t)
	kept.commit()
	var read []string
	for d, err := range app.Read(ctx, "t", client.Earliest()) {
		read = append(read, string(surely(d, err)(t).Payload))
	}
	wantSame(t, read, []string{"kept", "joined"})
}
