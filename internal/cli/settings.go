package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/names"
)

const configFlag = "config"

// settings fills the flags of one command. Whatever sets a flag first wins.
type settings struct {
	command   *cobra.Command
	flags     *pflag.FlagSet
	keys      map[string]*pflag.Flag
	variables map[string]string
	// closed flags are left as they are, since something of a higher rank has decided against them.
	closed map[string]bool
	// hasAddress means that a variable or the file names a server, if only for other commands.
	hasAddress bool
	// named has the addresses and contexts of the variables, or the file, while those are applied.
	named map[string]string
}

func newSettings(command *cobra.Command, environment []string) *settings {
	s := &settings{command: command, flags: command.Flags(), keys: keysOf(command), variables: map[string]string{}, closed: map[string]bool{}}
	for _, pair := range environment {
		variable, value, _ := strings.Cut(pair, "=")
		// A file of variables that has CRLF leaves a carriage return on each.
		s.variables[variable] = strings.TrimSuffix(value, "\r")
	}
	return s
}

// applySettings fills the flags that were not given from variables, then from the file, and then from the current context.
// A context that is named has the rank of whatever names it.
func applySettings(command *cobra.Command, environment []string) error {
	s := newSettings(command, environment)
	for _, step := range []func() error{s.applyNamedContexts, s.applyVariables, s.applyNamedContexts, s.applyFile, s.applyNamedContexts, s.applyCurrentContext} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// alternativesMark names the flag that stands in for this one, so that whichever has the higher rank wins over both.
const alternativesMark = "varve-alternative"

func markAlternatives(command *cobra.Command, a, b string) {
	// These fail only for a flag that is not there.
	_ = command.Flags().SetAnnotation(a, alternativesMark, []string{b})
	_ = command.Flags().SetAnnotation(b, alternativesMark, []string{a})
}

// begin comes before the variables or the file are applied. It takes their values by key.
func (s *settings) begin(values map[string]string) {
	s.named = map[string]string{}
	for key, value := range values {
		if flag := s.keys[key]; flag != nil && slices.Contains(clusterFlags, flag.Name) {
			s.named[flag.Name] = value
		} else if isAddress(key) || key == contextFlag {
			s.named[key] = value
		}
		s.hasAddress = s.hasAddress || isAddress(key)
	}
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && isMarked(flag, alternativesMark) {
			s.closed[flag.Annotations[alternativesMark][0]] = true
		}
		// Once a new context has an address, it ranks as one that is named, and takes nothing of another cluster's.
		if flag.Changed && isMarked(flag, newContextMark) {
			s.closed[contextFlag] = true
		}
	})
}

func (s *settings) applyVariables() error {
	values, variables := map[string]string{}, map[string]string{}
	for _, variable := range slices.Sorted(maps.Keys(s.variables)) {
		if suffix, ours := strings.CutPrefix(variable, variablePrefix); ours && s.variables[variable] != "" {
			key := strings.ToLower(strings.ReplaceAll(suffix, "_", "-"))
			values[key], variables[key] = s.variables[variable], variable
		}
	}
	s.begin(values)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if err := s.applyVariable(variables[key], key, values[key]); err != nil {
			return fmt.Errorf("%s: %w", variables[key], err)
		}
	}
	return nil
}

func (s *settings) applyVariable(variable, key, value string) error {
	if flag := s.keys[key]; flag != nil {
		return s.apply(variable, flag, value)
	} else if err := s.checkDryRun(key, value); err != nil {
		return err
	}
	// It is no error: Kubernetes sets such variables too.
	if meant := s.keyMeant(key); meant != "" {
		if ofServer, ofTool := isKeyElsewhere(s.command, key); !ofServer && !ofTool {
			s.command.PrintErrf("varve: ignoring %s; did you mean %s?\n", variable, variableOf(meant))
		}
	}
	return nil
}

// apply takes several values for a flag that may be repeated.
func (s *settings) apply(source string, flag *pflag.Flag, values ...string) error {
	if !s.isOpen(flag) || s.isForAnotherCluster(flag.Name) {
		return nil
	}
	for _, value := range values {
		if err := set(flag, value); err != nil {
			return err
		}
		s.announce(source, flag, value)
	}
	return nil
}

func (s *settings) isOpen(flag *pflag.Flag) bool { return !flag.Changed && !s.closed[flag.Name] }

var truthWords = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

func truthOf(value string) string { return cmp.Or(truthWords[strings.ToLower(value)], value) }

// set does to a value what the shell does to a flag's.
func set(flag *pflag.Flag, value string) error {
	switch flag.Value.Type() {
	case "file", "directory":
		value = textfile.ExpandHome(value)
	case "bool":
		value = truthOf(value)
	}
	if err := flag.Value.Set(value); err != nil {
		if flag.Value.Type() == "bool" {
			return fmt.Errorf("%s is neither true nor false", names.Quote(value))
		}
		return err
	}
	flag.Changed = true
	return nil
}

// flagText is empty for a flag that the command does not have.
func flagText(command *cobra.Command, name string) string {
	if flag := command.Flag(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

// isTyped tells the command line from a variable, a file or a context.
func isTyped(flags *pflag.FlagSet, name string) (typed bool) {
	flags.Visit(func(flag *pflag.Flag) { typed = typed || flag.Name == name })
	return typed
}
