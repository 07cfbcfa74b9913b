package testkit

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Bug is a mistake to put into the source. File is relative to the module's root, and has Right exactly once.
type Bug struct{ File, Right, Wrong string }

// Overlay returns a file for the go command's -overlay flag, which builds with the bug and leaves the source alone.
func (b Bug) Overlay(t testing.TB) string {
	t.Helper()
	goMod, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	Must(t, err)
	original := filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), b.File)
	source, err := os.ReadFile(original)
	Must(t, err)
	if strings.Count(string(source), b.Right) != 1 {
		t.Fatalf("%s no longer has %q exactly once", b.File, b.Right)
	}

	dir := t.TempDir()
	mutant, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{original: mutant}})
	Must(t, err)
	Must(t, os.WriteFile(mutant, []byte(strings.Replace(string(source), b.Right, b.Wrong, 1)), 0o600))
	Must(t, os.WriteFile(overlay, replacements, 0o600))
	return overlay
}
