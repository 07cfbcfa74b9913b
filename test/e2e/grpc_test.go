package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/testkit"
	varvev1 "github.com/varve-io/varve/proto/varve/v1"
)

func TestGRPCAnyBrokerTakesAnyCallAndOutlastsTheOwner(t *testing.T) {
	c := startCluster(t, 1)
	ctx := testkit.Context(t)
	owner, other := c.owner("t")
	direct, passedOn := sdk(t, other.grpc), sdk(t, other.grpc, client.WithoutDirectConnections())
	producers := []*client.Producer{surely(direct.Producer(ctx, "t"))(t), surely(passedOn.Producer(ctx, "t"))(t)}
	for i, p := range producers {
		surely(p.Publish(ctx, client.Message{Payload: []byte("dp"[i:i+1] + "0")}))(t)
		wantSame(t, other.metric("varve_grpc_forwarded_total"), float64(i))
	}

	plain := varvev1.NewMessagingServiceClient(testkit.DialGRPC(t, other.grpc))
	earliest := client.Earliest().Proto()
	surely(plain.Publish(ctx, &varvev1.PublishRequest{Topic: "t", Messages: []*varvev1.Message{{Payload: []byte("g0")}}}))(t)
	pulled := surely(plain.Pull(ctx, &varvev1.PullRequest{Topic: "t", Subscription: "pulled", Start: earliest}))(t).GetDeliveries()
	atOwner := varvev1.NewMessagingServiceClient(testkit.DialGRPC(t, owner.grpc))
	surely(atOwner.Ack(ctx, &varvev1.AckRequest{Topic: "t", Subscription: "pulled", Ids: []*varvev1.MessageId{pulled[0].GetId()}}))(t)
	wantSame(t, surely(passedOn.Admin().GetTopic(ctx, &varvev1.GetTopicRequest{Topic: "t"}))(t).GetSubscriptions()[0].GetBacklog(), 2)
	surely(plain.Seek(ctx, &varvev1.SeekRequest{Topic: "t", Subscription: "pulled", To: earliest}))(t)
	following := surely(plain.Read(ctx, &varvev1.ReadRequest{Topic: "t", Follow: true}))(t)

	const each = 20_000
	for n := 1; n < each; n++ {
		for i, p := range producers {
			testkit.Must(t, p.PublishAsync(ctx, client.Message{Key: fmt.Sprint(n / 10), Payload: fmt.Append(nil, "dp"[i:i+1], n)}, nil))
		}
		if n == each/2 {
			owner.kill()
		}
	}
	for _, p := range producers {
		testkit.Must(t, p.Close(ctx))
	}
	var followed []string
	for len(followed) < 2*each+1 {
		for _, d := range surely(following.Recv())(t).GetDeliveries() {
			followed = append(followed, string(d.GetMessage().GetPayload()))
		}
	}
	// The dead broker is first in the list.
	reader := surely(sdk(t, owner.grpc+","+other.grpc).Reader(ctx, "t", client.Earliest()))(t)
	var stored []string
	for d, err := reader.Receive(ctx); !errors.Is(err, io.EOF); d, err = reader.Receive(ctx) {
		stored = append(stored, string(surely(d, err)(t).Payload))
	}
	wantSame(t, followed, stored)
	for _, label := range []string{"d", "p"} {
		wantSame(t, slices.DeleteFunc(slices.Clone(stored), func(payload string) bool { return payload[:1] != label }), labelled(label, 0, each))
	}
}

func TestGRPCAppendThatLosesItsOwnerSaysThatEntriesMayBeStored(t *testing.T) {
	c := startCluster(t, 1, "--lease", "2s")
	owner, other := c.owner("t")
	builder := batch.Builder{Producer: "p"}
	builder.Add(&batch.Message{Payload: make([]byte, 100_000)})
	request := &varvev1.AppendRequest{Entries: []*varvev1.AppendEntry{{Payload: builder.Seal(0, 1, nil)}}}
	// It returns with an entry on its way to bookies that do not answer.
	leaveInDoubt := func(at, owner *server) (outcome func() error) {
		stream := surely(varvev1.NewPartitionServiceClient(testkit.DialGRPC(t, at.grpc)).Append(testkit.Context(t)))(t)
		for _, next := range []*varvev1.AppendRequest{{Open: &varvev1.OpenAppend{Attach: &varvev1.Attach{Topic: "t"}}}, request} {
			testkit.Must(t, stream.Send(next))
			surely(stream.Recv())(t)
		}
		for _, b := range c.bookies {
			b.freeze()
		}
		testkit.Must(t, stream.Send(request))
		testkit.Eventually(t, "the owner has it", func() bool { return owner.metric(`varve_memory_used_bytes{use="writes"}`) > 0 })
		return func() error {
			_, err := stream.Recv()
			return err
		}
	}
	relayed := leaveInDoubt(other, owner)
	owner.kill()
	testkit.WantError(t, relayed(), "code = Unknown", "may be stored")
	c.thawBookies()

	// It loses its lease while it is frozen, and gives the topic up when it wakes.
	direct := leaveInDoubt(other, other)
	other.freeze()
	owner.restart()
	testkit.Eventually(t, "the topic has another owner", func() bool { return owner.lookup("t") == owner.url() })
	other.signal(syscall.SIGCONT)
	testkit.WantError(t, direct(), "code = Unknown", "may be stored")
	c.thawBookies()
}

