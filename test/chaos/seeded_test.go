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

// startEverything returns the name of each plain topic and partition.
func (r *run) startEverything(keepAlive time.Duration, deduplicated bool) (parts []string) {
	r.t.Helper()
	topic := func(name string, partitions int) workload.Topic {
		t := workload.Topic{Name: name, Partitions: partitions, Deduplicated: deduplicated}
		parts = append(parts, t.Parts()...)
		return t
	}
	r.startMix(keepAlive, topic("red", 0), topic("blue", 3))
	actors := workload.KeyedMix(topic("green", 0))
	if deduplicated {
		// Without it, chunks that are sent again can leave a message that no client puts together.
		actors = append(actors, workload.ChunkedMix(topic("amber", 0))...)
	}
	r.startActors(keepAlive, actors...)
	return parts
}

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

// runSeed has every topic deduplicated if the seed is odd.
func runSeed(t *testing.T, seed uint64, length time.Duration) {
	plan := schedule.Generate(seed, length)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d failed. Its schedule: %v\nto apply it again: make chaos CHAOS_SEED=%[1]d CHAOS_TIME=%[3]v", seed, plan, length)
		}
	})
	flags := []string{"--lease", schedule.Lease.String(), "--ledger-max-entries", fmt.Sprint(plan.LedgerMaxEntries)}
	deduplicated := seed%2 == 1
	if deduplicated {
		flags = append(flags, "--dedup", "on")
	}
	r := prepare(t, offloading(plan.Shape, plan.OffloadLag, flags...))
	r.heal()
	parts := r.startEverything(workload.Impatient, deduplicated)
	r.awaitProgress()

	before := r.confirmedSince(0)
	if err := r.Apply(t.Context(), plan.Faults, parts, r.logf); err != nil {
		t.Error(err)
	}
	r.heal()
	// The producers offer about 400 a second.
	r.verify(before + 10*int(length.Seconds()))
}

// With no fault no client reconnects, so nothing may be stored twice either.
func TestNoFaults(t *testing.T) {
	t.Parallel()
	const sends = 3000
	r := start(t, shape(3, 1), "--ledger-max-entries", "20")
	r.startEverything(workload.Patient, false)
	r.await("enough is confirmed", func() bool { return r.confirmedSince(0) >= sends })
	r.verify(sends, check.NoRepeats)
}
