package registry

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/schema"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

var orders = names.Topic{Tenant: "public", Namespace: "default", Local: "orders"}

// broker has a registry whose watch says only what the test tells it to.
type broker struct {
	metastore.KV
	*Registry
	t    *testing.T
	tell func([]metastore.Value)
	away atomic.Bool
	// answered, if set, runs once, between etcd's answer and the registry hearing it.
	answered atomic.Pointer[func()]
}

func startBroker(t *testing.T, kv metastore.KV) *broker {
	b := &broker{KV: kv, t: t}
	b.Registry = Start(t.Context(), Config{KV: b, InDoubt: b.away.Load})
	return b
}

func (b *broker) Watch(_ context.Context, _ string, changed func([]metastore.Value)) {
	b.tell = changed
}

func (b *broker) Txn(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	if b.away.Load() {
		return metastore.TxnResult{}, metastore.ErrUnreachable
	}
	result, err := b.KV.Txn(ctx, txn)
	if then := b.answered.Swap(nil); then != nil {
		(*then)()
	}
	return result, err
}

func noGuard(bool) ([]metastore.Condition, error) { return nil, nil }

func (b *broker) add(kind schema.Type) int64 {
	parsed, err := schema.Parse(schema.Info{Type: kind})
	testkit.Must(b.t, err)
	version, err := b.Add(b.t.Context(), orders, parsed, noGuard, func(schema.Versions) error { return nil })
	testkit.Must(b.t, err)
	return version
}

func (b *broker) write(writes ...metastore.Write) {
	_, err := b.KV.Txn(b.t.Context(), metastore.Txn{Writes: writes})
	testkit.Must(b.t, err)
}

// recreate gives version 0 another meaning, and returns what a watch would say of that.
func (b *broker) recreate(kind schema.Type) []metastore.Value {
	b.write(metastore.ForgetTopic(orders)...)
	b.add(kind)
	result, err := b.KV.Txn(b.t.Context(), metastore.Txn{Reads: []string{string(metastore.SchemasKey(orders))}})
	testkit.Must(b.t, err)
	return result.Values
}

// firstWithoutEtcd is the type of version 0, or NONE if the broker will not say.
func (b *broker) firstWithoutEtcd() schema.Type {
	b.away.Store(true)
	defer b.away.Store(false)
	if h, err := b.Having(b.t.Context(), orders, 0); err == nil {
		return h.All[0].Type
	}
	return schema.None
}

func TestWhatTheWatchMayHaveMissedIsReadAgain(t *testing.T) {
	kv := storetest.StartEtcd(t).NewKV()
	here, there := startBroker(t, kv), startBroker(t, kv)
	here.add(schema.String)
	there.recreate(schema.Int64)

	here.tell(nil)
	if got := here.firstWithoutEtcd(); got == schema.String {
		t.Fatal("version 0 is that of a topic which has been deleted")
	}
	testkit.Eventually(t, "the new version 0 is remembered", func() bool { return here.firstWithoutEtcd() == schema.Int64 })
}

func TestAChangeDuringTheFirstReadIsRemembered(t *testing.T) {
	kv := storetest.StartEtcd(t).NewKV()
	here, there := startBroker(t, kv), startBroker(t, kv)
	there.add(schema.String)
	here.answered.Store(new(func() { here.tell(there.recreate(schema.Int64)) }))
	_, err := here.Current(t.Context(), orders)
	if testkit.Must(t, err); here.firstWithoutEtcd() != schema.Int64 {
		t.Fatalf("version 0 is %v", here.firstWithoutEtcd())
	}
}

func TestNumbersStartAgainOnlyOnceNoPartitionIsLeft(t *testing.T) {
	b := startBroker(t, storetest.StartEtcd(t).NewKV())
	partition, _ := orders.PartitionName(3)
	purgeAndAdd := func(want int64) {
		t.Helper()
		_, err := b.Delete(t.Context(), orders, true, noGuard)
		testkit.Must(t, err)
		_, err = b.Forget(t.Context(), orders)
		testkit.Must(t, err)
		if got := b.add(schema.Int64); got != want {
			t.Fatalf("the next version is %d, not %d", got, want)
		}
	}
	b.add(schema.String)
	b.write(metastore.Put(metastore.TopicKey(partition), &metapb.Topic{}))
	purgeAndAdd(2)
	b.write(metastore.Delete(metastore.TopicKey(partition)))
	purgeAndAdd(0)
}
