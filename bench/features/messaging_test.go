package main

import (
	"slices"
	"testing"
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
