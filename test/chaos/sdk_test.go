//go:build chaos && linux

package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/schedule"
	"github.com/varve-io/varve/test/chaos/workload"
)

func TestSDKFixedSeed(t *testing.T) {
	t.Parallel()
	runSDKSeed(t, 3, 30*time.Second)
}

func TestSDKLong(t *testing.T) { runLong(t, runSDKSeed) }

// runSDKSeed has the faults of runSeed. The stock client still reads back, so the SDK is not its own witness.
func runSDKSeed(t *testing.T, seed uint64, length time.Duration) {
	plan := schedule.Generate(seed, length)
	explainFailure(t, "chaos-sdk", seed, length, plan)
	r := prepare(t, configWith(plan, "--dedup", "off"))
	r.heal()
	parts := r.startSDKActors(int(seed%2), "")
	r.awaitProgress()
	if r.metric("varve_grpc_forwarded_total", r.Brokers...) == 0 {
		t.Fatal("no broker has forwarded a call")
	}
	r.sufferAndVerify(plan, parts, length)
}

// startSDKActors gives direct and forwarded routes by turns, and returns the name of each plain topic and partition.
func (r *run) startSDKActors(firstTurn int, prefix string) (parts []string) {
	r.t.Helper()
	red, blue, green := workload.Topic{Name: prefix + "red"}, workload.Topic{Name: prefix + "blue", Partitions: 3}, workload.Topic{Name: prefix + "green"}
	r.create(blue)
	for i, actor := range slices.Concat(workload.SDKMix(red), workload.SDKMix(blue), workload.SDKKeyedMix(green)) {
		// They begin at different brokers, so that each forwards for some.
		first := i / 2 % len(r.Brokers)
		addresses := cluster.GRPCAddresses(slices.Concat(r.Brokers[first:], r.Brokers[:first])...)
		routes := [2]workload.Route{r.workload.Direct(addresses), r.workload.Forwarded(addresses)}
		r.workload.StartSDK(routes[(firstTurn+i)%2], actor)
	}
	return slices.Concat(red.Parts(), blue.Parts(), green.Parts())
}
