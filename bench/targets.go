package main

import (
	"fmt"
	"math"
)

// targetTable judges only what the run measured in full.
func targetTable(r *results) table {
	t := table{title: "Targets", header: []string{"measure", "target", "measured", "result"}}
	add := func(measure, target string, value float64, unit string, met bool) {
		result := "missed"
		if math.IsNaN(value) {
			result = "not measured"
		} else if met {
			result = "met"
		}
		t.add(measure, target, withUnit(value, unit), result)
	}

	worstShare := math.Inf(1)
	for _, w := range workloads {
		if w.publishesFlatOut() {
			worstShare = min(worstShare, r.varvePercentOfLimit(w))
		}
	}
	add("durable publish, the worst workload", "at least 50% of the limit", worstShare, "%", worstShare >= 50)

	lead := r.varveOver(headline, jetStreamName)
	add("durable 1 KiB batched against JetStream without fsync", "at least 2x", lead, "x", lead >= 2)

	written := r.median(headline, varveName, processBytesPerByte)
	add("bytes written to disk per payload byte, 1 KiB batched", "at most 1.15", written, "", written <= 1.15)

	start := max(r.median(startup, varveName, freshStartSeconds), r.median(startup, varveName, restartSeconds))
	add("start to ready, the slower of fresh and restart", "under 0.5 s", start, " s", start < 0.5)

	resident := r.median(startup, varveName, idleMiB)
	add("idle resident memory", "under 100 MiB", resident, " MiB", resident < 100)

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
