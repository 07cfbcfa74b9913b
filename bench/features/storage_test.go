package main

import (
	"slices"
	"testing"
)

func storageResults(settled float64) *results {
	r := newResults()
	// The medians are 300 and 800, and yet two rounds of three reach 50%.
	r.samples[cell{storageRepair.name, varveName}] = []sample{{repairRate: 200, diskRate: 400}, {repairRate: 300, diskRate: 900}, {repairRate: 400, diskRate: 800}}
	r.samples[cell{storageLive.name, varveName}] = []sample{{liveAloneMillis: 1, liveRepairMillis: 2.1}}
	r.samples[cell{storageRestart.name, varveName}] = []sample{
		{smallReadySeconds: 0.5, largeReadySeconds: 0.5}, {smallReadySeconds: 0.5, largeReadySeconds: 2}, {smallReadySeconds: 0.5, largeReadySeconds: 0.6},
	}
	r.samples[cell{storageReclaim.name, varveName}] = []sample{{keptMiB: 512, settledMiB: settled}}
	return r
}

func TestEachStorageTargetIsJudgedOnItsOwnFigures(t *testing.T) {
	for settled, verdict := range map[float64]string{1024: "met", 1025: "missed"} {
		want := []string{"met", "missed", "missed", "met", verdict}
		if got := verdicts(storageTargetTable(storageResults(settled), mustParse(t))); !slices.Equal(got, want) {
			t.Errorf("with %v MiB left: got %q, want %q", settled, got, want)
		}
	}
}

func TestStorageIsNotJudgedOnAnEasierRun(t *testing.T) {
	for _, args := range [][]string{{"-stored", "9GiB"}, {"-duration", "2s"}, {"-quick"}} {
		targets := storageTargetTable(storageResults(600), mustParse(t, args...))
		if got := slices.Compact(verdicts(targets)); !slices.Equal(got, []string{"not measured"}) || targets.Note == "" {
			t.Errorf("%q gets %q, with the note %q", args, got, targets.Note)
		}
	}
}

func TestStorageCanBeRunAlone(t *testing.T) {
	if got := mustParse(t, "-only", "storage").workloads; !slices.Equal(got, storageWorkloads) {
		t.Errorf("got %v", got)
	}
}
