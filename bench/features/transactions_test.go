package main

import (
	"slices"
	"testing"
)

func TestEachReadingOfATransactionTargetIsJudgedOnTheWorseSize(t *testing.T) {
	r := newResults()
	for _, c := range allCommitters {
		measured := sample{committedRate: 60, flushedRate: 100, messagesPerSecond: 101, commitP99: 5, p99Millis: 2, p50Millis: 1}
		if c.producers == 16 && c.payloadBytes == 100 {
			measured[flushedRate], measured[p99Millis] = 101, 1
		}
		if c.producers < 64 || c.payloadBytes == 100 {
			r.samples[cell{c.name, varveName}] = []sample{measured}
		}
	}
	const none = "not measured"
	want := []string{"met", "missed", "missed", none, none, "met", "missed", "missed", "missed", none, none}
	if got := verdicts(transactionTargetTable(r, mustParse(t))); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := slices.Compact(verdicts(transactionTargetTable(r, mustParse(t, "-quick")))); !slices.Equal(got, []string{none}) {
		t.Errorf("a short run gets %q", got)
	}
}

func TestCompactionIsJudgedOnlyAtFullSize(t *testing.T) {
	r := newResults()
	r.samples[cell{compaction.name, varveName}] = []sample{{
		pass{false, false}.figure(peakMiB): 100, pass{true, false}.figure(peakMiB): 125, pass{false, true}.figure(peakMiB): 100, pass{true, true}.figure(peakMiB): 126,
	}}
	if got, want := verdicts(compactionTargetTable(r, mustParse(t))), []string{"met", "missed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := slices.Compact(verdicts(compactionTargetTable(r, mustParse(t, "-keys", "9999999")))); !slices.Equal(got, []string{"not measured"}) {
		t.Errorf("fewer keys get %q", got)
	}
}

func TestTransactionsAndCompactionCanBeRunAlone(t *testing.T) {
	for pattern, want := range map[string][]workload{"transactions": transactionWorkloads(), "compaction": {compaction}} {
		if got := mustParse(t, "-only", pattern).workloads; !slices.Equal(got, want) {
			t.Errorf("-only %s gets %v", pattern, got)
		}
	}
}
