package main

import (
	"slices"

	"github.com/varve-io/varve/bench/internal/flow"
)

var (
	syncPublish       = flow.Workload{Name: "sync-1k", Title: "1 KiB, one at a time", PayloadBytes: 1024}
	halfPeakBatched   = flow.Workload{Name: "half-peak-1k-batched", Title: "1 KiB batched", PayloadBytes: 1024, Batched: true, Live: true}
	halfPeakUnbatched = flow.Workload{Name: "half-peak-1k-unbatched", Title: "1 KiB unbatched", PayloadBytes: 1024, Live: true}
	sameLoad          = flow.Workload{Name: "memory", Title: "1 KiB batched, live consumer", PayloadBytes: 1024, Batched: true, Live: true}
	startup           = flow.Workload{Name: "startup", PayloadBytes: 1024}
	// wholeRound and floor name the samples that belong to no workload.
	wholeRound = flow.Workload{Name: "whole round"}
	floor      = flow.Workload{Name: "floor"}

	halfPeaks = []flow.Workload{halfPeakBatched, halfPeakUnbatched}
	rated     = append(slices.Clone(flow.FlatOut), flow.Drain)
	workloads = slices.Concat(rated, []flow.Workload{syncPublish, flow.Latency}, halfPeaks, []flow.Workload{sameLoad, startup})

	// basisOf has the workload that fills the backlog, and those that find the peaks.
	basisOf = map[flow.Workload]flow.Workload{flow.Drain: flow.Publish1K, halfPeakBatched: flow.Live1K, halfPeakUnbatched: flow.LiveUnbatched}

	// leftOutOfQuick differ from the others only in their numbers.
	leftOutOfQuick = []flow.Workload{flow.Publish100B, flow.PublishUnbatched, flow.Live100B, flow.Live1K, halfPeakBatched}
)

func workloadNames() (names []string) {
	for _, w := range workloads {
		names = append(names, w.Name)
	}
	return names
}

func isFlatOut(w flow.Workload) bool { return slices.Contains(flow.FlatOut, w) }
