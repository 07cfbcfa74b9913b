package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/varve-io/varve/internal/cli/contexts"
	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/names"
)

const (
	configFlag     = "config"
	variablePrefix = "VARVE_"
	// typedOnlyMark is on the flags that no variable or file sets.
	typedOnlyMark = "varve-typed-only"
)

// settings fills the flags of one command. Whatever sets a flag first wins.
type settings struct {
	command   *cobra.Command
	flags     *pflag.FlagSet
	variables map[string]string
	// closed flags are left as they are, since a context of a higher rank has decided against them.
	closed map[string]bool
	// hasAddress means that a variable or the file names a server, if only for other commands.
	hasAddress bool
	// named has the addresses and contexts of the variables, or the file, while those are applied.
	named map[string]string
}

// applySettings fills the flags that were not given from variables, then from the file, and then from the current context.
// A context that is named has the rank of whatever names it.
func applySettings(command *cobra.Command, environment []string) error {
	s := &settings{command: command, flags: command.Flags(), variables: map[string]string{}, closed: map[string]bool{}}
	var order []string
	for _, pair := range environment {
		variable, value, _ := strings.Cut(pair, "=")
		// A file of variables that has CRLF leaves a carriage return on each.
		s.variables[variable], order = strings.TrimSuffix(value, "\r"), append(order, variable)
	}
	for _, step := range []func() error{
		s.applyNamedContexts, func() error { return s.applyVariables(order) }, s.applyNamedContexts, s.applyFile, s.applyNamedContexts, s.applyCurrentContext,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *settings) applyVariables(order []string) error {
	s.named = map[string]string{}
	for _, name := range clusterFlags {
		s.named[name] = s.variables[variableOf(name)]
	}
	for _, variable := range order {
		suffix, ours := strings.CutPrefix(variable, variablePrefix)
		value := s.variables[variable]
		if !ours || value == "" {
			continue
		}
		name := strings.ToLower(strings.ReplaceAll(suffix, "_", "-"))
		s.hasAddress = s.hasAddress || isAddress(name)
		if err := s.checkDeliberate(variable, name, value); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		} else if flag := settable(s.flags, name); flag != nil && s.isOpen(flag) && !s.isForAnotherCluster(name) {
			if err := set(flag, value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		} else if near := nearestFlag(s.flags, name); flag == nil && near != "" {
			// It is no error: the variable may be for another command, or set by Kubernetes.
			s.command.PrintErrf("varve: ignoring %s; did you mean %s?\n", variable, variableOf(near))
		}
	}
	return nil
}

func variableOf(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func settable(flags *pflag.FlagSet, name string) *pflag.Flag {
	if name == "help" || name == "version" {
		return nil
	}
	return flags.Lookup(name)
}

func (s *settings) isOpen(flag *pflag.Flag) bool {
	return !flag.Changed && !s.closed[flag.Name] && !isMarked(flag, typedOnlyMark)
}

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

func (s *settings) applyFile() error {
	path := flagText(s.command, configFlag)
	if path == "" {
		return nil
	}
	var documents []*yaml.Node
	text, err := textfile.ReadSettings(path)
	if err == nil {
		documents, err = textfile.ParseYAML(text)
	}
	s.named = map[string]string{}
	for _, document := range documents {
		for pair := range slices.Chunk(document.Content[0].Content, 2) {
			if slices.Contains(clusterFlags, pair[0].Value) {
				s.named[pair[0].Value] = cmp.Or(pair[1].Value, "a list")
			}
		}
	}
	seen := map[string]int{}
	for _, document := range documents {
		for pairs := document.Content[0].Content; len(pairs) > 0 && err == nil; pairs = pairs[2:] {
			key := pairs[0]
			if line := seen[key.Value]; line != 0 {
				err = fmt.Errorf("line %d: %s is already set on line %d", key.Line, key.Value, line)
			} else if err = s.applyKey(key.Value, pairs[1]); err != nil {
				err = fmt.Errorf("line %d: %w", key.Line, err)
			}
			seen[key.Value] = key.Line
		}
	}
	if err != nil {
		return fmt.Errorf("config file %s: %w", path, err)
	}
	return nil
}

func (s *settings) applyKey(key string, node *yaml.Node) error {
	s.hasAddress = s.hasAddress || isAddress(key)
	flag := settable(s.flags, key)
	// One file serves every client command, whichever address it takes.
	if flag == nil && (key == contextFlag || slices.Contains(contexts.Keys, key)) && !isServer(s.command) {
		return nil
	} else if flag == nil || key == configFlag {
		return fmt.Errorf("unknown key %s%s", names.Quote(key), suggestion(s.flags, key, ""))
	}
	values, ok := valuesFor(flag, node)
	if !ok {
		return fmt.Errorf("%s needs a single value", key)
	} else if err := s.checkDeliberate("the config file", key, strings.Join(values, ",")); err != nil || !s.isOpen(flag) || s.isForAnotherCluster(key) {
		return err
	}
	for _, value := range values {
		if err := set(flag, value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// The types of the flags that take items with commas between them, and of those that are given once for each.
var (
	listTypes     = []string{"addresses", "urls", "URLs", "names", "roles", "actions"}
	repeatedTypes = []string{"name=value", "pattern", "conditions", "topic"}
)

func valuesFor(flag *pflag.Flag, node *yaml.Node) (values []string, ok bool) {
	isList, isRepeated := slices.Contains(listTypes, flag.Value.Type()), slices.Contains(repeatedTypes, flag.Value.Type())
	items := []*yaml.Node{node}
	if node = unaliased(node); node.Kind == yaml.SequenceNode && (isList || isRepeated) {
		items = node.Content
	}
	for _, item := range items {
		if item = unaliased(item); item.Kind != yaml.ScalarNode || item.Tag == "!!null" {
			return nil, false
		}
		values = append(values, item.Value)
	}
	if isList {
		return []string{strings.Join(values, ",")}, true
	}
	return values, true
}

func unaliased(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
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
