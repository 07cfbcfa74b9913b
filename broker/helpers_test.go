package broker_test

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

const topic = "t"

// cluster is a real etcd and three real bookies behind gRPC.
type cluster struct {
	*testing.T
	kv       metastore.KV
	bookies  []ledger.Bookie
	settings broker.Settings
}

func joined(t *testing.T, etcd *storetest.Etcd) metastore.KV {
	kv := etcd.NewKV()
	_, err := metastore.JoinCluster(t.Context(), kv, "test", testkit.ClusterID)
	testkit.Must(t, err)
	return kv
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	kv := joined(t, storetest.StartEtcd(t))
	c := &cluster{T: t, kv: kv, bookies: storetest.StartBookies(t, kv, 3), settings: broker.DefaultSettings()}
	c.settings.Policies["retention"] = "forever"
	return c
}

func (c *cluster) start() *node {
	gates, bookies := storetest.Gates(c.bookies)
	n := startNode(c.T, broker.Config{Settings: c.settings, KV: c.kv, Bookies: bookies, Quorum: ledger.Quorum{Ensemble: 3, Write: 3, Ack: 2}})
	n.gates = gates
	return n
}

func (c *cluster) record() *metapb.Topic {
	name, _ := names.ParseTopic(topic)
	stored, err := metastore.Get(c.Context(), c.kv, metastore.TopicKey(name))
	testkit.Must(c, err)
	return stored.Record
}

// node is a broker and a stock client of it.
type node struct {
	pulsartest.Client
	t       *testing.T
	url     string
	log     *testkit.Log
	metrics *prometheus.Registry
	gates   []*storetest.Gate
	// crash stops the broker with nothing saved or closed.
	crash func()
}

func startNode(t *testing.T, config broker.Config) *node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	n := &node{t: t, url: "pulsar://" + listener.Addr().String(), log: testkit.NewLog(t), metrics: prometheus.NewRegistry()}

	alive, die := context.WithCancel(context.Background())
	kv := config.KV
	config.KV = storetest.Intercept(kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
		if alive.Err() != nil {
			return metastore.TxnResult{}, testkit.ErrInjected
		}
		return kv.Txn(ctx, txn)
	})
	if config.Membership != nil {
		config.Membership.Pulsar = listener.Addr().String()
	}
	config.ClusterID = testkit.ClusterID
	config.Cluster, config.Pulsar, config.Logger, config.Metrics = "test", listener, n.log.Logger(), n.metrics
	b, err := broker.Start(config)
	testkit.Must(t, err)
	n.crash = sync.OnceFunc(func() {
		die()
		_ = b.Close(alive) // It reports the topics that it left to recovery.
		// The client goes on dialling for a while, and must not reach another test's broker.
		placeholder, err := net.Listen("tcp", listener.Addr().String())
		go func() {
			if n.Close(); err == nil {
				_ = placeholder.Close()
			}
		}()
	})
	n.Client = pulsartest.Dial(t, pulsar.ClientOptions{URL: n.url})
	t.Cleanup(n.crash)
	return n
}

// metric sums a gauge or a counter over its labels.
func (n *node) metric(name string) (total float64) {
	families, err := n.metrics.Gather()
	testkit.Must(n.t, err)
	for _, family := range families {
		if family.GetName() == name {
			for _, m := range family.GetMetric() {
				total += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
			return total
		}
	}
	n.t.Fatalf("there is no metric %s", name)
	return 0
}

var (
	unbatched = pulsar.ProducerOptions{Topic: topic, DisableBatching: true}
	receipted = pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", Type: pulsar.Shared, AckWithResponse: true}
)
