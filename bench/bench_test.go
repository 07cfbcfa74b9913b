package main

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/bench/internal/markdown"
)

func TestMessagingIsJudgedOnTheWorseCaseAndOnlyAtFullSize(t *testing.T) {
	r := newResults()
	r.samples[cell{sharingBatched.name, varveName}] = []sample{{sharedPercent: 95, keySharedPercent: 95}}
	r.samples[cell{sharingUnbatched.name, varveName}] = []sample{{sharedPercent: 70, keySharedPercent: 69}}
	r.samples[cell{dedupBatched.name, varveName}] = []sample{{dedupPercent: 99}}
	r.samples[cell{dueTimes.name, varveName}] = []sample{{worstLateMillis: 20}, {worstLateMillis: 101}, {worstLateMillis: 20}}
	r.samples[cell{large.name, varveName}] = []sample{
		{holedAckPercent: 95, cleanReloadSeconds: 0.1, killedReloadSeconds: 1.1, worstSeekMillis: 49},
		{filledHeapMiB: 60, loadedHeapMiB: 50, filledResidentMiB: 90, loadedResidentMiB: 110},
	}
	want := []string{"met", "missed", "not measured", "missed", "met", "missed", "met", "missed", "met"}
	if got := verdicts(messagingTargetTable(r, targetEntries)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := verdicts(messagingTargetTable(r, targetEntries-1))[4:]; !slices.Equal(got, slices.Repeat([]string{"not measured"}, 5)) {
		t.Errorf("a smaller topic gets %q", got)
	}
}

func mustParse(t *testing.T, args ...string) options {
	t.Helper()
	o, err := parseOptions(args)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func verdicts(targets markdown.Table) (all []string) {
	for _, row := range targets.Rows {
		all = append(all, row[len(row)-1])
	}
	return all
}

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

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{0.0516: "0.052", 1.154: "1.15", 99.97: "100", 3712: "3.71k", 999_600: "1.00M", 1.31e9: "1.31G", math.NaN(): "n/a"} {
		if got := markdown.Number(value); got != want {
			t.Errorf("%v is written %q, want %q", value, got, want)
		}
	}
}

func TestFlagsOverrideQuick(t *testing.T) {
	o, err := parseOptions([]string{"-rounds", "2", "-quick"})
	if err != nil || o.rounds != 2 || o.duration >= time.Second {
		t.Errorf("got %d rounds of %v (error: %v)", o.rounds, o.duration, err)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, args := range [][]string{{"-only", "nothing"}, {"-only", "("}, {"-rounds", "0"}, {"-watch", "0s"}, {"-entries", "10"}, {"-pending", "0"}, {"-geo-backlog", "1KiB"}, {"-round-trip", "0s"}, {"-stored", "1MiB"}, {"-keys", "10"}, {"stray"}} {
		if _, err := parseOptions(args); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}

func TestTenancyIsJudgedOnBothSidesOfTheQuotaAndOnlyOverAFullWindow(t *testing.T) {
	r, all := newResults(), tenancyWorkloads()
	r.samples[cell{all[0].name, varveName}] = []sample{{quotaPercent: 91, apartRatio: 1}, {quotaPercent: 109, apartRatio: 3}, {quotaPercent: 100, apartRatio: 2}}
	r.samples[cell{all[1].name, varveName}] = []sample{{quotaPercent: 89, apartRatio: 2.1}, {quotaPercent: 105, apartRatio: 2.1}}
	r.samples[cell{all[2].name, varveName}] = []sample{{quotaPercent: 95, apartRatio: 1, sharingRatio: 9}, {quotaPercent: 111, apartRatio: 1}}
	want := []string{"met", "missed", "missed", "not measured", "met", "missed", "met", "not measured"}
	if got := verdicts(tenancyTargetTable(r, fullWindow)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := verdicts(tenancyTargetTable(r, fullWindow-1)); !slices.Equal(got, slices.Repeat([]string{"not measured"}, len(want))) {
		t.Errorf("a shorter window gets %q", got)
	}
	if o, err := parseOptions(nil); err != nil || o.tenancyWindow() < fullWindow {
		t.Errorf("the default window is %v (error: %v)", o.tenancyWindow(), err)
	}
}
