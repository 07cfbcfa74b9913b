package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// report gives the counts out of the tests that need a broker. The others say nothing about Varve.
func report(results map[string]result, known knownFailures, differences []string, logs string) string {
	var (
		reasons                    = map[outcome]map[string]int{passed: {}, failed: {}, skipped: {}}
		totals                     = map[outcome]int{}
		selfContained, failedAlone []string
	)
	for _, name := range slices.Sorted(maps.Keys(results)) {
		r := results[name]
		if r.SelfContained {
			if selfContained = append(selfContained, name); r.Outcome == failed {
				failedAlone = append(failedAlone, name)
			}
			continue
		}
		reason := r.Note
		if r.Outcome == failed {
			if reason, _, _ = strings.Cut(known[name], ":"); reason == "" {
				reason = "not on the list"
			}
		}
		totals[r.Outcome]++
		reasons[r.Outcome][reason]++
	}

	lines := []string{"", fmt.Sprintf("of %d tests that need a broker:", len(results)-len(selfContained))}
	for _, o := range []outcome{passed, failed, skipped} {
		lines = append(lines, fmt.Sprintf("%5d %s", totals[o], o))
		for _, reason := range slices.Sorted(maps.Keys(reasons[o])) {
			if reason != "" {
				lines = append(lines, fmt.Sprintf("%11d %s", reasons[o][reason], reason))
			}
		}
	}
	lines = append(lines, fmt.Sprintf("%d more never dialled a broker, and are not counted", len(selfContained)))
	if len(failedAlone) > 0 {
		lines = append(lines, "of those, these failed by themselves: "+strings.Join(failedAlone, ", "))
	}
	if totals[failed]+len(failedAlone) > 0 {
		lines = append(lines, "each failure's test.log and server.log are under "+logs)
	}
	return strings.Join(append(lines, differences...), "\n")
}
