package main

import (
	"context"
	"slices"

	"github.com/varve-io/varve/bench/internal/system"
)

const (
	exclusiveRate        metric = "Exclusive msg/s"
	sharedRate           metric = "Shared msg/s"
	keySharedRate        metric = "Key_Shared msg/s"
	sharedPercent        metric = "Shared %"
	keySharedPercent     metric = "Key_Shared %"
	dedupRate            metric = "dedup msg/s"
	dedupPercent         metric = "dedup %"
	dedupCPUPercent      metric = "dedup CPU %"
	medianLateMillis     metric = "median ms late"
	worstLateMillis      metric = "worst ms late"
	orderedAckRate       metric = "acks/s in order"
	holedAckRate         metric = "acks/s with holes"
	holedAckPercent      metric = "with holes %"
	cleanReloadSeconds   metric = "clean reload s"
	killedReloadSeconds  metric = "killed reload s"
	medianSeekMillis     metric = "median seek ms"
	worstSeekMillis      metric = "worst seek ms"
	filledHeapMiB        metric = "filled heap MiB"
	filledResidentMiB    metric = "filled resident MiB"
	loadedHeapMiB        metric = "loaded heap MiB"
	loadedResidentMiB    metric = "loaded resident MiB"
	delayedReloadSeconds metric = "delayed reload s"
	plainReloadSeconds   metric = "undelayed reload s"
)

// targetEntries is the size of topic that the targets speak of.
const targetEntries = 10_000_000

// A messaging workload does all its rounds in one measurement, so that they can share a filled topic.
var (
	sharingBatched   = workload{"messaging-sharing-batched", "100 B, batched by key", sharing, 100, true}
	sharingUnbatched = workload{"messaging-sharing-unbatched", "100 B unbatched", sharing, 100, false}
	dedupBatched     = workload{"messaging-dedup-batched", "100 B batched", dedupCost, 100, true}
	dedupUnbatched   = workload{"messaging-dedup-unbatched", "100 B unbatched", dedupCost, 100, false}
	dueTimes         = workload{name: "messaging-due", kind: punctuality, payloadBytes: 100}
	large            = workload{name: "messaging-large", kind: largeTopic}

	messagingWorkloads = []workload{sharingBatched, sharingUnbatched, dedupBatched, dedupUnbatched, dueTimes, large}
)

func (w workload) isMessaging() bool { return slices.Contains(messagingWorkloads, w) }

func (m measurement) measureMessaging(ctx context.Context) error {
	// Only the profiling routes tell the live heap.
	m.system = system.Varve(m.varve, m.Pulsar, true)
	switch m.workload.kind {
	case sharing:
		return m.measureSharing(ctx)
	case dedupCost:
		return m.measureDedup(ctx)
	case punctuality:
		return m.measurePunctuality(ctx)
	default:
		return m.measureLargeTopic(ctx)
	}
}
