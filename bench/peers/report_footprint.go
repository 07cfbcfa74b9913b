package main

import (
	"github.com/varve-io/varve/bench/internal/markdown"
)

func footprintTable(r *results) markdown.Table {
	t := markdown.Table{
		Title: "Start and resident memory",
		Header: []string{
			"server", "s to ready", "s to ready again", "MiB idle", "msg/s offered", "msg/s taken", "peak MiB under that load", "peak MiB in the round",
			"s of warm-up", "its last pass, % of the best before",
		},
		Note: "Ready is from the launch of the process until a first publish is confirmed. The load is " + sameLoad.Title + ",\n" +
			"on a server that has done nothing else. In the rest of the round each server goes as fast as it can. The page cache is not counted.",
	}
	for _, e := range r.Entrants {
		c := contender{Peer: e.Name}
		started, loaded, whole := cellOf(startup, c), cellOf(sameLoad, c), cellOf(wholeRound, c)
		addMeasured(&t, e.Title, r.summary(started, startSeconds), r.summary(started, restartSeconds), r.summary(started, idleMiB),
			markdown.Number(r.median(loaded, offeredPerSecond)), markdown.Number(r.rate(sameLoad, c)), r.summary(loaded, peakMiB), r.summary(whole, peakMiB),
			r.summary(whole, warmUpSeconds), markdown.Number(r.median(whole, lastPassPercent)))
	}
	return t
}
