package main

import (
	"fmt"
	"time"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/internal/units"
)

const (
	// lagAllowance is what lag may be beyond the round trip.
	lagAllowance = 50 * time.Millisecond
	// unchangedWithin is the ratio of two p99s that still counts as no change.
	unchangedWithin = 1.25
	// relayHeadroom is how many times the link's rate the relay must carry by itself, so as not to be what is measured.
	relayHeadroom = 2
	// flatWithinPercent is how much of a backlog's second half may stay in a heap that counts as bounded.
	flatWithinPercent = 5
)

func (p reporter) linkRateTable() markdown.Table {
	if !p.hasSamples(geoThroughput) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  fmt.Sprintf("Replicating a backlog of %v, in MiB/s", units.Size(p.geoBacklog)),
		Header: []string{"through the relay", "no delay", fmt.Sprintf("%v round trip", p.roundTrip), "% of no delay"},
	}
	add := func(title string, near, far metric) {
		t.Add(title, p.varveSummary(geoThroughput, near), p.varveSummary(geoThroughput, far), markdown.Summary(percents(p.ratios(geoThroughput, far, near))))
	}
	add("the link", nearLinkRate, farLinkRate)
	add("the link, over the second half", nearLateRate, farLateRate)
	add("a plain TCP stream", nearRelayRate, farRelayRate)
	return t
}

func (p reporter) lagTable() markdown.Table {
	if !p.hasSamples(geoLag) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  fmt.Sprintf("Replication lag in ms, 1 KiB unbatched at %d msg/s", livePerSecond),
		Header: []string{"round trip", "p50", "p99", "p99 from when it was due"},
		Note:   fmt.Sprintf("From the local receipt until a consumer in the other cluster had the message, over %d messages each a round.", p.liveSamples()),
	}
	add := func(title string, of lags) {
		t.Add(title, p.varveSummary(geoLag, of.p50), p.varveSummary(geoLag, of.p99), p.varveSummary(geoLag, of.p99FromDue))
	}
	add("no delay", nearLags)
	add(p.roundTrip.String(), farLags)
	return t
}

func (p reporter) outageTable() markdown.Table {
	t := markdown.Table{
		Title:  fmt.Sprintf("Local publish p99 in ms, 1 KiB unbatched at %d msg/s", livePerSecond),
		Header: []string{"the remote is", "messages a round, down and not", "unreplicated", "remote up", "remote down", "down, times up", "down, times unreplicated"},
		Note:   "From when a message was due to be sent until its receipt.",
	}
	for _, w := range geoOutages {
		if plan := p.outagePlanOf(w); p.hasSamples(w) {
			t.Add(w.title, fmt.Sprintf("%d, %d", plan.turns*plan.downSamples, plan.turns*plan.baselineSamples),
				p.varveSummary(w, unreplicatedMillis), p.varveSummary(w, remoteUpMillis), p.varveSummary(w, remoteDownMillis),
				markdown.Summary(p.ratios(w, remoteDownMillis, remoteUpMillis)), markdown.Summary(p.ratios(w, remoteDownMillis, unreplicatedMillis)))
		}
	}
	return t
}

func (p reporter) senderMemoryTable() markdown.Table {
	if !p.hasSamples(geoMemory) {
		return markdown.Table{}
	}
	t := markdown.Table{Title: "The sender's memory in MiB, by how much it has been sent", Header: []string{"the remote is"}}
	for _, halves := range watchedHalves {
		size := units.Size(p.geoBacklog * halves / 2)
		t.Header = append(t.Header, fmt.Sprintf("live heap, %v", size), fmt.Sprintf("peak resident, %v", size))
	}
	for _, c := range senderCases {
		row := []string{c.title}
		for _, halves := range watchedHalves {
			row = append(row, p.varveSummary(geoMemory, c.heapAt(halves)), p.varveSummary(geoMemory, c.peakAt(halves)))
		}
		t.Add(row...)
	}
	return t
}

// geoTargetTable judges each on its median round. A run that is too small, or has another round trip, meets nothing.
func geoTargetTable(r *results, o options) markdown.Table {
	t := markdown.Targets("Geo-replication targets")
	if o.roundTrip != targetRoundTrip || o.geoBacklog < fullGeoBacklog || o.liveSamples() < fullLiveSamples {
		if r = newResults(); o.asksForGeo() {
			t.Note = "These are judged with the default -round-trip, and at least the default -geo-backlog and -duration."
		}
	}
	share := 100 * stats.Median(r.ratios(geoThroughput, farLinkRate, nearLinkRate))
	t.AddVerdict(fmt.Sprintf("a link's rate with a round trip of %v", targetRoundTrip), "at least 70% of no delay", share, "%", share >= 70)

	headroom := min(stats.Median(r.ratios(geoThroughput, nearRelayRate, nearLinkRate)), stats.Median(r.ratios(geoThroughput, farRelayRate, farLinkRate)))
	t.AddVerdict("the relay by itself, the worse case", fmt.Sprintf("at least %vx of the link", relayHeadroom), headroom, "x", headroom >= relayHeadroom)

	lag, limit := r.median(geoLag, varveName, farLagP99), (targetRoundTrip + lagAllowance).Milliseconds()
	t.AddVerdict("its steady lag, p99", fmt.Sprintf("under %d ms", limit), lag, " ms", lag < float64(limit))

	for _, w := range geoOutages {
		add := func(baseline string, to metric) {
			times := stats.Median(r.ratios(w, remoteDownMillis, to))
			t.AddVerdict("local publish p99, remote "+w.title, fmt.Sprintf("at most %vx of %s", unchangedWithin, baseline), times, "x", times <= unchangedWithin)
		}
		add("remote up", remoteUpMillis)
		add("unreplicated", unreplicatedMillis)
	}
	for _, c := range senderCases {
		if c.outage != nil {
			grownMiB := r.median(geoMemory, varveName, c.heapAt(2)) - r.median(geoMemory, varveName, c.heapAt(1))
			kept := 100 * grownMiB * mebibyte / float64(o.geoBacklog/2)
			t.AddVerdict("the sender's heap growth, remote "+c.title, fmt.Sprintf("at most %d%% of the second half", flatWithinPercent), kept, "%", kept <= flatWithinPercent)
		}
	}
	return t
}
