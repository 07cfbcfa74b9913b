// Package frozen guards a committed list of what has been released, which may only grow.
package frozen

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Check fails if a line of the file is not among these, even with update. New lines fail too, unless update adds them.
func Check(t testing.TB, path string, lines []string, update bool) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	slices.Sort(released)
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	if gone := missingFrom(lines, released); gone != "" {
		t.Fatalf("these have been released, and must keep their names and types:\n%s", gone)
	}
	if added := missingFrom(released, lines); added != "" && !update {
		t.Fatalf("these are new, and can never be taken back; run this test with -update to add them to %s:\n%s", path, added)
	} else if added != "" {
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func missingFrom(sorted, lines []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, found := slices.BinarySearch(sorted, line)
		return found
	}), "\n")
}
