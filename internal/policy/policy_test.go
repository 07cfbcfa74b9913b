package policy_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/testkit"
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
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for name, values := range map[string][]string{
		"retention": {"", "7", "1d,2d", "5MiB,0s", "-1"}, "ttl": {"soon", "500ms", "-5s"}, "dedup": {"yes please"}, "max-unacked-per-consumer": {"-1", "1e9"},
	} {
		for _, value := range values {
			_, err := named(t, name).Check(value)
			testkit.WantError(t, err, name, "write")
		}
	}
	for name, bodies := range map[string][]string{
		"retention": {`{"retentionTimeInMinutes":0,"retentionSizeInMB":5}`, `{"retentionTimeInMinutes":-2,"retentionSizeInMB":-1}`, `null`, `5`},
		"ttl":       {`-1`, `"5"`, ``, `1e99`},
	} {
		for _, body := range bodies {
			_, err := named(t, name).FromPulsar([]byte(body))
			testkit.WantError(t, err, name)
		}
	}
}

func TestTheNarrowestLevelWinsOnEveryBroker(t *testing.T) {
	kv, ctx, logger := testkit.StartEtcd(t).NewKV(), testkit.Context(t), testkit.NewLog(t).Logger()
	here, there := policy.Open(ctx, kv, map[string]string{"ttl": "1s"}, logger, func() {}), policy.Open(ctx, kv, nil, logger, func() {})
	testkit.Must(t, here.Await(ctx))
	namespace := policy.Target{Tenant: "t", Namespace: "ns"}
	parent, partition := namespace, namespace
	parent.Local, partition.Local = "x", "x-partition-3"
	stale := here.Resolve(partition)

	for i, target := range []policy.Target{namespace, parent, partition} {
		if got := here.Resolve(partition).TTL; got != time.Duration(i+1)*time.Second {
			t.Fatalf("with %d levels set, the time to live is %v", i, got)
		}
		testkit.Must(t, here.Set(ctx, target, named(t, "ttl"), []string{"2s", "3s", "4s"}[i]))
	}
	testkit.Must(t, here.Set(ctx, partition, named(t, "ttl"), ""))
	testkit.Eventually(t, "the other broker agrees", func() bool {
		return there.Resolve(partition).Settings["ttl"] == policy.Setting{Value: "3s", Level: policy.Topic}
	})

	for want, r := range map[bool]policy.Resolved{false: stale, true: here.Resolve(partition)} {
		if result, err := kv.Txn(ctx, metastore.Txn{If: r.While}); result.Applied != want || err != nil {
			t.Fatalf("the guard holds: %v, %v; want %v", result.Applied, err, want)
		}
	}
}

func TestWhatIsNotKnownPermitsNoDeletion(t *testing.T) {
	kv, ctx, target := testkit.StartEtcd(t).NewKV(), testkit.Context(t), policy.Target{Tenant: "t", Namespace: "ns", Local: "x"}
	_, _, err := metastore.Ensure(ctx, kv, metastore.NamespacePoliciesKey("t/ns"), &metapb.Policies{Values: map[string]string{"legal-hold": "on"}})
	testkit.Must(t, err)
	store := policy.Open(ctx, kv, nil, testkit.NewLog(t).Logger(), func() {})
	early := store.Resolve(target)
	if testkit.Must(t, store.Await(ctx)); early.Understood || store.Resolve(target).Understood {
		t.Fatal("a policy that has not been read, or cannot be, is taken as understood")
	}
}
