package main

import (
	"slices"

	"github.com/varve-io/varve/bench/internal/system"
)

type kind int

const (
	// acrossCopies publishes to standalone and to clusters.
	acrossCopies kind = iota
	failover
	sharing
	dedupCost
	punctuality
	largeTopic
	tenancy
	offloading
	replicating
	// acrossClients has the SDK and the stock client on one server.
	acrossClients
	// storing is what bookies do by themselves: repair, restart and reclaiming space.
	storing
	transacting
	compacting
)

type workload struct {
	// name is for -only and for files, and title for tables.
	name, title  string
	kind         kind
	payloadBytes int
	batched      bool
}

var (
	copiesBatched = workload{"copies-1k-batched", "1 KiB batched", acrossCopies, 1024, true}

	workloads = slices.Concat([]workload{
		copiesBatched,
		{"copies-1k-unbatched", "1 KiB unbatched", acrossCopies, 1024, false},
	}, eventWorkloads(), tenancyWorkloads(), storageWorkloads, offloadWorkloads, geoWorkloads, sdkWorkloads(), transactionWorkloads(), []workload{compaction}, messagingWorkloads)
)

func workloadNames() (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

func (w workload) needsCluster() bool {
	return w.kind == acrossCopies || w.kind == failover || w.kind == tenancy && floodingOf(w).clustered
}

// isQuick leaves out most of what needs a cluster, whose timeouts cannot be shortened, and most of geo-replication and of the SDK.
func (w workload) isQuick() bool {
	if w.kind == acrossClients {
		// It covers the producer and the consumer with one server.
		return w.name == "sdk-live-100b-batched"
	}
	if w.kind == transacting {
		return w.name == "transactions-100b-by-16" // The others differ only in their numbers.
	}
	if w.kind == storing {
		return w != storageLive // The other repair covers most of it.
	}
	if w.kind == replicating {
		// These two cover a drain, an outage and both ways of reading back, with few servers to start.
		return w == geoThroughput || w == geoKilled
	}
	return !w.needsCluster() || slices.Contains([]workload{copiesBatched, unlistedKilled.workload, rollingRestart.workload}, w)
}

// runsOnce is for those that have rounds of their own, and for those that are long and do not depend on the machine's speed.
func (w workload) runsOnce() bool {
	return w.hasOwnRounds() || w == geoMemory || w == storageReclaim || w == compaction
}

func (w workload) hasOwnRounds() bool { return w.isMessaging() || w == storageRestart }

func (w workload) modeOf(s system.System) system.Mode {
	if w.batched {
		return s.Batched[0]
	}
	return s.Unbatched
}
