//go:build teeth

package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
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
		"a load ignores the next ledger":         {"broker/internal/log/log.go", "err == nil && next != 0", "err == nil && next < 0"},
		"a load ignores the next state ledger":   {"broker/internal/state/state.go", "if next == 0 {", "if next >= 0 {"},
		"a fence is forgotten by a restart":      {"bookie/open.go", "newCore(b.index.Fenced())", "newCore(nil)"},
	} {
		t.Run(name, func(t *testing.T) {
			original, err := filepath.Abs(filepath.Join("../../..", bug.file))
			testkit.Must(t, err)
			source, err := os.ReadFile(original)
			testkit.Must(t, err)
			if strings.Count(string(source), bug.right) != 1 {
				t.Fatalf("%s no longer has %q exactly once", bug.file, bug.right)
			}
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			replacements, _ := json.Marshal(map[string]any{"Replace": map[string]string{original: mutant}})
			testkit.Must(t, os.WriteFile(mutant, []byte(strings.Replace(string(source), bug.right, bug.wrong, 1)), 0o600))
			testkit.Must(t, os.WriteFile(overlay, replacements, 0o600))

			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run", "TestSchedules", "-cpu", "1", ".", "-seeds", "5000").CombinedOutput()
			caught := regexp.MustCompile(`seed \d+ breaks a promise.*`).Find(output)
			if caught == nil {
				t.Fatalf("it was not caught:\n%.2000s", output)
			}
			t.Logf("%s", caught)
		})
	}
}
