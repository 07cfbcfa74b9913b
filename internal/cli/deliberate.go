package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/contexts"
)

// deliberateMark is on the flags that decide what is lost. A variable or a file that sets one is an error: it may be
// left from another command, so it cannot be obeyed, and it may be meant, so it cannot be ignored.
const deliberateMark = "varve-deliberate"

// markDeliberate takes each flag of a destructive command, but for where that goes and how it prints.
func markDeliberate(command *cobra.Command) {
	if command.Flag(dryRunFlag) == nil {
		return
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !isMarked(flag, connectionMark) && !slices.Contains(contexts.Keys, flag.Name) && !slices.Contains([]string{"etcd", outputFlag, configFlag}, flag.Name) {
			mark(command, deliberateMark, flag.Name)
		}
	})
}

// checkDeliberate is for a setting that was not typed.
func (s *settings) checkDeliberate(name, value string) error {
	flag := s.flags.Lookup(name)
	// Whoever asks for a dry run expects no change, even of a command that has none.
	isDry := strings.ReplaceAll(name, "-", "") == "dryrun" && !isServer(s.command)
	if isDry {
		name, flag = dryRunFlag, s.flags.Lookup(dryRunFlag)
	}
	switch on, err := strconv.ParseBool(truthOf(value)); {
	case flag != nil && flag.Changed, !isDry && (flag == nil || !isMarked(flag, deliberateMark)):
		return nil
	case err == nil && !on && (isDry || flag.Value.Type() == "bool"):
		return nil
	case flag == nil:
		return fmt.Errorf("this command has no --%s; remove the setting to run it", name)
	}
	return fmt.Errorf("this command takes --%s only from its command line; give it there, or remove the setting", name)
}
