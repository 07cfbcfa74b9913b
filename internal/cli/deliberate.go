package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/names"
)

// deliberateMark is on the flags that decide what is lost. A variable or a file that sets one may be left from another
// command, so the user is told.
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

// checkDeliberate is for a setting that was not typed. Whoever asks for a dry run expects no change, even of a command that has none.
func (s *settings) checkDeliberate(source, name, value string) error {
	flag := s.flags.Lookup(name)
	on, notASwitch := strconv.ParseBool(truthOf(value))
	switch asksForDry := strings.ReplaceAll(name, "-", "") == "dryrun" && !isServer(s.command) && (on || notASwitch != nil); {
	case flag == nil && asksForDry:
		return fmt.Errorf("this command has no --%s; remove the setting to run it", name)
	case flag != nil && s.isOpen(flag) && isMarked(flag, deliberateMark):
		s.command.PrintErrf("varve: --%s is %s, from %s\n", name, names.Quote(value), source)
	}
	return nil
}
