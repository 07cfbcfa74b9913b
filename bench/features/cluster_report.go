package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/traffic"
)

func (p reporter) copiesTable() markdown.Table {
	systems := p.copySystems()
	standalone, one, three := systems[0], systems[1], systems[2]
	t := markdown.Table{
		Title:  "Messages per second, by the number of copies",
		Header: []string{"workload", "standalone", one.Title, three.Title, "three to one", "three to standalone"},
		Note:   "All copies share one disk, and all processes the same cores.",
	}
	for _, w := range p.workloads {
		if w.kind == acrossCopies {
			threeOver := func(name string) string {
				return markdown.WithUnit(p.median(w, three.Name, messagesPerSecond)/p.median(w, name, messagesPerSecond), "x")
			}
			t.Add(append(bySystem(systems, p.summaryOf(w, messagesPerSecond), w.title), threeOver(one.Name), threeOver(standalone.Name))...)
		}
	}
	return t
}

func (p reporter) failoverTable() markdown.Table {
	t := markdown.Table{
		Title:  fmt.Sprintf("The longest gap in receipts, in seconds, with %d active topics", failoverTopics),
		Header: []string{"event", "median", "worst", "failed sends", "stored again", "delivered again"},
		Note: fmt.Sprintf("A round's gap is that of its worst topic. Each topic sends %d B every %v, and is watched for %v after the event.\n"+
			"The client has its default settings. Counts are totals over the rounds.\n"+
			"Every confirmed message was read back in order.", traffic.PayloadBytes, traffic.SendInterval, p.watch),
	}
	for _, e := range events {
		if !slices.Contains(p.workloads, e.workload) {
			continue
		}
		row := []string{e.title, markdown.Number(p.median(e.workload, varveName, gapSeconds)), markdown.Number(p.worstGap(e))}
		for _, m := range []metric{failedSends, storedAgain, deliveredAgain} {
			row = append(row, strconv.Itoa(p.count(e, m)))
		}
		t.Add(row...)
	}
	return t
}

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

// worstGap is the longest in any round of any of the events, and NaN unless all were measured.
func (r *results) worstGap(of ...event) (seconds float64) {
	for _, e := range of {
		gaps := r.values(e.workload, varveName, gapSeconds)
		if len(gaps) == 0 {
			return math.NaN()
		}
		seconds = max(seconds, slices.Max(gaps))
	}
	return seconds
}

// count is the total over an event's rounds.
func (r *results) count(e event, m metric) (total int) {
	for _, value := range r.values(e.workload, varveName, m) {
		total += int(value)
	}
	return total
}
