package main

import (
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
)

func (p reporter) floodTable() markdown.Table {
	t := markdown.Table{
		Title:  "A tenant that floods",
		Header: []string{"workload", "offered, times its quota", "confirmed, % of its quota", "overflows"},
		Note:   fmt.Sprintf("Over %v, from %v after the flood begins.", p.tenancyWindow(), firstBurst),
	}
	p.addWorkloadRows(&t, tenancy, offeredTimesQuota, quotaPercent, heldOverflows)
	return t
}

func (p reporter) quietTable(title string, metrics ...metric) markdown.Table {
	t := markdown.Table{
		Title:  "A quiet tenant's p99 in ms, " + title,
		Header: []string{"workload", "alone", "in the flood", "times alone"},
		Note:   fmt.Sprintf("From when a message was due to be sent until its receipt, over %d messages each a round.", quietSamples(p.tenancyWindow())),
	}
	p.addWorkloadRows(&t, tenancy, metrics...)
	return t
}

// tenancyTargetTable judges a rate on its worst round and a ratio on its median. A window that is too short meets nothing.
func tenancyTargetTable(r *results, window time.Duration) markdown.Table {
	t := markdown.Targets("Tenancy targets")
	if window < fullWindow {
		r = newResults()
	}
	for _, w := range tenancyWorkloads() {
		percents := r.values(w, varveName, quotaPercent)
		worst := stats.Percentile(percents, 100)
		if lowest := stats.Percentile(percents, 0); 100-lowest > worst-100 {
			worst = lowest
		}
		t.AddVerdict("the flooding tenant's rate: "+w.title, "within 10% of its quota", worst, "%", math.Abs(worst-100) <= 10)
	}
	for _, w := range tenancyWorkloads() {
		ratio := r.median(w, varveName, apartRatio)
		t.AddVerdict("the quiet tenant's p99: "+w.title, "at most 2x of alone", ratio, "x", ratio <= 2)
	}
	return t
}
