package main

import (
	"fmt"
	"math"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/peer"
)

// keptUpShare of the offered load makes it the same load.
const keptUpShare = 0.9

var (
	varveStock = contender{peer.Varve, peer.Stock}
	varveAlone = contender{Peer: peer.Varve}
)

// targetTable judges only what the run measured in full.
func targetTable(r *results) markdown.Table {
	t := markdown.Targets("Targets")
	t.Note = fmt.Sprintf("A rate against a peer is that of the worst of the %d workloads that publish, and a p99 that of the worse of batched and unbatched.", len(flow.FlatOut))
	for _, w := range flow.FlatOut {
		share := r.percentOfLimit(w, peer.Stock)
		t.AddVerdict("publish, stock client, "+w.Title, "at least 75% of the limit", share, "%", share >= 75)
	}
	addRateTargets(&t, r)
	addLatencyTargets(&t, r)
	addFootprintTargets(&t, r)
	return t
}

func addRateTargets(t *markdown.Table, r *results) {
	for _, v := range rivalries {
		worst, passed := math.Inf(1), 0
		for _, w := range flow.FlatOut {
			worst = min(worst, r.times(w, v))
			if outcome := r.judge(w, v); outcome != missed && outcome != notMeasured {
				passed++
			}
		}
		t.AddVerdict("rate, "+v.title(), v.aim.wording, worst, fmt.Sprintf("x, %d of %d met", passed, len(flow.FlatOut)), passed == len(flow.FlatOut))
	}
	lead := r.rate(flow.Publish1K, varveStock) / r.rate(flow.Publish1K, contender{peer.JetStream, peer.NATS})
	t.AddVerdict("1 KiB batched, stock client, to JetStream without fsync", "at least 2x", lead, "x", lead >= 2)
}

func addLatencyTargets(t *markdown.Table, r *results) {
	for _, v := range latencyRivalries() {
		worst := 0.0
		for _, w := range halfPeaks {
			worst = max(worst, r.median(v.duelCell(w), p99Millis)/r.median(v.duelCell(w), peerP99Millis))
		}
		t.AddVerdict("p99 at half of the slower peak, "+v.title(), "under 1x", worst, "x", worst < 1)
	}
	sync, roundTrip := r.median(floorCell, appendSyncMillis), r.median(floorCell, roundTripMillis)
	for _, client := range []string{peer.Stock, peer.SDK} {
		p50 := r.median(cellOf(syncPublish, contender{peer.Varve, client}), p50Millis)
		add := func(reading string, allowed float64) {
			judged := p50
			if math.IsNaN(allowed) {
				judged = allowed
			}
			t.AddVerdict(fmt.Sprintf("one synchronous publish, p50, %s client", client), reading+": "+markdown.WithUnit(allowed, " ms"), judged, " ms", p50 <= allowed)
		}
		add("2x (fdatasync + round trip)", 2*(sync+roundTrip))
		add("2x fdatasync + round trip", 2*sync+roundTrip)
	}
}

func addFootprintTargets(t *markdown.Table, r *results) {
	pulsar := contender{Peer: peer.PulsarFsync}
	ofPulsar := func(w flow.Workload, m metric) float64 {
		return 100 * r.median(cellOf(w, varveAlone), m) / r.median(cellOf(w, pulsar), m)
	}
	share := ofPulsar(sameLoad, peakMiB)
	if !r.keptUp(varveAlone) || !r.keptUp(pulsar) {
		share = math.NaN()
	}
	t.AddVerdict("peak memory under the same load", "at most 20% of Pulsar's", share, "%", share <= 20)

	share = ofPulsar(startup, startSeconds)
	t.AddVerdict("start to ready", "at most 5% of Pulsar's", share, "%", share <= 5)

	start := max(r.median(cellOf(startup, varveAlone), startSeconds), r.median(cellOf(startup, varveAlone), restartSeconds))
	t.AddVerdict("start to ready, the slower of fresh and restart", "under 0.5 s", start, " s", start < 0.5)

	resident := r.median(cellOf(startup, varveAlone), idleMiB)
	t.AddVerdict("idle resident memory", "under 100 MiB", resident, " MiB", resident < 100)

	written := r.median(cellOf(flow.Publish1K, varveStock), processBytesPerByte)
	t.AddVerdict("bytes written to disk per payload byte, 1 KiB batched", "at most 1.15", written, "", written <= 1.15)
}

func (r *results) keptUp(c contender) bool {
	return r.rate(sameLoad, c) >= keptUpShare*r.median(cellOf(sameLoad, c), offeredPerSecond)
}
