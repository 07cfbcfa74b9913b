//go:build chaos && linux

package chaos

import (
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/test/chaos/check"
	"github.com/varve-io/varve/test/chaos/cluster"
	"github.com/varve-io/varve/test/chaos/history"
	"github.com/varve-io/varve/test/chaos/schedule"
)

// sweepEvery puts an abandoned upload's second removal 30 s after its first. That is later than a
// fault lets its writer finish it, and well within patience.
const sweepEvery = 250 * time.Millisecond

// offloading has brokers offload each ledger as it closes.
func offloading(shape schedule.Shape, lag time.Duration, brokerFlags ...string) cluster.Config {
	flags := []string{"--offload-size", "0", "--offload-lag", lag.String(), "--sweep-every", sweepEvery.String()}
	return cluster.Config{Shape: shape, WithStore: true, BrokerFlags: append(flags, brokerFlags...)}
}

// awaitTiers gives the promises time, and returns the last that it saw. If they stay broken, the verdict says so.
func (r *run) awaitTiers(promises ...check.Check) (tiers history.Tiers, err error) {
	if r.Store == nil {
		return tiers, nil
	}
	topics := map[string]bool{}
	for _, send := range r.history().Sends {
		topics[send.ID.Topic] = true
	}
	for _, name := range r.othersTopics {
		topics[name] = true
	}
	r.eventually(func() bool {
		tiers, err = r.Tiers(r.context(), slices.Sorted(maps.Keys(topics)))
		return err == nil && check.Run(&history.History{TiersAtEnd: tiers}, promises...) == nil
	})
	return tiers, err
}

// catchUpStore leaves the next reading only objects to read, but for any ledger that is open.
func (r *run) catchUpStore() error {
	tiers, err := r.awaitTiers(check.StoreCaughtUp)
	r.workload.Recorder.Record(func(h *history.History) { h.TiersAtLastReading = tiers })
	return err
}

func (r *run) auditStore() error {
	tiers, err := r.awaitTiers(check.StoreCaughtUp, check.StoreExact)
	r.workload.Recorder.Record(func(h *history.History) { h.TiersAtEnd = tiers })
	if r.Store != nil {
		r.logf("the store has %d objects, for %d ledgers", len(tiers.Objects), len(tiers.Ledgers))
	}
	return err
}
