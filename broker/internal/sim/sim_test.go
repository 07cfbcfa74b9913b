package sim

import (
	"flag"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first schedule")
	seeds     = flag.Uint64("seeds", 150, "how many schedules")
)

// leastIn100 is what 100 schedules must come to, or they would pass by doing nothing.
var leastIn100 = map[string]int{
	"entries": 500, "messages": 1000, "repeats dropped": 200, "transactions committed": 100, "transactions aborted": 30,
	"topics trimmed": 5, "objects": 30, "topics released from bookies": 3, "copy": 100, "shed": 10,
}

func TestSchedules(t *testing.T) {
	var mu sync.Mutex
	passed := 0
	shares, done := min(uint64(runtime.GOMAXPROCS(0)), *seeds), map[string]int{}
	t.Run("all", func(t *testing.T) {
		for share := range shares {
			t.Run(fmt.Sprint("share", share), func(t *testing.T) {
				t.Parallel()
				for seed := *firstSeed + share; seed < *firstSeed+*seeds; seed += shares {
					outcome := Run(t, seed)
					if outcome.Failure != nil {
						t.Fatalf("%s\nseed %d breaks a promise: %v\nreplay it with: make sim SEED=%[2]d SEEDS=1", strings.Join(outcome.Trace, "\n"), seed, outcome.Failure)
					}
					mu.Lock()
					passed++
					for what, count := range outcome.Done {
						done[what] += count
					}
					mu.Unlock()
				}
			})
		}
	})
	t.Logf("%d of %d schedules passed: %v", passed, *seeds, done)
	for what, least := range leastIn100 {
		if *seeds >= 150 && !t.Failed() && done[what]*100 < least*int(*seeds) {
			t.Errorf("the faults leave too little to judge: %d %s", done[what], what)
		}
	}
}

func TestASeedReplays(t *testing.T) {
	for seed := range *seeds / 10 {
		if first, second := Run(t, seed), Run(t, seed); !slices.Equal(first.Trace, second.Trace) {
			t.Fatalf("seed %d ran in two ways", seed)
		}
	}
}

func TestSimulatedEtcdAgreesWithTheRealOne(t *testing.T) {
	server, ctx := storetest.StartEtcd(t), testkit.Context(t)
	rapid.Check(t, func(t *rapid.T) {
		stores, keys := []metastore.KV{server.NewKV(), newEtcd(&clock{})}, []string{"a", "b"}
		// Revisions differ between the two, so a condition names the step at which one was seen.
		seen := [][2][]metastore.Value{{make([]metastore.Value, 2), make([]metastore.Value, 2)}}
		var leases [2][2]metastore.Lease // None, and one that is revoked at some step.
		for i, kv := range stores {
			leases[i][1], _ = kv.Grant(ctx, time.Minute)
		}
		revokeAt := rapid.IntRange(0, 5).Draw(t, "revoke at")
		for step := range 6 {
			asOf, guarded, written := rapid.IntRange(0, step).Draw(t, "as of"), rapid.IntRange(0, 1).Draw(t, "guarded"), rapid.SampledFrom(keys).Draw(t, "written")
			value := rapid.SampledFrom([][]byte{nil, {1}, {2}}).Draw(t, "value")
			leased := rapid.IntRange(0, len(value)).Draw(t, "leased")
			var (
				values   [2][]metastore.Value
				outcomes [2][]any
			)
			for i, kv := range stores {
				result, err := kv.Txn(ctx, metastore.Txn{
					If:     []metastore.Condition{{Key: keys[guarded], Revision: seen[asOf][i][guarded].Revision}},
					Writes: []metastore.Write{{Key: written, Value: value, Lease: leases[i][leased]}},
				})
				if outcomes[i] = []any{result.Applied, err, kv.Renew(ctx, leases[i][1])}; step == revokeAt {
					outcomes[i] = append(outcomes[i], kv.Revoke(ctx, leases[i][1]))
				}
				listed, _, err := kv.List(ctx, "")
				if err != nil {
					t.Fatal(err)
				}
				values[i] = make([]metastore.Value, 2)
				for _, found := range listed {
					values[i][slices.Index(keys, found.Key)], outcomes[i] = found, append(outcomes[i], found.Key, found.Data)
				}
			}
			if seen = append(seen, values); !reflect.DeepEqual(outcomes[0], outcomes[1]) {
				t.Fatalf("etcd gives %v, and the simulated one %v", outcomes[0], outcomes[1])
			}
		}
	})
}

// A schedule's heap is small, and collecting it at Go's usual pace takes a third of the time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(1000)
	m.Run()
}
