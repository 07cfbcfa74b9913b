package main

import (
	"fmt"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/internal/units"
)

// flatWithin is the growth in peak memory, in percent, that still counts as flat.
const flatWithin = 25

func percents(ratios []float64) (all []float64) {
	for _, ratio := range ratios {
		all = append(all, 100*ratio)
	}
	return all
}

func (p reporter) hasSamples(w workload) bool { return len(p.samples[cell{w.name, varveName}]) > 0 }

func (p reporter) varveSummary(w workload, m metric) string {
	return markdown.Summary(p.values(w, varveName, m))
}

func (p reporter) transferTable() markdown.Table {
	if !p.hasSamples(offloadTransfer) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  fmt.Sprintf("Moving a ledger of %v to MinIO and back, in MiB/s", units.Size(p.backlogBytes())),
		Header: []string{"Varve", "rate", "beside", "its rate", "Varve, % of that"},
		Note: fmt.Sprintf("With a lag of 0, reading the object back and releasing the ledger takes %s s. The delayed replay makes %s requests.",
			p.varveSummary(offloadTransfer, releaseSeconds), p.varveSummary(offloadTransfer, replayRequests)),
	}
	add := func(title string, of metric, otherTitle string, other metric) {
		t.Add(title, p.varveSummary(offloadTransfer, of), otherTitle, p.varveSummary(offloadTransfer, other), markdown.Summary(percents(p.ratios(offloadTransfer, of, other))))
	}
	delayed := fmt.Sprintf("cold replay, %v a request", storeDelay)
	add("upload", uploadRate, "PutObject", putRate)
	add("upload", uploadRate, "PutObject, payload not signed", unsignedPutRate)
	add("cold replay", replayRate, "GetObject", getRate)
	add("cold replay, stock client", stockReplayRate, "GetObject", getRate)
	add(delayed, delayedReplayRate, "itself, through the proxy with no delay", proxiedReplayRate)
	add(delayed, delayedReplayRate, "GetObject", getRate)
	add(delayed, delayedReplayRate, "GetObject, with the delay", delayedGetRate)
	return t
}

func (p reporter) coldSeekTable() markdown.Table {
	if !p.hasSamples(offloadSeek) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  "Requests to the store for a cold seek, at worst",
		Header: []string{"seek", "seeks", "until the first message", "until the store is quiet"},
		Note:   fmt.Sprintf("Each is on a new server, in a topic of %v in about %d ledgers.", units.Size(p.soughtBytes()), soughtLedgers),
	}
	add := func(title string, perRound int, toFirst, toQuiet metric) {
		t.Add(title, fmt.Sprint(perRound*p.rounds), fmt.Sprint(p.worst(offloadSeek, toFirst)), fmt.Sprint(p.worst(offloadSeek, toQuiet)))
	}
	add("by id, at random", p.randomSeeks(), firstRequestsByID, allRequestsByID)
	add("by time, at random", p.randomSeeks(), firstRequestsByTime, allRequestsByTime)
	add("by id or time, to a ledger's last batch", 2, firstRequestsAtEnd, allRequestsAtEnd)
	return t
}

func (p reporter) offloadMemoryTable() markdown.Table {
	if !p.hasSamples(offloadMemory) {
		return markdown.Table{}
	}
	t := markdown.Table{Title: "Peak resident MiB, offloading and then replaying one ledger", Header: []string{"ledger", "by the upload's end", "by the replay's end"}}
	add := func(bytes int64, of peaks) {
		t.Add(units.Size(bytes).String(), p.varveSummary(offloadMemory, of.uploaded), p.varveSummary(offloadMemory, of.replayed))
	}
	add(p.smallLedgerBytes(), smallPeaks)
	add(ledgerFactor*p.smallLedgerBytes(), largePeaks)
	return t
}

func (p reporter) liveTable() markdown.Table {
	if !p.hasSamples(offloadLive) {
		return markdown.Table{}
	}
	t := markdown.Table{
		Title:  fmt.Sprintf("Another topic's p99 in ms, 1 KiB unbatched at %d msg/s", livePerSecond),
		Header: []string{"meanwhile", "p99", "times alone"},
		Note: fmt.Sprintf("From when a message was due to be sent until the consumer had it, over at least %d messages each a round. "+
			"The last two rows show what the store's work costs on this machine without Varve's.", p.liveSamples()),
	}
	add := func(title string, m metric) {
		t.Add(title, p.varveSummary(offloadLive, m), markdown.Summary(p.ratios(offloadLive, m, liveAloneMillis)))
	}
	t.Add("nothing", p.varveSummary(offloadLive, liveAloneMillis), "")
	add("an offload", liveOffloadMillis)
	add("a cold replay", liveReplayMillis)
	add("plain PutObject", livePutMillis)
	add("plain GetObject", liveGetMillis)
	return t
}

// offloadTargetTable judges a ratio on its median round and a seek on its worst case. A run that is too small meets nothing.
func offloadTargetTable(r *results, o options) markdown.Table {
	t := markdown.Targets("Tiered storage targets")
	switch {
	case o.asksForOffload() && o.minio == "":
		t.Note = "There is no MinIO to measure against. Name its server with -minio or MINIO, or put minio on PATH."
	case o.smallLedgerBytes() < fullLedgerBytes || o.liveSamples() < fullLiveSamples:
		if r = newResults(); o.asksForOffload() {
			t.Note = "With this -max-bytes and -duration, the ledgers do not fill the caches or a p99 has too few samples."
		}
	}
	add := t.AddVerdict
	ratio := func(w workload, of, to metric) float64 { return stats.Median(r.ratios(w, of, to)) }

	share := 100 * ratio(offloadTransfer, uploadRate, putRate)
	add("upload", "at least 70% of plain minio-go", share, "%", share >= 70)

	share = 100 * ratio(offloadTransfer, replayRate, getRate)
	add("cold replay", "at least 70% of plain minio-go", share, "%", share >= 70)

	share = 100 * ratio(offloadTransfer, delayedReplayRate, proxiedReplayRate)
	add(fmt.Sprintf("cold replay with %v added to each request", storeDelay), "at least 50% of without", share, "%", share >= 50)

	requests := max(r.worst(offloadSeek, firstRequestsByID), r.worst(offloadSeek, firstRequestsByTime), r.worst(offloadSeek, firstRequestsAtEnd))
	add("the worst cold seek, until the first message", "at most 3 requests", requests, "", requests <= 3)

	requests = max(r.worst(offloadSeek, allRequestsByID), r.worst(offloadSeek, allRequestsByTime), r.worst(offloadSeek, allRequestsAtEnd))
	add("the worst cold seek, until the store is quiet", "at most 3 requests", requests, "", requests <= 3)

	growth := 100 * (ratio(offloadMemory, largePeakMiB, smallPeakMiB) - 1)
	add("growth in peak memory, with a ledger ten times larger", fmt.Sprintf("flat: at most %d%%", flatWithin), growth, "%", growth <= flatWithin)

	times := ratio(offloadLive, liveOffloadMillis, liveAloneMillis)
	add("live p99 during an offload", "at most 2x of alone", times, "x", times <= 2)

	times = ratio(offloadLive, liveReplayMillis, liveAloneMillis)
	add("live p99 during a replay", "at most 2x of alone", times, "x", times <= 2)
	return t
}
