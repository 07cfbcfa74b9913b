package main

import (
	"slices"
	"testing"
)

func TestFailoverIsJudgedOnTheWorstRoundOfEveryEvent(t *testing.T) {
	r := newResults()
	r.samples[cell{ownerKilled.name, varveName}] = []sample{{gapSeconds: 0.5}, {gapSeconds: 2.1}, {gapSeconds: 0.5}}
	r.samples[cell{ownerFrozen.name, varveName}] = []sample{{gapSeconds: 6}}
	for _, e := range []event{bookieKilled, bookieFrozen, bookieKilledSpare, bookieFrozenSpare} {
		r.samples[cell{e.name, varveName}] = []sample{{gapSeconds: 0.4}}
	}
	r.samples[cell{rollingRestart.name, varveName}] = []sample{{gapSeconds: 0.3, failedSends: 1}, {gapSeconds: 0.3, failedSends: 0}}
	if got, want := verdicts(failoverTargetTable(r)), []string{"missed", "not measured", "met", "missed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestQuickLeavesOutSlowEventsUnlessTheyAreNamed(t *testing.T) {
	o, err := parseOptions([]string{"-quick"})
	if err != nil || !slices.Contains(o.workloads, rollingRestart.workload) || slices.Contains(o.workloads, ownerFrozen.workload) {
		t.Errorf("got %v (error: %v)", o.workloads, err)
	}
	o, err = parseOptions([]string{"-quick", "-only", "owner-frozen"})
	if err != nil || !slices.Equal(o.workloads, []workload{ownerFrozen.workload}) {
		t.Errorf("got %v (error: %v)", o.workloads, err)
	}
}
