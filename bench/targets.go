package main

import (
	"fmt"

	"github.com/varve-io/varve/bench/internal/markdown"
)

// failoverTargetTable judges only what the run measured in full.
func failoverTargetTable(r *results) markdown.Table {
	t := markdown.Targets("Failover targets")
	add := t.AddVerdict

	gap := r.worstGap(ownerKilled)
	add("longest gap, owner killed", "under 2 s", gap, " s", gap < 2)

	gap = r.worstGap(ownerFrozen, ownerCutOff)
	add("longest gap, owner frozen or cut off, for a new client", "under 8 s", gap, " s", gap < 8)

	gap = r.worstGap(bookieKilled, bookieFrozen, bookieKilledSpare, bookieFrozenSpare)
	add("longest gap, one bookie killed or frozen", "under 0.5 s", gap, " s", gap < 0.5)

	gap, failed := r.worstGap(rollingRestart), r.count(rollingRestart, failedSends)
	add("longest gap, rolling restart", "under 1 s, no failed send", gap, fmt.Sprintf(" s, %d failed", failed), gap < 1 && failed == 0)
	return t
}

// messagingTargetTable takes the worse of each pair of workloads. A topic that is too small meets nothing.
func messagingTargetTable(r *results, entries int64) markdown.Table {
	t := markdown.Targets("Messaging targets")
	add := t.AddVerdict
	median := func(w workload, m metric) float64 { return r.median(w, varveName, m) }

	share := min(median(sharingBatched, sharedPercent), median(sharingUnbatched, sharedPercent))
	add("Shared with 10 consumers", "at least 70% of Exclusive", share, "%", share >= 70)

	share = min(median(sharingBatched, keySharedPercent), median(sharingUnbatched, keySharedPercent))
	add("Key_Shared with 10 consumers", "at least 70% of Exclusive", share, "%", share >= 70)

	cost := 100 - min(median(dedupBatched, dedupPercent), median(dedupUnbatched, dedupPercent))
	add("publish rate lost to deduplication", "under 5%", cost, "%", cost < 5)

	late := r.worst(dueTimes, worstLateMillis)
	add("the latest delayed message", "within 100 ms of due", late, " ms", late <= 100)

	if entries < targetEntries {
		r = newResults()
	}
	share = median(large, holedAckPercent)
	add("acks that leave 5 million holes", "at least 90% of in order", share, "%", share >= 90)

	reload := max(median(large, cleanReloadSeconds), median(large, killedReloadSeconds))
	add("reloading them, the slower of clean and killed", "under 1 s", reload, " s", reload < 1)

	grown := max(median(large, filledHeapMiB), median(large, loadedHeapMiB))
	add("10 million pending delayed messages, live heap", "under 100 MiB", grown, " MiB", grown < 100)

	grown = max(median(large, filledResidentMiB), median(large, loadedResidentMiB))
	add("10 million pending delayed messages, resident", "under 100 MiB", grown, " MiB", grown < 100)

	seek := r.worst(large, worstSeekMillis)
	add("the slowest seek by time over 10 million messages", "under 50 ms", seek, " ms", seek < 50)
	return t
}
