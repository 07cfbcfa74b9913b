package main

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/traffic"
)

func (p reporter) copiesTable() markdown.Table {
	systems := p.copySystems()
	standalone, one, three := systems[0], systems[1], systems[2]
	t := markdown.Table{
		Title:  "Messages per second, by the number of copies",
		Header: []string{"workload", "standalone", one.Title, three.Title, "three to one", "three to standalone"},
		Note:   "All copies share one disk, and all processes the same cores.",
	}
	for _, w := range p.workloads {
		if w.kind == acrossCopies {
			threeOver := func(name string) string {
				return markdown.WithUnit(p.median(w, three.Name, messagesPerSecond)/p.median(w, name, messagesPerSecond), "x")
			}
			t.Add(append(bySystem(systems, p.summaryOf(w, messagesPerSecond), w.title), threeOver(one.Name), threeOver(standalone.Name))...)
		}
	}
	return t
}

func (p reporter) failoverTable() markdown.Table {
	t := markdown.Table{
		Title:  fmt.Sprintf("The longest gap in receipts, in seconds, with %d active topics", failoverTopics),
		Header: []string{"event", "median", "worst", "failed sends", "stored again", "delivered again"},
		Note: fmt.Sprintf("A round's gap is that of its worst topic. Each topic sends %d B every %v, and is watched for %v after the event.\n"+
			"The client has its default settings. Counts are totals over the rounds.\n"+
			"Every confirmed message was read back in order.", traffic.PayloadBytes, traffic.SendInterval, p.watch),
	}
	for _, e := range events {
		if !slices.Contains(p.workloads, e.workload) {
			continue
		}
		row := []string{e.title, markdown.Number(p.median(e.workload, varveName, gapSeconds)), markdown.Number(p.worstGap(e))}
		for _, m := range []metric{failedSends, storedAgain, deliveredAgain} {
			row = append(row, strconv.Itoa(p.count(e, m)))
		}
		t.Add(row...)
	}
	return t
}
