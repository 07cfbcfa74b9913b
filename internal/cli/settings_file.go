package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/varve-io/varve/internal/cli/flagvalue"
	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/units"
)

func (s *settings) applyFile() error {
	path := flagText(s.command, configFlag)
	if path == "" {
		return nil
	}
	text, err := textfile.ReadSettings(path)
	if err == nil {
		err = s.applyYAML(text)
	}
	if err != nil {
		return fmt.Errorf("config file %s: %w", path, err)
	}
	return nil
}

func (s *settings) applyYAML(text []byte) error {
	documents, err := textfile.ParseYAML(text)
	if err != nil {
		return err
	}
	var pairs [][]*yaml.Node
	for _, document := range documents {
		pairs = slices.AppendSeq(pairs, slices.Chunk(document.Content[0].Content, 2))
	}
	values, lines := map[string]string{}, map[string]int{}
	for _, pair := range pairs {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: expected lines of the form key: value", key.Line)
		} else if line := lines[key.Value]; line != 0 {
			return fmt.Errorf("line %d: %s is already set on line %d", key.Line, printable(key.Value), line)
		}
		values[key.Value], lines[key.Value] = cmp.Or(unaliased(pair[1]).Value, "a list"), key.Line
	}
	s.begin(values)
	for _, pair := range pairs {
		if err := s.applyKey(pair[0].Value, pair[1]); err != nil {
			return fmt.Errorf("line %d: %w", pair[0].Line, err)
		}
	}
	return nil
}

func (s *settings) applyKey(key string, node *yaml.Node) error {
	flag := s.keys[key]
	if flag == nil || key == configFlag {
		return s.passOver(key, unaliased(node).Value)
	}
	values, err := valuesFor(flag, node)
	if err != nil {
		return fmt.Errorf("%s %w", key, err)
	} else if err := s.apply("the config file", flag, values...); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// passOver lets one file serve all commands but the servers. A server's file is its own: a command
// that passed over its pulsar-addr would go to another server than was meant.
func (s *settings) passOver(key, value string) error {
	ofServer, ofTool := isKeyElsewhere(s.command, key)
	if ofTool && key != configFlag && !isServer(s.command) {
		return s.checkDryRun(key, value)
	}
	problem := "unknown key " + names.Quote(key)
	if ofServer && !isServer(s.command) {
		problem = key + " is a key of servers only"
	}
	return fmt.Errorf("%s; %s", problem, didYouMean("", s.keyMeant(key)))
}

// listTypes are those of the flags that take items with commas between them.
var listTypes = []string{"addresses", "urls", "names", "roles", "actions"}

func valuesFor(flag *pflag.Flag, node *yaml.Node) (values []string, _ error) {
	isList := slices.Contains(listTypes, flag.Value.Type())
	_, isRepeated := flag.Value.(flagvalue.Repeated)
	items, bytes := []*yaml.Node{node}, 0
	if node = unaliased(node); node.Kind == yaml.SequenceNode && (isList || isRepeated) {
		items = node.Content
	}
	for _, item := range items {
		if item = unaliased(item); item.Kind != yaml.ScalarNode || item.Tag == "!!null" {
			return nil, errors.New("needs a single value")
		}
		// Aliases can make a list far larger than its file.
		if values, bytes = append(values, item.Value), bytes+len(item.Value); bytes > maxValueBytes {
			return nil, fmt.Errorf("is longer than %v", units.Size(maxValueBytes))
		}
	}
	if isList {
		return []string{strings.Join(values, ",")}, nil
	}
	return values, nil
}

// maxValueBytes is the most that Linux takes for an argument or a variable.
const maxValueBytes = 128 << 10

func unaliased(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
