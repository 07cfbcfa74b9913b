package main

import (
	"fmt"
	"slices"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/peer"
)

func (r *results) summaries(c contender, m metric) []string {
	return byWorkload(rated, func(w flow.Workload) string { return r.summary(cellOf(w, c), m) })
}

func rateTable(r *results) markdown.Table {
	t := markdown.Table{
		Title: "Messages per second", Header: append(workloadHeader("server (client)", rated), "MiB drained"),
		Note: "Live is with a consumer. The drain reads back what the same server and client published in 1 KiB batches, from whatever cache still has it.\n" +
			"Unbatched has each message stored and confirmed by itself. That suits Kafka badly, which relies on its clients to batch.",
	}
	for _, c := range r.stores() {
		addMeasured(&t, titleOf(c), append(r.summaries(c, messagesPerSecond), markdown.Number(r.median(cellOf(flow.Drain, c), backlogMiB)))...)
	}
	return t
}

func cpuTable(r *results, title string, m metric) markdown.Table {
	t := markdown.Table{Title: title, Header: workloadHeader("server (client)", rated)}
	for _, c := range r.contenders() {
		addMeasured(&t, titleOf(c), r.summaries(c, m)...)
	}
	return t
}

func rivalryTable(r *results) markdown.Table {
	t := markdown.Table{
		Title: "Varve's rate, always with fsync, as a multiple of each peer's", Header: workloadHeader("pair", rated),
		Note: fmt.Sprintf("Met by limit: Varve is at %d%% of the limit or more. Met by CPU: the client cannot reach 2x even against the null broker,\n"+
			"and Varve is no slower than Pulsar on at most a third of its server CPU. The drain publishes nothing, and has no target.", nearLimitPercent),
	}
	for _, v := range rivalries {
		addMeasured(&t, v.title(), byWorkload(rated, func(w flow.Workload) string {
			times := markdown.WithUnit(r.times(w, v), "x")
			if outcome := r.judge(w, v); isFlatOut(w) && outcome != notMeasured {
				return times + ", " + string(outcome)
			}
			return times
		})...)
	}
	return t
}

func limitTable(r *results) markdown.Table {
	t := markdown.Table{
		Title: "The limit, in messages per second", Header: workloadHeader("measure", flow.FlatOut),
		Note: "A client's limit is the lower of its rate against the null broker and the disk's. The SDK has no null broker, so its limit is the disk's.",
	}
	add := func(title string, cellText func(flow.Workload) string) {
		addMeasured(&t, title, byWorkload(flow.FlatOut, cellText)...)
	}
	add("the disk", func(w flow.Workload) string { return markdown.Number(r.diskLimit(w)) })
	for _, client := range pulsarClients {
		null := contender{peer.Null, client}
		add(titleOf(null), func(w flow.Workload) string { return r.summary(cellOf(w, null), messagesPerSecond) })
	}
	for _, client := range pulsarClients {
		add(titleOf(contender{peer.Varve, client})+", share of the limit", func(w flow.Workload) string { return markdown.WithUnit(r.percentOfLimit(w, client), "%") })
	}
	return t
}

func writesTable(r *results) markdown.Table {
	t := markdown.Table{
		Title: "Bytes written per payload byte, " + flow.Publish1K.Title, Header: []string{"server", "by its process", "to the block device"},
		Note: "The device's count includes the file system's journal and every other process. Pulsar and RabbitMQ are not counted,\n" +
			"since they copy from their journals later than a measurement lasts.",
	}
	for _, c := range r.stores() {
		at := cellOf(flow.Publish1K, c)
		addMeasured(&t, titleOf(contender{Peer: c.Peer}), r.summary(at, processBytesPerByte), r.summary(at, deviceBytesPerByte))
	}
	return t
}

func modeTable(r *results) markdown.Table {
	t := markdown.Table{
		Title: "How each peer published", Header: []string{"server", "workload", "mode"},
		Note: "Where a client has several modes, this is the fastest in a short trial in the first round.",
	}
	for _, c := range r.contenders() {
		if slices.Contains(pulsarClients, c.Client) {
			continue
		}
		for _, w := range flow.FlatOut {
			if mode := r.modeOf(cellOf(w, c)); mode != "" {
				t.Add(titleOf(c), w.Title, string(mode))
			}
		}
	}
	return t
}
