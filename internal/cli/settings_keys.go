package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/names"
)

// What each flag is called in the file and among the variables.

const (
	variablePrefix = "VARVE_"
	// ownKeyMark is on a flag whose name would otherwise be its key, and means something else elsewhere.
	ownKeyMark = "varve-own-key"
)

// sharedFlags mean the same to every command that has them, servers too: where things are, who asks, and how to answer.
var sharedFlags = []string{
	urlFlag, adminURLFlag, contextFlag, "token", "token-file", "tls-ca", "tls-cert", "tls-key", "timeout", "connect-timeout",
	configFlag, outputFlag, dryRunFlag,
	"etcd", "data-dir", "cluster", "metastore-quota", "offload-url", "offload-endpoint", "offload-instance-role", "offload-allow",
}

// keyOf starts with the command's name unless the flag is shared, or is of a server, produce or consume. So a setting
// that was meant for one command, such as a server's ttl, never decides what another one does.
func keyOf(command *cobra.Command, flag *pflag.Flag) string {
	name := nameOf(command)
	if isPlain := isServer(command) || name == "produce" || name == "consume" || slices.Contains(sharedFlags, flag.Name); isPlain && !isMarked(flag, ownKeyMark) {
		return flag.Name
	}
	return strings.ReplaceAll(name, " ", "-") + "-" + flag.Name
}

// nameOf is like "topic delete".
func nameOf(command *cobra.Command) string {
	return strings.TrimPrefix(command.CommandPath(), "varve ")
}

func variableOf(key string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
}

// keysOf has every flag of a command but --help.
func keysOf(command *cobra.Command) map[string]*pflag.Flag {
	keys := map[string]*pflag.Flag{}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" {
			keys[keyOf(command, flag)] = flag
		}
	})
	return keys
}

// isKeyElsewhere reports whether a server has the key, and whether any other command has.
func isKeyElsewhere(command *cobra.Command, key string) (ofServer, ofTool bool) {
	eachCommand(command.Root(), func(other *cobra.Command) {
		other.Flags().VisitAll(func(flag *pflag.Flag) {
			if strings.HasSuffix(key, flag.Name) && keyOf(other, flag) == key {
				ofServer, ofTool = ofServer || isServer(other), ofTool || !isServer(other)
			}
		})
	})
	return ofServer, ofTool
}

// keyMeant is the key of this command that an unknown one probably stands for, or "".
func (s *settings) keyMeant(unknown string) string {
	if meant := nearest(slices.Sorted(maps.Keys(s.keys)), unknown); meant != "" {
		return meant
	} else if flag := s.flags.Lookup(unknown); flag != nil && flag.Name != "help" && flag.Name != configFlag {
		return keyOf(s.command, flag)
	}
	return ""
}

// checkDryRun is for a key that the command lacks. Whoever asks for a dry run expects no change, even of a command that has none.
func (s *settings) checkDryRun(key, value string) error {
	on, notASwitch := strconv.ParseBool(truthOf(value))
	if strings.ReplaceAll(key, "-", "") == "dryrun" && !isServer(s.command) && (on || notASwitch != nil) {
		return fmt.Errorf("this command has no --%s; remove the setting to run it", key)
	}
	return nil
}

// announce tells of a setting that decides what a destructive command takes, since it may be left from an earlier run.
func (s *settings) announce(source string, flag *pflag.Flag, value string) {
	if s.flags.Lookup(dryRunFlag) != nil && (flag.Name == dryRunFlag || keyOf(s.command, flag) != flag.Name) {
		s.command.PrintErrf("varve: --%s is %s, from %s\n", flag.Name, names.Quote(value), source)
	}
}
