package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/testkit/frozen"
)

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
	return lines
}

func TestNoNameIsTakenAway(t *testing.T) {
	frozen.Check(t, "testdata/frozen.txt", frozenNames(), *update)
}
