package main

import (
	"math"
	"slices"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
)

// sdkRatios has the SDK's figure over the stock client's, for each round.
func (r *results) sdkRatios(w workload, m metric) []float64 {
	return r.ratios(w, sdkRival.figure(m), stockRival.figure(m))
}

func (p reporter) rivalsRow(title string, w workload, m metric) []string {
	return []string{title, markdown.Summary(p.values(w, varveName, stockRival.figure(m))), markdown.Summary(p.values(w, varveName, sdkRival.figure(m))), markdown.Summary(p.sdkRatios(w, m))}
}

// sdkTable has a row for each of the workloads that measured a figure.
func (p reporter) sdkTable(title string, m metric) markdown.Table {
	t := markdown.Table{Title: title + ", by client", Header: []string{"workload", "pulsar-client-go", "SDK", "SDK to pulsar-client-go"}}
	for _, w := range sdkWorkloads() {
		if len(p.sdkRatios(w, m)) > 0 {
			t.Add(p.rivalsRow(w.title, w, m)...)
		}
	}
	return t
}

func (p reporter) sdkLatencyTable() markdown.Table {
	t := markdown.Table{Title: "End-to-end latency in ms, by client", Header: []string{"measure", "pulsar-client-go", "SDK", "SDK to pulsar-client-go"}}
	for _, w := range sdkWorkloads() {
		if len(p.sdkRatios(w, p50Millis)) > 0 {
			t.Add(p.rivalsRow("p50", w, p50Millis)...)
			t.Add(p.rivalsRow("p99", w, p99Millis)...)
		}
	}
	return t
}

// sdkTargetTable takes the median round of the worst workload, and judges only what was measured in full.
func sdkTargetTable(r *results, o options) markdown.Table {
	t := markdown.Targets("SDK targets")
	if !slices.ContainsFunc(o.workloads, func(w workload) bool { return w.kind == acrossClients }) {
		return t
	}
	lead, smallLead, allocations, delay := math.Inf(1), math.Inf(1), 0.0, math.NaN()
	for _, w := range sdkWorkloads() {
		if w.original() == flow.Latency {
			delay = stats.Median(r.sdkRatios(w, p50Millis))
			continue
		}
		ratio := stats.Median(r.sdkRatios(w, messagesPerSecond))
		if lead = min(lead, ratio); w.payloadBytes == 100 {
			smallLead = min(smallLead, ratio)
		}
		if !w.original().Live && w.original() != flow.Drain {
			allocations = max(allocations, r.median(w, varveName, sdkRival.figure(allocationsPerMessage)))
		}
	}
	t.AddVerdict("rate against pulsar-client-go, the worst workload", "over 1x", lead, "x", lead > 1)
	t.AddVerdict("rate against pulsar-client-go, the worse at 100 B", "at least 1.5x", smallLead, "x", smallLead >= 1.5)
	t.AddVerdict("median latency against pulsar-client-go", "under 1x", delay, "x", delay < 1)
	t.AddVerdict("allocations per message published, the worst workload", "at most 1", allocations, "", allocations <= 1)
	return t
}
