package main

import (
	"slices"
	"testing"
	"time"
)

func geoResults() *results {
	r := newResults()
	r.samples[cell{geoThroughput.name, varveName}] = []sample{
		// The medians are 100 and 200, and yet two rounds of three reach 70%.
		{farLinkRate: 75, nearLinkRate: 100, farRelayRate: 900, nearRelayRate: 150},
		{farLinkRate: 100, nearLinkRate: 200, farRelayRate: 900, nearRelayRate: 300},
		{farLinkRate: 300, nearLinkRate: 400, farRelayRate: 900, nearRelayRate: 900},
	}
	r.samples[cell{geoLag.name, varveName}] = []sample{{farLagP50: 51, farLagP99: 150, nearLagP99: 1}}
	r.samples[cell{geoKilled.name, varveName}] = []sample{{remoteDownMillis: 5, remoteUpMillis: 4, unreplicatedMillis: 3.9}}
	killed, cutOff := senderCases[1], senderCases[2]
	r.samples[cell{geoMemory.name, varveName}] = []sample{{killed.heapAt(1): 300, killed.heapAt(2): 310, cutOff.heapAt(1): 10, cutOff.heapAt(2): 70}}
	return r
}

func TestEachGeoTargetIsJudgedOnItsOwnFigures(t *testing.T) {
	want := []string{
		"met", "missed", // The link's rate, and the relay's with no delay.
		"missed",                                        // Lag.
		"met", "missed", "not measured", "not measured", // Local publishing.
		"met", "missed", // Memory.
	}
	if got := verdicts(geoTargetTable(geoResults(), mustParse(t))); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGeoIsNotJudgedOnAnEasierRun(t *testing.T) {
	for _, args := range [][]string{{"-round-trip", "99ms"}, {"-geo-backlog", "1023MiB"}, {"-duration", "2s"}, {"-quick"}} {
		targets := geoTargetTable(geoResults(), mustParse(t, args...))
		if got := slices.Compact(verdicts(targets)); !slices.Equal(got, []string{"not measured"}) || targets.Note == "" {
			t.Errorf("%q gets %q, with the note %q", args, got, targets.Note)
		}
	}
}

func TestGeoCanBeRunAlone(t *testing.T) {
	if got := mustParse(t, "-only", "geo").workloads; !slices.Equal(got, geoWorkloads) {
		t.Errorf("got %v", got)
	}
}

func TestLagCountsFromEachMessagesOwnReceipt(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	got := millisBetween([]time.Time{at(1), at(4)}, []time.Time{at(3), at(5)})
	if want := []float64{2000, 1000}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
