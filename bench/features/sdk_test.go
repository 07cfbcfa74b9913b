package main

import (
	"slices"
	"testing"
)

func TestTheSDKIsJudgedOnItsWorstWorkloadAndOnlyInFull(t *testing.T) {
	r, o := newResults(), mustParse(t, "-only", "sdk")
	for _, w := range o.workloads {
		r.samples[cell{w.name, varveName}] = []sample{{
			stockRival.figure(messagesPerSecond): 100, sdkRival.figure(messagesPerSecond): 200,
			stockRival.figure(p50Millis): 2, sdkRival.figure(p50Millis): 1, sdkRival.figure(allocationsPerMessage): 1,
		}}
	}
	check := func(want ...string) {
		t.Helper()
		if got := verdicts(sdkTargetTable(r, o)); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	set := func(name string, m metric, value float64) {
		r.samples[cell{name, varveName}][0][sdkRival.figure(m)] = value
	}

	// A consumer's allocations are not those of publishing.
	set("sdk-live-1k-unbatched", allocationsPerMessage, 9)
	check("met", "met", "met", "met")
	set("sdk-live-100b-batched", messagesPerSecond, 149)
	check("met", "missed", "met", "met")
	set("sdk-drain-1k", messagesPerSecond, 100)
	set("sdk-latency-1k", p50Millis, 2)
	set("sdk-publish-1k-unbatched", allocationsPerMessage, 1.1)
	check("missed", "missed", "missed", "missed")
	delete(r.samples, cell{"sdk-publish-100b-batched", varveName})
	check("not measured", "not measured", "missed", "not measured")
}

func TestTheSDKCanBeRunAlone(t *testing.T) {
	if got := mustParse(t, "-only", "sdk").workloads; !slices.Equal(got, sdkWorkloads()) {
		t.Errorf("got %v", got)
	}
}
