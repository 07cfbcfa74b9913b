//go:build chaos && linux

package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/varve-io/varve/test/chaos/check"
	"github.com/varve-io/varve/test/chaos/schedule"
	"github.com/varve-io/varve/test/chaos/workload"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of TestLong; 0 draws one")
	totalTime = flag.Duration("time", 0, "how long TestLong spends in faults")
)

// roundLength is the most that one seed runs for, so that any failure is quick to replay.
const roundLength = time.Minute

var mixedTopics = []workload.Topic{{Name: "red"}, {Name: "green"}, {Name: "blue", Partitions: 3}}

func TestFixedSeeds(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{1, 2, 3} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			runSeed(t, seed, 30*time.Second)
		})
	}
}

// TestLong runs one seed after another, each on a new cluster, and stops at the first that fails.
func TestLong(t *testing.T) {
	if *totalTime == 0 {
		t.Skip("it needs -time; see `make chaos`")
	}
	seed := *firstSeed
	if seed == 0 {
		seed = 1 + rand.Uint64N(1e9)
	}
	t.Logf("the first seed is %d", seed)
	for left := *totalTime; left > 0 && !t.Failed(); seed, left = seed+1, left-roundLength {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runSeed(t, seed, min(left, roundLength)) })
	}
}

func runSeed(t *testing.T, seed uint64, length time.Duration) {
	plan := schedule.Generate(seed, length)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d failed. Its schedule: %v\nto apply it again: make chaos CHAOS_SEED=%[1]d CHAOS_TIME=%[3]v", seed, plan, length)
		}
	})
	r := start(t, plan.Shape, "--lease", schedule.Lease.String(), "--ledger-max-entries", fmt.Sprint(plan.LedgerMaxEntries))
	r.startMix(workload.Impatient, mixedTopics...)
	r.awaitProgress()

	var parts []string
	for _, topic := range mixedTopics {
		parts = append(parts, topic.Parts()...)
	}
	before := r.confirmedSince(0)
	if err := r.Apply(t.Context(), plan.Faults, parts, r.logf); err != nil {
		t.Error(err)
	}
	r.heal()
	// The producers offer 450 a second.
	r.verify(before + 10*int(length.Seconds()))
}

// With no fault no client reconnects, so nothing may be stored twice either.
func TestNoFaults(t *testing.T) {
	t.Parallel()
	const sends = 3000
	r := start(t, shape(3, 1), "--ledger-max-entries", "20")
	r.startMix(workload.Patient, mixedTopics...)
	r.await("enough is confirmed", func() bool { return r.confirmedSince(0) >= sends })
	r.verify(sends, check.NoRepeats)
}
