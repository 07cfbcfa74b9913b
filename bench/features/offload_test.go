package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/internal/entry"
)

func offloadOptions(t *testing.T, args ...string) options {
	t.Helper()
	return mustParse(t, append([]string{"-minio", "minio"}, args...)...)
}

func offloadResults() *results {
	r := newResults()
	r.samples[cell{offloadTransfer.name, varveName}] = []sample{
		// The upload's medians are 100 and 200, and yet two rounds of three reach 70%.
		{uploadRate: 75, putRate: 100, replayRate: 69, getRate: 100, delayedReplayRate: 25, proxiedReplayRate: 50},
		{uploadRate: 100, putRate: 200, replayRate: 69, getRate: 100, delayedReplayRate: 25, proxiedReplayRate: 50},
		{uploadRate: 300, putRate: 400, replayRate: 99, getRate: 100, delayedReplayRate: 10, proxiedReplayRate: 50},
	}
	good := sample{firstRequestsByID: 2, allRequestsByID: 3, firstRequestsByTime: 3, allRequestsByTime: 3, firstRequestsAtEnd: 2, allRequestsAtEnd: 3}
	r.samples[cell{offloadSeek.name, varveName}] = []sample{good, {allRequestsAtEnd: 4}, good}
	r.samples[cell{offloadMemory.name, varveName}] = []sample{{smallPeakMiB: 200, largePeakMiB: 250}}
	r.samples[cell{offloadLive.name, varveName}] = []sample{{liveAloneMillis: 1, liveOffloadMillis: 2.1, liveReplayMillis: 2}}
	return r
}

func TestOffloadIsJudgedOnTheMedianRoundsRatioAndTheWorstSeek(t *testing.T) {
	r := offloadResults()
	want := []string{"met", "missed", "met", "met", "missed", "met", "missed", "met"}
	if got := verdicts(offloadTargetTable(r, offloadOptions(t))); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	r.samples[cell{offloadMemory.name, varveName}][0][largePeakMiB]++
	if got := verdicts(offloadTargetTable(r, offloadOptions(t)))[5]; got != "missed" {
		t.Errorf("a growth of over a quarter is %q", got)
	}
}

func TestOffloadSaysWhyItIsNotMeasured(t *testing.T) {
	for _, c := range []struct {
		args    []string
		results *results
		why     string
	}{
		{[]string{"-max-bytes", "799MiB"}, offloadResults(), "-max-bytes"},
		{[]string{"-duration", "2s"}, offloadResults(), "-duration"},
		{[]string{"-minio", ""}, newResults(), "no MinIO"},
	} {
		targets := offloadTargetTable(c.results, offloadOptions(t, c.args...))
		if got := slices.Compact(verdicts(targets)); !slices.Equal(got, []string{"not measured"}) || !strings.Contains(targets.Note, c.why) {
			t.Errorf("%q gets %q, with the note %q", c.args, got, targets.Note)
		}
	}
}

func TestSeeksAlwaysIncludeTheEndOfALedger(t *testing.T) {
	var batches []lean.Batch
	for i := range int64(6) {
		id := entry.ID{Ledger: entry.LedgerID(i / 3), Entry: i % 3}
		batches = append(batches, lean.Batch{ID: id, First: 10 * i, End: 10*i + 10, Stored: time.UnixMilli(i)})
	}
	var sought []int64
	for _, seek := range planSeeks(batches, 1) {
		if seek.toQuiet == allRequestsAtEnd {
			sought = append(sought, seek.earliest)
		}
	}
	if want := []int64{20, 20}; !slices.Equal(sought, want) {
		t.Errorf("got %v, want %v", sought, want)
	}
}
