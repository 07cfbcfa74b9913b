package main

import (
	"fmt"
	"slices"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/stats"
)

func (p reporter) compactionTable() markdown.Table {
	if !p.hasSamples(compaction) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  fmt.Sprintf("Compacting distinct keys with %d B values", message.ValueBytes),
		Header: []string{"keys", "compaction", "seconds", "peak resident MiB", "before it began", "MiB of view"},
		Note:   "The peak is that of a whole standalone server, with its bookie, etcd and caches, which was started for that compaction.",
	}
	for _, of := range []pass{{false, false}, {false, true}, {true, false}, {true, true}} {
		row := []string{markdown.Number(float64(p.keysOf(of))), "the first"}
		if of.incremental {
			row[1] = fmt.Sprintf("after %d%% changed", 100/changedEvery)
		}
		for _, m := range []metric{compactionSeconds, peakMiB, peakBeforeMiB, viewMiB} {
			row = append(row, p.varveSummary(compaction, of.figure(m)))
		}
		t.Add(row...)
	}
	return t
}

// compactionTargetTable finds nothing met with too few keys.
func compactionTargetTable(r *results, o options) markdown.Table {
	t := markdown.Targets("Compaction targets")
	if o.keys < targetKeys {
		if r = newResults(); slices.Contains(o.workloads, compaction) {
			t.Note = "These are judged with at least the default -keys."
		}
	}
	add := func(measure string, incremental bool) {
		times := stats.Median(r.ratios(compaction, pass{true, incremental}.figure(peakMiB), pass{false, incremental}.figure(peakMiB)))
		t.AddVerdict(measure, fmt.Sprintf("the same: at most %vx", unchangedWithin), times, "x", times <= unchangedWithin)
	}
	add("peak memory with ten times the keys, first compaction", false)
	add("the same, second compaction", true)
	return t
}
