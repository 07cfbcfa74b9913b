package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
)

// fullTransactionTime is the least -duration that is judged. Less has too few commits for a p99.
const fullTransactionTime = 2500 * time.Millisecond

func (p reporter) transactionRateTable() markdown.Table {
	t := markdown.Table{
		Title:  fmt.Sprintf("Messages per second, in transactions of %d and without", system.GroupMessages),
		Header: []string{"workload", "in transactions", "flushing as often", "free-running", "% of flushing", "% of free-running"},
		Note:   "Free-running is one producer that never waits for a receipt.",
	}
	for _, w := range transactionWorkloads() {
		if p.hasSamples(w) {
			share := func(of metric) string { return markdown.Number(100 * stats.Median(p.ratios(w, committedRate, of))) }
			t.Add(w.title, p.varveSummary(w, committedRate), p.varveSummary(w, flushedRate), p.varveSummary(w, messagesPerSecond), share(flushedRate), share(messagesPerSecond))
		}
	}
	return t
}

func (p reporter) commitTable() markdown.Table {
	t := markdown.Table{
		Title:  "Milliseconds to commit, and to publish",
		Header: []string{"workload", "commits a round", "commit p50", "commit p99", "one publish p50", "one publish p99", "whole transaction p99", "plain flush p99"},
		Note:   "One publish has the server to itself. The rest is under the workload's full load.",
	}
	p.addWorkloadRows(&t, transacting, commits, commitP50, commitP99, p50Millis, p99Millis, wholeP99, flushP99)
	return t
}

// transactionTargetTable has a row for each reading of a target, and takes the median round of the worse size of message.
func transactionTargetTable(r *results, o options) markdown.Table {
	t := markdown.Targets("Transaction targets")
	if o.duration < fullTransactionTime {
		if r = newResults(); slices.ContainsFunc(o.workloads, func(w workload) bool { return w.kind == transacting }) {
			t.Note = "These are judged with at least the default -duration."
		}
	}
	ratios := func(producers int, of, to metric) (least, most float64) {
		least = math.Inf(1)
		for _, c := range allCommitters {
			if c.producers == producers {
				ratio := stats.Median(r.ratios(c.workload, of, to))
				least, most = min(least, ratio), max(most, ratio)
			}
		}
		return least, most
	}
	addRate := func(producers int, plain metric, target string) {
		least, _ := ratios(producers, committedRate, plain)
		t.AddVerdict("rate, "+producersTitle(producers), "at least 60% of "+target, 100*least, "%", least >= 0.6)
	}
	addCommit := func(producers int, single metric, target string) {
		_, most := ratios(producers, commitP99, single)
		t.AddVerdict("commit p99, "+producersTitle(producers), "under 5x one publish's "+target, most, "x", most < 5)
	}
	for _, producers := range teamSizes {
		if addRate(producers, flushedRate, "flushing as often"); producers > 1 {
			addRate(producers, messagesPerSecond, "free-running")
		}
	}
	for _, producers := range teamSizes {
		addCommit(producers, p99Millis, "p99")
		addCommit(producers, p50Millis, "p50")
	}
	return t
}
