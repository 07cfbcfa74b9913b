package main

import (
	"github.com/varve-io/varve/bench/internal/stats"
)

type metric string

// These are of several features. The others are beside their workloads.
const (
	messagesPerSecond    metric = "msg/s"
	cpuSecondsPerMillion metric = "CPU s per million"
	p50Millis            metric = "p50 ms"
	p99Millis            metric = "p99 ms"
	gapSeconds           metric = "gap s"
	failedSends          metric = "failed sends"
	storedAgain          metric = "stored again"
	deliveredAgain       metric = "delivered again"

	liveAloneMillis   metric = "alone ms"
	liveOffloadMillis metric = "in offload ms"
	liveReplayMillis  metric = "in replay ms"
	livePutMillis     metric = "in put ms"
	liveGetMillis     metric = "in get ms"
)

// sample is the outcome of one measurement.
type sample map[metric]float64

// cell is a workload on a system, by their names.
type cell struct{ workload, system string }

type results struct {
	// samples has one for each round.
	samples map[cell][]sample
}

func newResults() *results {
	return &results{samples: map[cell][]sample{}}
}

func (r *results) values(w workload, systemName string, m metric) (values []float64) {
	for _, s := range r.samples[cell{w.name, systemName}] {
		if value, ok := s[m]; ok {
			values = append(values, value)
		}
	}
	return values
}

// median is NaN for what was not measured, and so is whatever is computed from it.
func (r *results) median(w workload, systemName string, m metric) float64 {
	return stats.Median(r.values(w, systemName, m))
}

// ratios has one of Varve's figures over another, for each round that has both.
func (r *results) ratios(w workload, of, to metric) (ratios []float64) {
	for _, s := range r.samples[cell{w.name, varveName}] {
		above, hasAbove := s[of]
		if below, hasBelow := s[to]; hasAbove && hasBelow {
			ratios = append(ratios, above/below)
		}
	}
	return ratios
}

// worst is Varve's highest in any round, and NaN for what was not measured.
func (r *results) worst(w workload, m metric) float64 {
	return stats.Percentile(r.values(w, varveName, m), 100)
}
