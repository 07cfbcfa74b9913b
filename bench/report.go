package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/internal/units"
)

type reporter struct {
	options
	*results
}

func report(o options, r *results) string {
	p := reporter{o, r}
	var out strings.Builder
	for _, t := range []markdown.Table{
		p.throughputTable(), p.limitTable(), p.diskTable(), p.peerTable(), p.modeTable(),
		p.latencyTable(), p.cpuTable(), p.writesTable(), p.startupTable(),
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
		targetTable(r), messagingTargetTable(r, o.entries), tenancyTargetTable(r, o.tenancyWindow()), offloadTargetTable(r, o), geoTargetTable(r, o),
		sdkTargetTable(r, o), storageTargetTable(r, o), transactionTargetTable(r, o), compactionTargetTable(r, o),
	} {
		out.WriteString(t.String())
	}
	return out.String()
}

// stores are the systems in the run apart from the null broker.
func (p reporter) stores() []system.System {
	return slices.DeleteFunc(slices.Clone(p.systems), func(s system.System) bool { return !s.Stores })
}

func (p reporter) throughputWorkloads() []workload {
	return slices.DeleteFunc(slices.Clone(p.workloads), func(w workload) bool { return !w.publishesFlatOut() && w != drain })
}

// bySystem appends a cell for each system to the first ones.
func bySystem(systems []system.System, cellOf func(system.System) string, first ...string) []string {
	for _, s := range systems {
		first = append(first, cellOf(s))
	}
	return first
}

func titleOf(s system.System) string { return s.Title }

func (p reporter) summaryOf(w workload, m metric) func(system.System) string {
	return func(s system.System) string { return markdown.Summary(p.values(w, s.Name, m)) }
}

func (p reporter) throughputTable() markdown.Table {
	t := markdown.Table{Title: "Messages per second", Header: bySystem(p.stores(), titleOf, "workload", "limit")}
	for _, w := range p.throughputWorkloads() {
		limit := markdown.Unknown
		if w.publishesFlatOut() {
			limit = markdown.Number(p.limit(w))
		}
		t.Add(bySystem(p.stores(), p.summaryOf(w, messagesPerSecond), w.title, limit)...)
	}
	if slices.Contains(p.workloads, drain) {
		t.Note = fmt.Sprintf("The backlog is %v, read after a restart of the server without dropping the page cache.", units.Size(p.backlogBytes()))
	}
	return t
}

func (p reporter) limitTable() markdown.Table {
	t := markdown.Table{
		Title:  "The limit, in messages per second",
		Header: []string{"workload", "client against a null broker", "disk", "the lower", "Varve's share"},
		Note:   "With a live consumer, the null broker passes each message straight on to it.",
	}
	for _, w := range p.workloads {
		if w.publishesFlatOut() {
			t.Add(w.title, markdown.Summary(p.values(w, nullName, messagesPerSecond)),
				markdown.Number(p.diskLimit(w)), markdown.Number(p.limit(w)), markdown.WithUnit(p.varvePercentOfLimit(w), "%"))
		}
	}
	return t
}

func (p reporter) diskTable() markdown.Table {
	t := markdown.Table{Title: "The disk, appending and syncing", Header: []string{"written per sync", "bytes per second"}, Note: "The limit takes the best."}
	for _, size := range bytesPerSync {
		if rates := p.diskBytesPerSecond[size]; len(rates) > 0 {
			t.Add(units.Size(size).String(), markdown.Summary(rates))
		}
	}
	return t
}

func (p reporter) peerTable() markdown.Table {
	peers := slices.DeleteFunc(p.stores(), func(s system.System) bool { return s.Name == varveName })
	if len(peers) == 0 || !p.runs(varveName) {
		return markdown.Table{}
	}
	t := markdown.Table{Title: "Varve's rate, always with fsync, as a multiple of each peer's", Header: bySystem(peers, titleOf, "workload")}
	for _, w := range p.throughputWorkloads() {
		t.Add(bySystem(peers, func(s system.System) string { return markdown.WithUnit(p.varveOver(w, s.Name), "x") }, w.title)...)
	}
	return t
}

func (p reporter) modeTable() markdown.Table {
	choosers := slices.DeleteFunc(p.stores(), func(s system.System) bool { return len(s.Batched) < 2 })
	t := markdown.Table{Title: "How each peer published", Header: bySystem(choosers, titleOf, "workload"), Note: "Each is the fastest of its client's modes in a short trial."}
	for _, w := range p.workloads {
		if len(choosers) > 0 && w.batched && w.publishesFlatOut() {
			t.Add(bySystem(choosers, func(s system.System) string { return string(p.chosenModes[cell{w.name, s.Name}]) }, w.title)...)
		}
	}
	return t
}

func (p reporter) latencyTable() markdown.Table {
	t := markdown.Table{
		Title:  fmt.Sprintf("End-to-end latency in ms, 1 KiB unbatched at %d msg/s", p.rate),
		Header: []string{"system", "p50", "p99", "p99.9"},
		Note:   fmt.Sprintf("From when a message was due to be sent until the consumer had it, over %d messages a round.", p.latencySamples()),
	}
	p.addSystemRows(&t, latency, p50Millis, p99Millis, p999Millis)
	return t
}

func (p reporter) cpuTable() markdown.Table {
	t := markdown.Table{Title: "Server CPU seconds per million messages", Header: bySystem(p.systems, titleOf, "workload")}
	for _, w := range p.throughputWorkloads() {
		t.Add(bySystem(p.systems, p.summaryOf(w, cpuSecondsPerMillion), w.title)...)
	}
	return t
}

func (p reporter) writesTable() markdown.Table {
	t := markdown.Table{
		Title:  "Bytes written per payload byte, " + headline.title,
		Header: []string{"system", "by the server's process", "to the block device"},
		Note:   "The device's count includes the file system's journal and every other process.",
	}
	p.addSystemRows(&t, headline, processBytesPerByte, deviceBytesPerByte)
	return t
}

func (p reporter) addSystemRows(t *markdown.Table, w workload, metrics ...metric) {
	if !slices.Contains(p.workloads, w) {
		return
	}
	for _, s := range p.stores() {
		row := []string{s.Title}
		for _, m := range metrics {
			row = append(row, markdown.Summary(p.values(w, s.Name, m)))
		}
		t.Add(row...)
	}
}

func (p reporter) addMeasure(t *markdown.Table, title string, w workload, m metric) {
	if values := p.values(w, varveName, m); len(values) > 0 {
		t.Add(title, markdown.Summary(values))
	}
}

func (p reporter) startupTable() markdown.Table {
	t := markdown.Table{Title: "Varve starting and at rest", Header: []string{"measure", "value"}}
	add := func(title string, w workload, m metric) { p.addMeasure(&t, title, w, m) }
	add("seconds to ready, fresh directory", startup, freshStartSeconds)
	add("seconds to ready, restart", startup, restartSeconds)
	add(fmt.Sprintf("seconds to ready, restart with %v stored", units.Size(p.backlogBytes())), drain, restartSeconds)
	add(fmt.Sprintf("resident MiB after %v idle", p.idleTime()), startup, idleMiB)
	return t
}
