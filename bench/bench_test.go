package main

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/bench/internal/markdown"
)

func TestAStallIsChargedToEveryMessageItHoldsUp(t *testing.T) {
	plan := schedule{start: time.Now(), perSecond: 1}
	afterStall := plan.start.Add(3 * time.Second)
	got := plan.latencyMillis([]time.Time{afterStall, afterStall, afterStall})
	if want := []float64{3000, 2000, 1000}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheLimitIsTheLowerOfClientAndBestDisk(t *testing.T) {
	r := newResults()
	r.diskBytesPerSecond = map[int][]float64{1 << 20: {100 * 1024}, 4 << 20: {200 * 1024}}
	live := workloads[slices.Index(workloadNames(), "live-1k-batched")]
	if got := r.limit(live); !math.IsNaN(got) {
		t.Errorf("without the null broker the limit is %v", got)
	}
	for client, want := range map[float64]float64{150: 150, 500: 200} {
		r.samples[cell{live.name, nullName}] = []sample{{messagesPerSecond: client}}
		if got := r.limit(live); got != want {
			t.Errorf("with a client limit of %v the limit is %v, want %v", client, got, want)
		}
	}
}

func TestTargetsAreMetMissedOrNotMeasured(t *testing.T) {
	r := newResults()
	r.diskBytesPerSecond[1<<20] = []float64{1e9}
	r.samples[cell{headline.name, nullName}] = []sample{{messagesPerSecond: 300}}
	r.samples[cell{headline.name, varveName}] = []sample{{messagesPerSecond: 200, processBytesPerByte: 1.2}}
	r.samples[cell{headline.name, jetStreamName}] = []sample{{messagesPerSecond: 100}}
	r.samples[cell{startup.name, varveName}] = []sample{{freshStartSeconds: 0.1, restartSeconds: 0.6, idleMiB: math.NaN()}}
	if got, want := verdicts(targetTable(r))[:5], []string{"not measured", "met", "missed", "missed", "not measured"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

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
	if got, want := verdicts(targetTable(r))[5:], []string{"missed", "not measured", "met", "missed"}; !slices.Equal(got, want) {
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
	for value, want := range map[float64]string{0.0516: "0.052", 1.154: "1.15", 99.97: "100", 3712: "3.71k", 999_600: "1.00M", math.NaN(): "n/a"} {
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
	for _, args := range [][]string{{"-only", "nothing"}, {"-only", "("}, {"-systems", "varve,other"}, {"-rounds", "0"}, {"-watch", "0s"}, {"-entries", "10"}, {"-systems", "null", "-profile", "p"}, {"-geo-backlog", "1KiB"}, {"-round-trip", "0s"}, {"-stored", "1MiB"}, {"-keys", "10"}, {"stray"}} {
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
