package main

import (
	"fmt"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/internal/units"
)

func (p reporter) loadNote(w workload) string {
	loads := p.values(w, varveName, loadAverage)
	return fmt.Sprintf("The load average was %s, and at most %s.", markdown.Number(stats.Median(loads)), markdown.Number(p.worst(w, loadAverage)))
}

func (p reporter) repairTable() markdown.Table {
	if !p.hasSamples(storageRepair) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  fmt.Sprintf("Repairing %v with no rate limit", units.Size(p.repairedBytes())),
		Header: []string{"measure", "value"}, Note: p.loadNote(storageRepair),
	}
	p.addMeasure(&t, "repair, MiB/s", storageRepair, repairRate)
	p.addMeasure(&t, "the disk's write limit, MiB/s", storageRepair, diskRate)
	t.Add("the first as % of the second", markdown.Summary(percents(p.ratios(storageRepair, repairRate, diskRate))))
	p.addMeasure(&t, "CPU seconds per GiB, of all servers", storageRepair, repairCPU)
	p.addMeasure(&t, "seconds from the request to full strength", storageRepair, repairSeconds)
	return t
}

func (p reporter) repairLiveTable() markdown.Table {
	if !p.hasSamples(storageLive) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  fmt.Sprintf("Another topic during a repair of %v at the default rate", units.Size(p.liveRepairedBytes())),
		Header: []string{"measure", "value"}, Note: p.loadNote(storageLive),
	}
	p.addMeasure(&t, "p99 alone, ms", storageLive, liveAloneMillis)
	p.addMeasure(&t, "p99 during the repair, ms", storageLive, liveRepairMillis)
	t.Add("times alone", markdown.Summary(p.ratios(storageLive, liveRepairMillis, liveAloneMillis)))
	p.addMeasure(&t, "repair, MiB/s", storageLive, repairRate)
	return t
}

func (p reporter) restartTable() markdown.Table {
	if !p.hasSamples(storageRestart) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  "A bookie's start after SIGKILL under load",
		Header: []string{"filled with", "MiB held at the kill", "sends under way", "seconds to ready", "at worst", "MiB read from the disk"}, Note: p.loadNote(storageRestart),
	}
	add := func(bytes int64, of restartFigures) {
		t.Add(units.Size(bytes).String(), p.varveSummary(storageRestart, of.held), p.varveSummary(storageRestart, of.unconfirmed), p.varveSummary(storageRestart, of.ready),
			markdown.Number(p.worst(storageRestart, of.ready)), p.varveSummary(storageRestart, of.read))
	}
	add(p.stored/restartFactor, smallRestart)
	add(p.stored, largeRestart)
	return t
}

func (p reporter) reclaimTable() markdown.Table {
	if !p.hasSamples(storageReclaim) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  fmt.Sprintf("A bookie's disk use, with %d of %d interleaved topics deleted", interleavedTopics-interleavedTopics/keptEvery, interleavedTopics),
		Header: []string{"measure", "value"}, Note: fmt.Sprintf("A segment is %v. %s", units.Size(p.segmentBytes()), p.loadNote(storageReclaim)),
	}
	add := func(title string, m metric) { p.addMeasure(&t, title, storageReclaim, m) }
	add("MiB of its directory before", filledMiB)
	add("MiB of its directory after", settledMiB)
	add("of that, the index", indexMiB)
	add("of that, the ballast file", ballastMiB)
	add("MiB of payloads kept", keptMiB)
	add("MiB rewritten", rewrittenMiB)
	add("seconds from the first deletion to the last change", reclaimSeconds)
	return t
}

// storageTargetTable judges a ratio on its median round, and a start on its worst. A run that is too small meets nothing.
func storageTargetTable(r *results, o options) markdown.Table {
	t := markdown.Targets("Storage targets")
	if o.stored < fullStored || o.liveSamples() < fullLiveSamples {
		if r = newResults(); o.asksForStorage() {
			t.Note = "These are judged with at least the default -stored and -duration."
		}
	}
	add := t.AddVerdict
	ratio := func(w workload, of, to metric) float64 { return stats.Median(r.ratios(w, of, to)) }

	share := 100 * ratio(storageRepair, repairRate, diskRate)
	add("repair with no rate limit", "at least 50% of the disk's write limit", share, "%", share >= 50)

	times := ratio(storageLive, liveRepairMillis, liveAloneMillis)
	add("live p99 during repair at the default rate", "at most 2x of alone", times, "x", times <= 2)

	ready := r.worst(storageRestart, largeReadySeconds)
	add(fmt.Sprintf("the slowest start after SIGKILL, holding %v", units.Size(max(o.stored, fullStored))), "under 2 s", ready, " s", ready < 2)

	times = ratio(storageRestart, largeReadySeconds, smallReadySeconds)
	add("that start against one with a tenth as much", fmt.Sprintf("the same: at most %vx", unchangedWithin), times, "x", times <= unchangedWithin)

	allowed := 1.5*r.median(storageReclaim, varveName, keptMiB) + float64(o.segmentBytes())/mebibyte
	share = 100 * r.median(storageReclaim, varveName, settledMiB) / allowed
	add("disk use with 90% deleted, of 1.5x live data plus a segment", "at most 100%", share, "%", share <= 100)
	return t
}
