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
