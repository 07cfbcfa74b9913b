package main

import (
	"fmt"

	"github.com/varve-io/varve/bench/internal/disk"
	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/internal/units"
)

func duelTable(r *results) markdown.Table {
	t := markdown.Table{
		Title:  "End-to-end latency in ms, at half of the slower side's peak",
		Header: []string{"pair", "msg/s", "Varve's p50", "peer's p50", "Varve's p99", "peer's p99"},
		Note:   "From when a message was due to be sent until the consumer had it. The peak is that of the same workload with a live consumer.",
	}
	for _, w := range halfPeaks {
		for _, v := range latencyRivalries() {
			at := v.duelCell(w)
			addMeasured(&t, w.Title+", "+v.title(), markdown.Number(r.median(at, offeredPerSecond)),
				r.summary(at, p50Millis), r.summary(at, peerP50Millis), r.summary(at, p99Millis), r.summary(at, peerP99Millis))
		}
	}
	return t
}

func latencyTable(r *results) markdown.Table {
	t := markdown.Table{
		Title:  "Latency in ms at low load, 1 KiB unbatched",
		Header: []string{"server (client)", "msg/s", "end to end, p50", "end to end, p99", "one synchronous publish, p50", "one synchronous publish, p99"},
	}
	for _, c := range r.stores() {
		paced, alone := cellOf(flow.Latency, c), cellOf(syncPublish, c)
		addMeasured(&t, titleOf(c), markdown.Number(r.median(paced, offeredPerSecond)),
			r.summary(paced, p50Millis), r.summary(paced, p99Millis), r.summary(alone, p50Millis), r.summary(alone, p99Millis))
	}
	return t
}

func floorTable(r *results) markdown.Table {
	t := markdown.Table{
		Title: "The disk and loopback by themselves", Header: []string{"measure", "value"},
		Note: "The limit takes the disk's best rate. The target for a synchronous publish takes the append, as a log appends.",
	}
	for _, size := range disk.BytesPerSync {
		addMeasured(&t, fmt.Sprintf("bytes per second, with a sync per %v", units.Size(size)), r.summary(floorCell, diskRate(size)))
	}
	addMeasured(&t, "ms to append 1 KiB and fdatasync, p50", r.summary(floorCell, appendSyncMillis))
	addMeasured(&t, "ms to overwrite 1 KiB and fdatasync, p50", r.summary(floorCell, overwriteSyncMillis))
	addMeasured(&t, "ms for a round trip of 1 KiB, p50", r.summary(floorCell, roundTripMillis))
	return t
}