func (c *cluster) thawBookies() {
	for _, b := range c.bookies {
		b.signal(syscall.SIGCONT)
	}
}

func TestGRPCSDKGoesRoundAnAddressThatIsNotItsOwners(t *testing.T) {
	stranger := startAnother(t)
	c := startCluster(t, 1)
	c.brokers[1].stop()
	for _, advertised := range []string{stranger.grpc, freeAddress(t)} {
		c.brokers[0].stop()
		c.brokers[0] = c.newBroker("--advertised-grpc-addr", advertised)
		c.brokers[0].restart()
		ctx := testkit.Context(t)
		surely(surely(sdk(t, c.brokers[0].grpc).Producer(ctx, "t"))(t).Publish(ctx, client.Message{}))(t)
		wantSame(t, [2]float64{c.brokers[0].metric("varve_published_messages_total"), stranger.metric("varve_published_messages_total")}, [2]float64{1, 0})
	}
}

func TestGRPCOfSecuredBrokers(t *testing.T) {
	k, ctx := newKeys(t), testkit.Context(t)
	c := startSecuredStorage(k, 1)
	for range 2 {
		b := c.newBroker(slices.Concat(k.tlsFlags(), k.authFlags(), []string{"--quorum", "1/1/1", "--relay"})...)
		b.restart()
		c.brokers = append(c.brokers, b)
	}
	first, trust := &securedServer{c.brokers[0], k, k.token("admin")}, client.WithTLS(k.trust(keyPair{}))
	testkit.Eventually(t, "they know each other", func() bool {
		_, status := first.requestWith(first.adminToken, "GET", "/varve/cluster", "")
		return strings.Count(status, `"state":"up"`) == 2
	})
	const topic = "public/default/p"
	admin := sdk(t, first.grpc, trust, client.WithToken(first.adminToken))
	surely(admin.Admin().CreateTopic(ctx, &varvev1.CreateTopicRequest{Topic: topic, Partitions: 16}))(t)
	first.log.Await(t, "role=admin client=127.0.0.1")
	first.as(first.adminToken, done("POST", topicsRoute+"p/permissions/app", `["produce"]`), done("POST", topicsRoute+"p/permissions/worker", `["consume"]`))

	_, err := sdk(t, first.grpc, trust).Producer(ctx, topic)
	wantKind(t, err, client.ErrUnauthenticated)
	// The owners cannot see this certificate, and take the first broker's word for it.
	pair := k.issue("client", "app")
	app := sdk(t, first.grpc, client.WithTLS(surely(certs.LoadClient(k.memberCA, pair.cert, pair.key))(t)))
	_, err = app.Subscribe(ctx, topic, "s")
	wantKind(t, err, client.ErrForbidden)
	_, err = app.Admin().DeleteTopic(ctx, &varvev1.DeleteTopicRequest{Topic: topic})
	wantKind(t, err, client.ErrForbidden)

	// However long subscribing takes, the source gives no token that has expired.
	var subscribed atomic.Bool
	lasting := k.token("worker")
	worker := sdk(t, first.grpc, trust, client.WithTokenSource(func(context.Context) (string, error) {
		if subscribed.Load() {
			return lasting, nil
		}
		return k.token("worker", "--expires", "3s"), nil
	}))
	consumer := surely(worker.Subscribe(ctx, topic, "s"))(t)
	subscribed.Store(true)
	testkit.Eventually(t, "its streams end with their first tokens", func() bool {
		_, metrics := first.requestWith("", "GET", "/metrics", "")
		return strings.Contains(metrics, `varve_grpc_calls_total{code="Unauthenticated",method="Receive"}`)
	})
	producer := surely(app.Producer(ctx, topic))(t)
	for _, key := range testkit.Numbered(0, 32) {
		id := surely(producer.Publish(ctx, client.Message{Key: key}))(t)
		// One may come twice, as the streams end.
		testkit.Eventually(t, "it arrives", func() bool { return surely(consumer.Receive(ctx))(t).ID == id })
		testkit.Must(t, consumer.Ack(ctx, id))
	}

	testkit.Must(t, app.Transact(ctx, func(txn *client.Transaction) (err error) {
		for _, key := range testkit.Numbered(0, 32) {
			err = errors.Join(err, txn.PublishAsync(ctx, producer, client.Message{Key: key}, nil))
		}
		return err
	}))

	first.as(first.adminToken, done("DELETE", topicsRoute+"p/permissions/app", ""))
	testkit.Eventually(t, "the producer is refused", func() bool {
		_, err := producer.Publish(ctx, client.Message{})
		return errors.Is(err, client.ErrForbidden)
	})
	surely(admin.Admin().SetPolicy(ctx, &varvev1.SetPolicyRequest{Name: "max-connections-per-role", Value: "1"}))(t)
	_, err = sdk(t, first.grpc, trust, client.WithToken(lasting)).Admin().ListTenants(ctx, &varvev1.ListTenantsRequest{})
	wantKind(t, err, client.ErrQuota)
}
