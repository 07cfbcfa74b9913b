package policy_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

func named(t *testing.T, name string) *policy.Policy {
	p, err := policy.Named(name)
	testkit.Must(t, err)
	return p
}

func TestValuesAsTextAndAsPulsarHasThem(t *testing.T) {
	for _, test := range []struct{ name, written, canonical, pulsar string }{
		{"retention", "0", "none", `{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`},
		{"retention", "forever", "forever", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}`},
		{"retention", "5MiB", "5MiB", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":5}`},
		{"retention", "1024MiB, 168h", "7d,1GiB", `{"retentionTimeInMinutes":10080,"retentionSizeInMB":1024}`},
		{"retention", "10m", "10m", `{"retentionTimeInMinutes":10,"retentionSizeInMB":-1}`},
		{"ttl", "1m30s", "90s", `90`},
		{"dedup", "true", "on", `true`},
		{"subscription-expiry", "2h", "2h", `120`},
		{"max-unacked-per-consumer", "0", "none", `0`},
		{"publish-rate", "bytes=1024KiB, messages=5", "5,bytes=1MiB", `{"publishThrottlingRateInMsg":5,"publishThrottlingRateInByte":1048576}`},
		{"subscribe-rate", "3,per=60s", "3,per=1m", `{"subscribeThrottlingRatePerConsumer":3,"ratePeriodInSecond":60}`},
		{"dispatch-rate", "bytes=1KiB,relative=true", "bytes=1KiB,relative=on", `{"dispatchThrottlingRateInMsg":-1,"dispatchThrottlingRateInByte":1024,"ratePeriodInSecond":1,"relativeToPublishRate":true}`},
		{"backlog-size", "1KiB,then=hold", "1KiB", `{"limitSize":1024,"limitTime":-1,"policy":"producer_request_hold"}`},
		{"backlog-age", "1h,then=evict", "1h,then=evict", `{"limitSize":-1,"limitTime":3600,"policy":"consumer_backlog_eviction"}`},
		{"quorum", "3/2/2,mark-delete-rate=0.50", "3/2/2,mark-delete-rate=0.5", `{"bookkeeperEnsemble":3,"bookkeeperWriteQuorum":2,"bookkeeperAckQuorum":2,"managedLedgerMaxMarkDeleteRate":0.5}`},
		{"bookie-affinity", "b+a,secondary=c", "a+b,secondary=c", `{"bookkeeperAffinityGroupPrimary":"a,b","bookkeeperAffinityGroupSecondary":"c"}`},
		{"auto-create-topics", "partitions=4", "on,partitions=4", `{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":4}`},
		{"subscription-types", "shared,exclusive", "Exclusive,Shared", `["Exclusive","Shared"]`},
		{"offload-size", "0", "0", `0`},
		{"offload-lag", "none", "never", `-1`},
		{"delete-inactive", "60s,caught-up", "1m,caught-up", `{"inactiveTopicDeleteMode":"delete_when_subscriptions_caught_up","maxInactiveDurationSeconds":60,"deleteWhileInactive":true}`},
	} {
		p := named(t, test.name)
		canonical, err := p.Check(test.written)
		asPulsar, _ := json.Marshal(p.ToPulsar(canonical))
		back, backErr := p.FromPulsar(asPulsar)
		if canonical != test.canonical || string(asPulsar) != test.pulsar || back != canonical || err != nil || backErr != nil {
			t.Errorf("%s %q is %q, %v; for Pulsar %s; and back %q, %v", test.name, test.written, canonical, err, asPulsar, back, backErr)
		}
	}
	for _, p := range policy.Table {
		if canonical, err := p.Check(p.Default); canonical != p.Default {
			t.Errorf("the default of %s is spelt %q, %v", p.Name, canonical, err)
		}
		asPulsar, _ := json.Marshal(p.ToPulsar(p.Default))
		if back, err := p.FromPulsar(asPulsar); back != p.Default {
			t.Errorf("the default of %s comes back from %s as %q, %v", p.Name, asPulsar, back, err)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for name, values := range map[string][]string{
		"retention": {"", "7", "1d,2d", "5MiB,0s", "-1"}, "ttl": {"soon", "500ms", "-5s"}, "dedup": {"yes please"}, "max-unacked-per-consumer": {"-1", "1e9"},
		"publish-rate": {"", "1,2", "per=1m", "bytes=-1"}, "backlog-size": {"1KiB,then=drop"}, "quorum": {"1/2/1", "3/3", "0/0/0"}, "subscription-types": {"Any"},
	} {
		for _, value := range values {
			_, err := named(t, name).Check(value)
			testkit.WantError(t, err, name, "write")
		}
	}
	for name, bodies := range map[string][]string{
		"retention":    {`{"retentionTimeInMinutes":0,"retentionSizeInMB":5}`, `{"retentionTimeInMinutes":-2,"retentionSizeInMB":-1}`, `null`, `5`},
		"ttl":          {`-1`, `"five"`, ``, `1e99`},
		"publish-rate": {`{"publishThrottlingRateInMsg":-2}`, `{"publishThrottlingRateInByte":"x"}`}, "backlog-size": {`{"limitSize":1}`},
		"offload-settings": {`{"s3ManagedLedgerOffloadCredentialSecret":"x"}`},
	} {
		for _, body := range bodies {
			_, err := named(t, name).FromPulsar([]byte(body))
			testkit.WantError(t, err, name)
		}
	}
}

func open(t *testing.T, kv metastore.KV, flags map[string]string) *policy.Store {
	store := policy.NewStore(kv, flags)
	store.Follow(testkit.Context(t), testkit.NewLog(t).Logger(), func() {})
	return store
}

func setTTL(value string) func(*metapb.Scope) error {
	return func(scope *metapb.Scope) error {
		scope.Partitioned = true
		policy.Put(&scope.Policies, "ttl", value)
		return nil
	}
}

func joined(t *testing.T) metastore.KV {
	kv := storetest.StartEtcd(t).NewKV()
	_, err := metastore.JoinCluster(t.Context(), kv, "test", testkit.ClusterID)
	testkit.Must(t, err)
	return kv
}

var namespace = policy.Target{Tenant: "public", Namespace: "default"}

func TestTheNarrowestLevelWinsOnEveryBroker(t *testing.T) {
	kv, ctx := joined(t), testkit.Context(t)
	here, there := open(t, kv, map[string]string{"ttl": "1s"}), open(t, kv, nil)
	testkit.Must(t, here.Await(ctx))
	parent, partition := namespace, namespace
	parent.Local, partition.Local = "x", "x-partition-3"
	stale := here.Resolve(partition)

	for i, target := range []policy.Target{{}, namespace, parent, partition} {
		if got := here.Resolve(partition).TTL; got != time.Duration(i+1)*time.Second {
			t.Fatalf("with %d levels set, the time to live is %v", i, got)
		}
		testkit.Must(t, here.Edit(ctx, target, setTTL([]string{"2s", "3s", "4s", "5s"}[i])))
	}
	testkit.Must(t, here.Edit(ctx, partition, setTTL("")))
	testkit.Must(t, there.CatchUp(ctx, partition))
	if got := there.Resolve(partition).Settings["ttl"]; got != (policy.Setting{Value: "4s", Level: policy.Topic}) || there.Resolve(namespace).TTL != 3*time.Second {
		t.Fatalf("the other broker has %v", got)
	}

	for want, r := range map[bool]policy.Resolved{false: stale, true: here.Resolve(partition)} {
		if result, err := kv.Txn(ctx, metastore.Txn{If: r.While}); result.Applied != want || err != nil {
			t.Fatalf("the guard holds: %v, %v; want %v", result.Applied, err, want)
		}
	}
}

func TestWhatIsNotKnownPermitsNoDeletion(t *testing.T) {
	kv := joined(t)
	_, err := kv.Txn(t.Context(), metastore.Txn{Writes: []metastore.Write{metastore.Put(namespace.Key(), &metapb.Scope{Policies: map[string]string{"legal-hold": "on"}})}})
	testkit.Must(t, err)
	early, store := policy.NewStore(kv, nil).Resolve(policy.Target{}), open(t, kv, nil)
	if testkit.Must(t, store.Await(testkit.Context(t))); early.Understood || store.Resolve(namespace).Understood || !store.Resolve(policy.Target{}).Understood {
		t.Fatal("a policy that has not been read, or cannot be, is taken as understood")
	}
}
