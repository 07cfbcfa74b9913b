package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/testkit"
)

const frozenPath = "testdata/frozen.txt"

// frozenNames has a line for each thing that a script or a config file may rely on.
func frozenNames() (lines []string) {
	eachCommand(wholeRoot(), func(command *cobra.Command) {
		path := command.CommandPath()
		lines = append(lines, path)
		for _, alias := range command.Aliases {
			lines = append(lines, fmt.Sprintf("%s is also %s", path, alias))
		}
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			line := fmt.Sprintf("%s --%s %s", path, flag.Name, typeOf(flag))
			if !strings.HasPrefix(path, "varve completion") {
				line += ", key " + keyOf(command, flag)
			}
			if lines = append(lines, line); flag.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s --%s is also -%s", path, flag.Name, flag.Shorthand))
			}
		})
	})
	for _, p := range policy.Table {
		for _, level := range p.Levels {
			lines = append(lines, fmt.Sprintf("policy %s of a %v", p.Name, level))
		}
	}
	slices.Sort(lines)
	return lines
}

func missingFrom(sorted, lines []string) (missing []string) {
	for _, line := range lines {
		if _, found := slices.BinarySearch(sorted, line); !found {
			missing = append(missing, line)
		}
	}
	return missing
}

func TestNoNameIsTakenAway(t *testing.T) {
	text, err := os.ReadFile(frozenPath)
	testkit.Must(t, err)
	frozen, now := slices.Sorted(strings.Lines(string(text))), frozenNames()
	for i := range frozen {
		frozen[i] = strings.TrimSpace(frozen[i])
	}
	if gone := missingFrom(now, frozen); len(gone) > 0 {
		t.Fatalf("these have been released, and must keep their names and types:\n%s", strings.Join(gone, "\n"))
	}
	if *update {
		testkit.Must(t, os.WriteFile(frozenPath, []byte(strings.Join(now, "\n")+"\n"), 0o644))
	} else if added := missingFrom(frozen, now); len(added) > 0 {
		t.Fatalf("these are new, and can never be taken back; add them to %s with `%s`:\n%s", frozenPath, regenerate, strings.Join(added, "\n"))
	}
}
