package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/varve-io/varve/internal/names"
)

const (
	configFlag     = "config"
	variablePrefix = "VARVE_"
	maxConfigBytes = 1 << 20
)

// applySettings fills the flags that were not given from variables, and then from the file.
func applySettings(command *cobra.Command, environment []string) error {
	flags := command.Flags()
	for _, pair := range environment {
		variable, value, _ := strings.Cut(pair, "=")
		suffix, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || value == "" {
			continue
		}
		name := strings.ToLower(strings.ReplaceAll(suffix, "_", "-"))
		if flag := settable(flags, name); flag != nil && !flag.Changed {
			if err := set(flag, value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		} else if near := nearestFlag(flags, name); flag == nil && near != "" {
			// It is no error: the variable may be for another command, or set by Kubernetes.
			command.PrintErrf("varve: ignoring %s; did you mean %s%s?\n", variable, variablePrefix, strings.ToUpper(strings.ReplaceAll(near, "-", "_")))
		}
	}
	path, _ := flags.GetString(configFlag)
	if path == "" {
		return nil
	}
	if err := applyFile(flags, path); err != nil {
		return fmt.Errorf("config file %s: %w", path, err)
	}
	return nil
}

func settable(flags *pflag.FlagSet, name string) *pflag.Flag {
	if name == "help" || name == "version" {
		return nil
	}
	return flags.Lookup(name)
}

func set(flag *pflag.Flag, value string) error {
	if err := flag.Value.Set(value); err != nil {
		if flag.Value.Type() == "bool" {
			return fmt.Errorf("%s is neither true nor false", names.Quote(value))
		}
		return err
	}
	flag.Changed = true
	return nil
}

func applyFile(flags *pflag.FlagSet, path string) error {
	settings, err := readMapping(path)
	if err != nil {
		return err
	}
	seen := map[string]int{}
	for ; len(settings) > 0; settings = settings[2:] {
		key, value := settings[0], settings[1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		flag := settable(flags, key.Value)
		switch {
		case flag == nil || key.Value == configFlag:
			return fmt.Errorf("line %d: unknown key %s%s", key.Line, names.Quote(key.Value), suggestion(flags, key.Value, ""))
		case seen[key.Value] != 0:
			return fmt.Errorf("line %d: %s is already set on line %d", key.Line, key.Value, seen[key.Value])
		case value.Kind != yaml.ScalarNode || value.Tag == "!!null":
			return fmt.Errorf("line %d: %s needs a single value", key.Line, key.Value)
		case !flag.Changed:
			if err := set(flag, value.Value); err != nil {
				return fmt.Errorf("line %d: %s: %w", key.Line, key.Value, err)
			}
		}
		seen[key.Value] = key.Line
	}
	return nil
}

// readMapping returns a file's keys and values, alternating.
func readMapping(path string) ([]*yaml.Node, error) {
	file, err := os.Open(path)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return nil, pathErr.Err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxConfigBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxConfigBytes)
	}

	var settings []*yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return settings, nil
		} else if err != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
		}
		for _, top := range document.Content {
			if top.Kind != yaml.MappingNode && top.Tag != "!!null" {
				return nil, fmt.Errorf("line %d: expected lines of the form key: value", top.Line)
			}
			settings = append(settings, top.Content...)
		}
	}
}

func explainFlagError(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return fmt.Errorf("%w%s", err, suggestion(command.Flags(), unknown.GetSpecifiedName(), "--"))
	}
	return err
}

func suggestion(flags *pflag.FlagSet, wrong, prefix string) string {
	if near := nearestFlag(flags, wrong); near != "" {
		return fmt.Sprintf("; did you mean %s%s?", prefix, near)
	}
	return "; --help lists them all"
}

// nearestFlag returns the flag that a name is probably a misspelling of, or "".
func nearestFlag(flags *pflag.FlagSet, wrong string) (nearest string) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "")
	typed := bare.Replace(strings.ToLower(wrong))
	if len(typed) > 64 {
		return ""
	}
	least := min(len(typed)/3, 3) + 1
	flags.VisitAll(func(flag *pflag.Flag) {
		if distance := editDistance(typed, bare.Replace(flag.Name)); distance < least && flag.Name != wrong {
			nearest, least = flag.Name, distance
		}
	})
	return nearest
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
