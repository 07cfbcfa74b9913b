package broker_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

func TestKnownSchemaServesWhileEtcdIsAway(t *testing.T) {
	c := newCluster(t)
	n, etcd := c.startMember()
	options := pulsar.ProducerOptions{Topic: topic, Schema: pulsar.NewStringSchema(nil)}
	pulsartest.Publish(t, n.Producer(options), "before")
	n.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest}).Close()

	etcd.left.Store(0)
	pulsartest.Publish(t, n.Producer(options), "during")
	consumer := n.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", Schema: options.Schema})
	var got *string
	if testkit.Must(t, pulsartest.Take(t, consumer, 2)[1].GetSchemaValue(&got)); *got != "during" {
		t.Fatalf("got %q", *got)
	}
}

func (c *cluster) startOn(kv metastore.KV) *node {
	_, bookies := storetest.Gates(c.bookies)
	return startNode(c.T, broker.Config{Settings: c.settings, KV: kv, Bookies: bookies, Quorum: ledger.Quorum{Ensemble: 3, Write: 3, Ack: 2}})
}

func avroWith(fields ...string) pulsar.Schema {
	for i, name := range fields {
		fields[i] = `{"name":"` + name + `","type":"int"}`
	}
	return pulsar.NewAvroSchema(`{"type":"record","name":"R","fields":[`+strings.Join(fields, ",")+`]}`, nil)
}

// latePolicies hears nothing of policies, once it is stale, until its broker asks etcd about them.
type latePolicies struct {
	stalePolicies
	wake atomic.Pointer[func([]metastore.Value)]
}

func (l *latePolicies) Watch(ctx context.Context, prefix string, changed func([]metastore.Value)) {
	if prefix == string(metastore.Scopes) {
		l.wake.Store(&changed)
	}
	l.stalePolicies.Watch(ctx, prefix, changed)
}

func (l *latePolicies) Txn(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	if slices.ContainsFunc(txn.Reads, func(key string) bool { return strings.HasPrefix(key, string(metastore.Scopes)) }) && l.stale.Swap(false) {
		(*l.wake.Load())(nil)
	}
	return l.KV.Txn(ctx, txn)
}

func TestSchemasAreJudgedByAPolicyJustSetElsewhere(t *testing.T) {
	c := newCluster(t)
	kv := &latePolicies{stalePolicies: stalePolicies{KV: c.kv}}
	n := c.startOn(kv)
	set := func(name, value string) {
		kv.stale.Store(true)
		c.set("", name, value)
	}
	n.Producer(pulsar.ProducerOptions{Topic: topic, Schema: avroWith("a")})

	set("schema-compatibility", "ALWAYS_COMPATIBLE")
	n.Consumer(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", Schema: avroWith("b")})

	set("schema-compatibility", "FULL")
	_, err := n.CreateProducer(pulsar.ProducerOptions{Topic: topic, Schema: avroWith("b")})
	testkit.WantError(t, err, "FULL", `field "b"`)

	set("schema-compatibility", "ALWAYS_COMPATIBLE")
	n.Producer(pulsar.ProducerOptions{Topic: topic, Schema: avroWith("b")})
}

func TestConsumerThatLosesTheRaceForAnUnusedTopicAddsNoVersion(t *testing.T) {
	c := newCluster(t)
	reached, proceed := make(chan struct{}), make(chan struct{})
	var held atomic.Bool
	release := sync.OnceFunc(func() { close(proceed) })
	defer release()
	n := c.startOn(storetest.Intercept(c.kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
		if len(txn.Writes) > 0 && strings.HasPrefix(txn.Writes[0].Key, string(metastore.AllSchemas)) && !held.Swap(true) {
			close(reached)
			<-proceed
		}
		return c.kv.Txn(ctx, txn)
	}))
	subscribed := make(chan error, 1)
	go func() {
		// It can read what the producer writes, and could not follow that as a version.
		_, err := n.Subscribe(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "s", Schema: avroWith("a")})
		subscribed <- err
	}()
	testkit.Receive(t, "the consumer's write", reached)
	n.Producer(pulsar.ProducerOptions{Topic: topic, Schema: avroWith("a", "b")})
	release()
	testkit.Must(t, testkit.Receive(t, "the consumer's answer", subscribed))
	if added := n.metric("varve_schema_versions_added_total"); added != 1 {
		t.Fatalf("%v versions were added", added)
	}
}
