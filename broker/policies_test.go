package broker_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

// set changes a policy as another broker would. An empty topic stands for the namespace.
func (c *cluster) set(local, name, value string) {
	ctx, stop := context.WithCancel(testkit.Context(c))
	defer stop()
	store := policy.NewStore(c.kv, nil)
	store.Follow(ctx, testkit.NewLog(c).Logger(), func() {})
	testkit.Must(c, store.Edit(ctx, policy.Target{Tenant: "public", Namespace: "default", Local: local}, func(scope *metapb.Scope) error {
		policy.Put(&scope.Policies, name, value)
		return nil
	}))
}

func (c *cluster) count(prefix string) int {
	values, _, err := c.kv.List(c.Context(), prefix)
	testkit.Must(c, err)
	return len(values)
}

// stalePolicies hears nothing of policies while it is set.
type stalePolicies struct {
	metastore.KV
	stale atomic.Bool
}

func (s *stalePolicies) List(ctx context.Context, prefix string) ([]metastore.Value, int64, error) {
	if s.stale.Load() && prefix == string(metastore.Scopes) {
		return nil, 0, testkit.ErrInjected
	}
	return s.KV.List(ctx, prefix)
}

func (s *stalePolicies) Watch(ctx context.Context, prefix string, changed func([]metastore.Value)) {
	s.KV.Watch(ctx, prefix, func(changes []metastore.Value) {
		if !s.stale.Load() || prefix != string(metastore.Scopes) {
			changed(changes)
		}
	})
}

func TestStalePolicyPermitsNoDeletion(t *testing.T) {
	c := newCluster(t)
	c.settings.LedgerMaxEntries = 1
	c.set("", "retention", "none")
	kv := &stalePolicies{KV: c.kv}
	_, bookies := storetest.Gates(c.bookies)
	n := startNode(t, broker.Config{Settings: c.settings, KV: kv, Bookies: bookies, Quorum: ledger.Quorum{Ensemble: 3, Write: 3, Ack: 2}})
	consumer := n.Consumer(receipted)
	pulsartest.Publish(t, n.Producer(unbatched), "a", "b")

	kv.stale.Store(true)
	c.set(topic, "retention", "forever")
	// One ack is enough to start a trim, which a second would race with.
	testkit.Must(t, consumer.Ack(pulsartest.Take(t, consumer, 2)[0]))
	n.log.Await(t, "giving up the topic")
	n.crash()
	pulsartest.WantPayloads(t, c.start().ReadAll(topic), "a", "b")
}

func TestTopicsKeepTheirOwnRetentionThroughRestarts(t *testing.T) {
	c := newCluster(t)
	c.settings.LedgerMaxEntries, c.settings.SweepEvery = 5, 10*time.Millisecond
	c.set("", "retention", "none")
	topics, n := testkit.Numbered(0, 10), c.start()
	for _, name := range topics {
		c.set(name, "retention", "forever")
	}
	n.crash()
	for round := range 4 {
		n = c.start()
		for _, name := range append(topics, "unprotected") {
			pulsartest.Publish(t, n.Producer(pulsar.ProducerOptions{Topic: name, DisableBatching: true}), testkit.Numbered(round*5, round*5+5)...)
			c.set(name, "max-unacked-per-consumer", fmt.Sprint(round+1))
		}
		testkit.Eventually(t, "the unprotected topic is trimmed", func() bool { return n.metric("varve_trimmed_ledgers_total") > 0 })
		n.crash()
	}
	n = c.start()
	for _, name := range topics {
		pulsartest.WantPayloads(t, n.ReadAll(name), testkit.Numbered(0, 20)...)
	}
}

func TestPolicyReachesALiveTopic(t *testing.T) {
	c := newCluster(t)
	n := c.start()
	producer := n.Producer(unbatched)
	c.set(topic, "dedup", "on")
	testkit.Eventually(t, "a repeat is recognised", func() bool {
		id, err := producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte("a"), SequenceID: new(int64(1))})
		testkit.Must(t, err)
		return id.LedgerID() == -1
	})
}

