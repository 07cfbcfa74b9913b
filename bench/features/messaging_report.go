package main

import (
	"fmt"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/message"
)

func (p reporter) sharingTable() markdown.Table {
	t := markdown.Table{
		Title:  "Messages per second draining one backlog, by type of subscription",
		Header: []string{"workload", "Exclusive", "Shared", "Key_Shared", "Shared, % of Exclusive", "Key_Shared, % of Exclusive"},
		Note:   fmt.Sprintf("Shared and Key_Shared have %d consumers each, and there are %d keys.", sharingConsumers, message.Keys),
	}
	p.addWorkloadRows(&t, sharing, exclusiveRate, sharedRate, keySharedRate, sharedPercent, keySharedPercent)
	return t
}

func (p reporter) dedupTable() markdown.Table {
	t := markdown.Table{
		Title:  "Messages per second published, without and with deduplication",
		Header: []string{"workload", "without", "with", "rate, % of without", "server CPU a message, % of without"},
	}
	p.addWorkloadRows(&t, dedupCost, messagesPerSecond, dedupRate, dedupPercent, dedupCPUPercent)
	return t
}

func (p reporter) addWorkloadRows(t *markdown.Table, of kind, metrics ...metric) {
	for _, w := range p.workloads {
		if w.kind != of {
			continue
		}
		row := []string{w.title}
		for _, m := range metrics {
			row = append(row, markdown.Summary(p.values(w, varveName, m)))
		}
		t.Add(row...)
	}
}

func (p reporter) punctualityTable() markdown.Table {
	t := markdown.Table{Title: "Delayed messages on an idle server", Header: []string{"measure", "value"}}
	p.addMeasure(&t, "ms late, the median of a round", dueTimes, medianLateMillis)
	p.addMeasure(&t, "ms late, the worst of a round", dueTimes, worstLateMillis)
	return t
}

func (p reporter) largeTopicTable() markdown.Table {
	t := markdown.Table{Title: fmt.Sprintf("A topic of %s entries", markdown.Number(float64(p.entries))), Header: []string{"measure", "value"}}
	add := func(title string, m metric) { p.addMeasure(&t, title, large, m) }
	add("acks per second, in order", orderedAckRate)
	add("acks per second, of every other entry", holedAckRate)
	add("the second as % of the first", holedAckPercent)
	add("seconds to serve the holes, after a clean stop", cleanReloadSeconds)
	add("seconds to serve the holes, after SIGKILL", killedReloadSeconds)
	add("ms to seek by time, the median of a round", medianSeekMillis)
	add("ms to seek by time, the worst of a round", worstSeekMillis)
	add("all delayed: more MiB of live heap, once filled", filledHeapMiB)
	add("all delayed: more MiB resident, once filled", filledResidentMiB)
	add("all delayed: more MiB of live heap, loaded again", loadedHeapMiB)
	add("all delayed: more MiB resident, loaded again", loadedResidentMiB)
	add("seconds to load again, all delayed", delayedReloadSeconds)
	add("seconds to load again, none delayed", plainReloadSeconds)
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
