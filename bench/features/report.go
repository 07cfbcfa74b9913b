package main

import (
	"strings"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/system"
)

type reporter struct {
	options
	*results
}

func report(o options, r *results) string {
	p := reporter{o, r}
	var out strings.Builder
	for _, t := range []markdown.Table{
		p.copiesTable(), p.failoverTable(),
		p.sharingTable(), p.dedupTable(), p.punctualityTable(), p.largeTopicTable(),
		p.floodTable(),
		p.quietTable("with its own client", apartAloneMillis, apartFloodedMillis, apartRatio),
		p.quietTable("on the flooder's connection", sharingAloneMillis, sharingFloodedMillis, sharingRatio),
		p.repairTable(), p.repairLiveTable(), p.restartTable(), p.reclaimTable(),
		p.transferTable(), p.coldSeekTable(), p.offloadMemoryTable(), p.liveTable(),
		p.linkRateTable(), p.lagTable(), p.outageTable(), p.senderMemoryTable(),
		p.sdkTable("Messages per second", messagesPerSecond), p.sdkLatencyTable(),
		p.sdkTable("Allocations per message", allocationsPerMessage), p.sdkTable("Server CPU seconds per million messages", cpuSecondsPerMillion),
		p.transactionRateTable(), p.commitTable(), p.compactionTable(),
		failoverTargetTable(r), messagingTargetTable(r, o.entries), tenancyTargetTable(r, o.tenancyWindow()), offloadTargetTable(r, o), geoTargetTable(r, o),
		sdkTargetTable(r, o), storageTargetTable(r, o), transactionTargetTable(r, o), compactionTargetTable(r, o),
	} {
		out.WriteString(t.String())
	}
	return out.String()
}

// bySystem appends a cell for each system to the first ones.
func bySystem(systems []system.System, cellOf func(system.System) string, first ...string) []string {
	for _, s := range systems {
		first = append(first, cellOf(s))
	}
	return first
}

func (p reporter) summaryOf(w workload, m metric) func(system.System) string {
	return func(s system.System) string { return markdown.Summary(p.values(w, s.Name, m)) }
}

func (p reporter) addMeasure(t *markdown.Table, title string, w workload, m metric) {
	if values := p.values(w, varveName, m); len(values) > 0 {
		t.Add(title, markdown.Summary(values))
	}
}
