//go:build teeth

package sim

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// TestKnownBugsAreCaught puts each bug back through a build overlay, and wants the schedules to find it.
func TestKnownBugsAreCaught(t *testing.T) {
	for name, bug := range map[string]struct{ file, right, wrong string }{
		"recovery reads do not fence":            {"internal/ledger/recovery.go", "Fence: true", "Fence: false"},
		"acks are kept from a replaced bookie":   {"internal/ledger/tracker.go", ".acks.without(slot)", ".acks"},
		"an ack comes before the fsync":          {"internal/vfs/appender.go", "a.err = a.file.Sync()", "a.err = nil"},
		"confirming goes on during a change":     {"internal/ledger/tracker.go", "t.frozen = true", "t.frozen = false"},
		"one denial ends a ledger":               {"internal/ledger/tally.go", "t.denials >= t.quorum.veto()", "t.denials >= 1"},
		"recovery starts before its fragment":    {"internal/ledger/recovery.go", "fragment.GetFirstEntry() - 1", "None"},
		"an idle owner in doubt goes on serving": {"broker/internal/ownership/member.go", "m.config.Topics.Verify()", ""},
		"a lost bundle's topics stay loaded":     {"broker/internal/ownership/member.go", "m.config.Topics.Abandon(replaced.Range)", ""},
		"a ledger that may be closed is probed":  {"internal/ledger/writer.go", "done(w.checkSettled())", "done(nil)"},
		"a move may overshoot":                   {"broker/internal/ownership/balance.go", "gap*2/3", "gap*3"},
		"a load ignores the next ledger":         {"broker/internal/log/load.go", "err == nil && next != 0", "err == nil && next < 0"},
		"a load ignores the next state ledger":   {"broker/internal/state/state.go", "if next == 0 {", "if next >= 0 {"},
		"a fence is forgotten by a restart":      {"bookie/open.go", "fenced: b.index.Fenced()", "fenced: manifest.Deleted.Clone()"},

		"a load does not replay dedup's marks":     {"broker/internal/topic/checkpoint.go", "from = t.dedup.Through()", ""},
		"a repeat is confirmed ahead of the first": {"broker/internal/topic/producer_publish.go", "t.log.After(func(err error) { done(entry.Earliest, err) })", "done(entry.Earliest, nil)"},
		"trimming passes a cursor":                 {"broker/internal/topic/upkeep_trim.go", "floor := min(saved, t.needed())", "floor := t.log.End()"},
		"a trimmed ledger's object stays":          {"broker/internal/log/trim.go", "garbage.Ledgers = append(garbage.Ledgers, id)", ""},
		"an object is not read back":               {"broker/internal/topic/offload.go", "[]step{verify, save}", "[]step{verify, save}[1:]"},
		"a commit is answered unsaved":             {"broker/internal/txn/coordinator.go", "c.save(t)\n\tc.sweepAt", "c.note(t)\n\tc.sweepAt"},
		"a transaction's ack is answered unsaved":  {"broker/internal/topic/txn_acks.go", "t.state.Sync(done)", "done(nil)"},
		"an aborted message is delivered":          {"broker/internal/topic/txn_outcomes.go", "t.uncommitted.End(s.Txn, s.Outcome == Aborted)", "t.uncommitted.End(s.Txn, false)"},
		"repair leaves a share short":              {"broker/internal/repair/plan.go", "p.assign(&j, own, own.Bookie)", ""},
		"a bookie is retired with ledgers on it":   {"broker/internal/repair/decommission.go", "!m.Retired && !pinned", "!m.Retired && (pinned || !pinned)"},
	} {
		t.Run(name, func(t *testing.T) {
			overlay := testkit.Bug{File: bug.file, Right: bug.right, Wrong: bug.wrong}.Overlay(t)
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run", "TestSchedules", "-cpu", "1", ".", "-seeds", "5000").CombinedOutput()
			caught := regexp.MustCompile(`seed \d+ breaks a promise.*`).Find(output)
			if caught == nil {
				t.Fatalf("it was not caught:\n%.2000s", output)
			}
			t.Logf("%s", caught)
		})
	}
}