func TestRepeatIsNotConfirmedBeforeItsFirstCopyIsDurable(t *testing.T) {
	c := newCluster(t)
	c.settings.Policies["dedup"] = "on"
	n := c.start()
	options := pulsar.ProducerOptions{Topic: topic, Name: "p", DisableBatching: true}
	producer := n.Producer(options)
	pulsartest.Publish(t, producer, "0")
	for _, gate := range n.gates {
		gate.Hold(storetest.Adds)
	}
	var confirmed atomic.Int64
	for range 2 {
		producer.SendAsync(t.Context(), &pulsar.ProducerMessage{Payload: []byte("1"), SequenceID: new(int64(1))}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			if err == nil {
				confirmed.Add(1)
			}
		})
	}
	n.awaitMetric("varve_duplicate_messages_total", 1)
	n.crash()

	// The write never happened, so its id is not remembered.
	next := c.start()
	if pulsartest.Publish(t, next.Producer(options), "1"); confirmed.Load() != 0 {
		t.Fatal("a send was confirmed with no bookie answering")
	}
	pulsartest.WantPayloads(t, next.ReadAll(topic), "0", "1")
}

func TestDeletionThatIsCutShortAtAnyStepIsFinished(t *testing.T) {
	c := newCluster(t)
	c.settings.LedgerMaxEntries, c.settings.SweepEvery = 1, 20*time.Millisecond
	n := c.start()
	n.Consumer(receipted).Close()
	producer := n.Producer(unbatched)
	pulsartest.Publish(t, producer, testkit.Numbered(0, 140)...)
	producer.Close()
	n.crash()
	scopes := c.count("scopes/")
	c.set(topic, "delete-inactive", "1s,caught-up")
	c.set("", "ttl", "1s")

	// Each broker gets one write further into the deletion than the last.
	steps := 0
	for ; c.count("topics/") > 0; steps++ {
		var deletions atomic.Int64
		_, bookies := storetest.Gates(c.bookies)
		n := startNode(t, broker.Config{
			Settings: c.settings, Bookies: bookies, Quorum: ledger.Quorum{Ensemble: 3, Write: 3, Ack: 2},
			KV: storetest.Intercept(c.kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
				if deletions.Load() > 0 {
					return metastore.TxnResult{}, testkit.ErrInjected
				}
				result, err := c.kv.Txn(ctx, txn)
				if last := len(txn.Writes) - 1; result.Applied && last > 0 && txn.Writes[last].Value == nil && !strings.HasPrefix(txn.Writes[0].Key, "ledgers/") {
					deletions.Add(1)
				}
				return result, err
			}),
		})
		testkit.Eventually(t, "something is deleted", func() bool { return deletions.Load() > 0 })
		n.crash()
	}
	if ledgers, pages := c.count("ledgers/"), c.count("chains/"); ledgers+pages != 0 || c.count("scopes/") != scopes || steps < 4 {
		t.Fatalf("after %d steps, %d ledgers, %d pages and %d of %d scopes are left", steps, ledgers, pages, c.count("scopes/"), scopes)
	}
}

func TestTopicWithOnlyADistantMessageIsLeftAtRest(t *testing.T) {
	c := newCluster(t)
	c.settings.Policies["ttl"], c.settings.SweepEvery, c.settings.TopicIdleAfter = "1s", 10*time.Millisecond, 100*time.Millisecond
	n := c.start()
	n.Consumer(receipted).Close()
	producer, due := n.Producer(unbatched), time.Now().Add(24*time.Hour)
	_, err := producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte("a"), DeliverAt: due})
	testkit.Must(t, err)
	producer.Close()
	testkit.Eventually(t, "nothing falls due before it", func() bool { return c.record().GetRest().GetBacklogSinceUnixMillis() >= due.UnixMilli() })
}
