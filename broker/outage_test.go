package broker_test

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

// outage is a path to etcd that fails once a number of transactions have passed.
type outage struct {
	metastore.KV
	left atomic.Int64
}

func (o *outage) Txn(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	if o.left.Add(-1) < 0 {
		return metastore.TxnResult{}, testkit.ErrInjected
	}
	return o.KV.Txn(ctx, txn)
}

func (o *outage) List(ctx context.Context, prefix string) ([]metastore.Value, int64, error) {
	if o.left.Load() <= 0 {
		return nil, 0, testkit.ErrInjected
	}
	return o.KV.List(ctx, prefix)
}

func (o *outage) Renew(ctx context.Context, lease metastore.Lease) error {
	if o.left.Load() <= 0 {
		return testkit.ErrInjected
	}
	return o.KV.Renew(ctx, lease)
}

// startMember starts a broker that takes a lease. It has no peers that it could reach.
func (c *cluster) startMember() (*node, *outage) {
	gates, bookies := storetest.Gates(c.bookies)
	path := &outage{KV: c.kv}
	path.left.Store(math.MaxInt64)
	n := startNode(c.T, broker.Config{
		Settings: c.settings, KV: path, Bookies: bookies, Quorum: ledger.Quorum{Ensemble: 3, Write: 3, Ack: 2},
		Membership: &broker.Membership{LeaseTTL: 2 * time.Second, BalanceEvery: time.Hour},
	})
	n.gates = gates
	return n, path
}

func (n *node) awaitMetric(name string, want float64) {
	n.t.Helper()
	testkit.Eventually(n.t, name+" is as wanted", func() bool { return n.metric(name) == want })
}

func TestFullLedgerTakesMoreWhileEtcdIsAway(t *testing.T) {
	// Etcd goes before a successor is made, before the full ledger is closed, and before the link.
	for calls := range int64(3) {
		t.Run("", func(t *testing.T) {
			c := newCluster(t)
			c.settings.LedgerMaxEntries = 5
			n, etcd := c.startMember()
			producer := n.Producer(unbatched)
			pulsartest.Publish(t, producer, "0")
			etcd.left.Store(calls)
			pulsartest.Publish(t, producer, testkit.Numbered(1, 30)...)
			pulsartest.WantPayloads(t, n.ReadAll(topic), testkit.Numbered(0, 30)...)

			n.crash()
			next := c.start()
			pulsartest.Publish(t, next.Producer(unbatched), "30")
			pulsartest.WantPayloads(t, next.ReadAll(topic), testkit.Numbered(0, 31)...)
		})
	}
}

func TestOwnerInDoubtServesOnlyWhatItsBookiesSayIsUnfenced(t *testing.T) {
	c := newCluster(t)
	old, etcd := c.startMember()
	kept := old.Producer(pulsar.ProducerOptions{Topic: "kept", DisableBatching: true})
	pulsartest.Publish(t, kept, "a")
	pulsartest.Publish(t, old.Producer(unbatched), "a")
	consumer := old.Consumer(receipted)
	old.Reader("no-open-ledger", pulsar.EarliestMessageID())
	old.awaitMetric("varve_topics", 3)

	etcd.left.Store(0)
	old.log.Await(t, "no open ledger")
	old.awaitMetric("varve_topics", 2)
	// The old owner writes nothing more to this topic, so it never meets the fence by itself.
	pulsartest.Publish(t, c.start().Producer(unbatched), "b")
	old.log.Await(t, "the ledger is fenced")
	old.awaitMetric("varve_topics", 1)
	pulsartest.Publish(t, kept, "b")

	etcd.left.Store(math.MaxInt64)
	seen := ""
	for !strings.HasSuffix(seen, "b") {
		seen += string(pulsartest.Take(t, consumer, 1)[0].Payload())
	}
	old.awaitMetric("varve_broker_lease_in_doubt", 0)
}

func TestStuckBookieIsDroppedWithinTheBudget(t *testing.T) {
	const budget, messageBytes, messages = 16 << 20, 256 << 10, 200
	c := newCluster(t)
	c.settings.MemoryBytes = budget
	n := c.start()
	producer, payload := n.Producer(unbatched), strings.Repeat("x", messageBytes)
	n.gates[2].Hold(storetest.Adds)
	for range messages {
		pulsartest.Publish(t, producer, payload)
		if held, used := n.gates[2].Held()*messageBytes, n.metric("varve_memory_used_bytes"); held > budget/8+2*messageBytes || used > budget {
			t.Fatalf("%d bytes wait for the stuck bookie, and %.0f are counted in all", held, used)
		}
	}
	n.log.Await(t, "too far behind")

	n.gates[2].Drop(testkit.ErrInjected)
	n.awaitMetric("varve_memory_used_bytes", 0)
	n.awaitMetric("varve_ledger_missed_copies_total", messages)
}
