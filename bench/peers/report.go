package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/markdown"
)

func report(r *results) string {
	var out strings.Builder
	for _, line := range r.Setting {
		fmt.Fprintf(&out, "- %s\n", line)
	}
	if !r.Complete {
		out.WriteString("- **This run did not finish.** Its figures are from the rounds that each server got through.\n")
	}
	for _, g := range r.Gaps {
		fmt.Fprintf(&out, "- **Not measured:** %s (%s).\n", g.Title, g.Reason)
	}
	for _, t := range []markdown.Table{
		targetTable(r), rateTable(r), rivalryTable(r), limitTable(r),
		cpuTable(r, "Server CPU seconds per million messages", cpuPerMillion), cpuTable(r, "Server CPU seconds per GB of payloads", cpuPerGB),
		duelTable(r), latencyTable(r), footprintTable(r), writesTable(r), floorTable(r), modeTable(r),
	} {
		out.WriteString(t.String())
	}
	return out.String() + settingsList(r)
}

// addMeasured adds a row unless none of its cells has a figure.
func addMeasured(t *markdown.Table, title string, cells ...string) {
	if slices.ContainsFunc(cells, func(text string) bool { return text != markdown.Unknown }) {
		t.Add(append([]string{title}, cells...)...)
	}
}

// byWorkload has a cell for each workload.
func byWorkload(all []flow.Workload, cellText func(flow.Workload) string) (cells []string) {
	for _, w := range all {
		cells = append(cells, cellText(w))
	}
	return cells
}

func workloadHeader(first string, all []flow.Workload) []string {
	shorter := strings.NewReplacer(", live consumer", ", live", ", draining a backlog", " drain")
	return append([]string{first}, byWorkload(all, func(w flow.Workload) string { return shorter.Replace(w.Title) })...)
}

func settingsList(r *results) string {
	var servers, clients strings.Builder
	listed := map[string]bool{}
	for _, e := range r.Entrants {
		fmt.Fprintf(&servers, "- **%s** (%s). %s\n", e.Title, e.Version, e.Settings)
		for _, c := range e.Clients {
			if !listed[c.Name] {
				listed[c.Name] = true
				fmt.Fprintf(&clients, "- **%s:** %s\n", c.Name, c.Settings)
			}
		}
	}
	return "\n### Servers\n\n" + servers.String() + "\n### Clients\n\n" + clients.String()
}
