// Package contexts keeps the addresses and credentials of clusters under names, in a file that people may edit too:
//
//	version: 1
//	current: prod
//	contexts:
//	  prod:
//	    url: pulsar+ssl://a:6650,b:6650
//	    token-file: prod.token
package contexts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"go.yaml.in/yaml/v3"

	"github.com/varve-io/varve/internal/cli/textfile"
	"github.com/varve-io/varve/internal/names"
)

const (
	formatVersion = "1"
	// PathVariable names another file than the usual one.
	PathVariable = "VARVE_CONTEXTS_FILE"
)

// Keys are the flags that a context can hold.
var Keys = []string{"url", "admin-url", "token", "token-file", "tls-ca", "tls-cert", "tls-key"}

func isPath(key string) bool { return key == "token-file" || strings.HasPrefix(key, "tls-") }

// Path is where the file is, or empty for a user who has no home.
func Path(getenv func(string) string) string {
	switch {
	case getenv(PathVariable) != "":
		return getenv(PathVariable)
	case getenv("XDG_CONFIG_HOME") != "":
		return filepath.Join(getenv("XDG_CONFIG_HOME"), "varve", "contexts.yaml")
	case getenv("HOME") != "":
		return filepath.Join(getenv("HOME"), ".config", "varve", "contexts.yaml")
	}
	return ""
}

// CheckName refuses what cannot be a context's name.
func CheckName(name string) error { return names.CheckIdentifier("context", name) }

// Context is one cluster's settings, and the line of each.
type Context struct {
	Name     string
	Settings map[string]string
	Lines    map[string]int
}

// File is the contexts as they were read.
type File struct {
	Path     string
	Current  string
	Contexts []Context

	// document is what changes are made to, so that comments and order stay.
	document *yaml.Node
	// preamble is the text of a file that had only comments.
	preamble []byte
}

// Load takes a file that is not there, or is in another user's home, for an empty one.
func Load(path string) (*File, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return decode(path, nil)
	}
	var f *File
	text, err := textfile.ReadSettings(path)
	if err == nil {
		f, err = decode(path, text)
	}
	if err != nil {
		return nil, fmt.Errorf("contexts file %s: %w", path, err)
	}
	return f, nil
}

func decode(path string, text []byte) (*File, error) {
	f := &File{Path: path, document: &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}}
	return f, f.parse(text)
}

// Find returns nil if there is none.
func (f *File) Find(name string) *Context {
	if at := slices.IndexFunc(f.Contexts, func(c Context) bool { return c.Name == name }); at >= 0 {
		return &f.Contexts[at]
	}
	return nil
}

func (f *File) parse(text []byte) error {
	documents, err := textfile.ParseYAML(text)
	switch {
	case err != nil:
		return err
	case len(documents) > 1:
		return fmt.Errorf("line %d: a second document begins, and the file has only one", documents[1].Line)
	case len(documents) == 0:
		f.preamble = text
		return nil
	}
	f.document = documents[0]
	// A later version may have keys that would be blamed first.
	if version := valueOf(f.document.Content[0], "version"); version != nil && version.Value != formatVersion {
		return fmt.Errorf("line %d: it has version %s, and this varve knows only %s", version.Line, names.Quote(version.Value), formatVersion)
	}
	return eachPair(f.document.Content[0], func(key, value *yaml.Node) (err error) {
		switch key.Value {
		case "version":
		case "current":
			f.Current, err = textOf(key, value)
		case "contexts":
			err = eachPair(value, f.parseContext)
		default:
			err = fmt.Errorf("line %d: unknown key %s; the keys here are version, current and contexts", key.Line, names.Quote(key.Value))
		}
		return err
	})
}

func (f *File) parseContext(name, settings *yaml.Node) error {
	if err := CheckName(name.Value); err != nil {
		return fmt.Errorf("line %d: %w", name.Line, err)
	}
	c := Context{name.Value, map[string]string{}, map[string]int{}}
	f.Contexts = append(f.Contexts, c)
	return eachPair(settings, func(key, value *yaml.Node) error {
		if !slices.Contains(Keys, key.Value) {
			return fmt.Errorf("line %d: unknown key %s; a context has %s", key.Line, names.Quote(key.Value), strings.Join(Keys, ", "))
		}
		text, err := textOf(key, value)
		if text == "" {
			return err
		}
		if isPath(key.Value) {
			if text = textfile.ExpandHome(text); !filepath.IsAbs(text) {
				text = filepath.Join(filepath.Dir(f.Path), text)
			}
		}
		if c.Settings[key.Value], c.Lines[key.Value] = text, key.Line; c.Settings["token"] != "" && c.Settings["token-file"] != "" {
			return fmt.Errorf("line %d: context %s has both token and token-file; keep one", key.Line, c.Name)
		}
		return nil
	})
}

// textOf takes a list for an address.
func textOf(key, value *yaml.Node) (string, error) {
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode && strings.HasSuffix(key.Value, "url") {
		items = value.Content
	}
	var texts []string
	for _, item := range items {
		if item.Kind != yaml.ScalarNode {
			return "", fmt.Errorf("line %d: %s needs a single value, written out", key.Line, key.Value)
		} else if item.Tag != "!!null" {
			texts = append(texts, strings.TrimSpace(item.Value))
		}
	}
	return strings.Join(texts, ","), nil
}

func eachPair(mapping *yaml.Node, visit func(key, value *yaml.Node) error) error {
	// Within braces, the encoder writes nothing as ''.
	if isEmpty := mapping.Kind == yaml.ScalarNode && (mapping.Tag == "!!null" || mapping.Value == ""); mapping.Kind != yaml.MappingNode && !isEmpty {
		return fmt.Errorf("line %d: expected indented lines of the form key: value", mapping.Line)
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := pair[0]
		if line := seen[key.Value]; line != 0 {
			return fmt.Errorf("line %d: %s is already on line %d", key.Line, key.Value, line)
		} else if err := visit(key, pair[1]); err != nil {
			return err
		}
		seen[key.Value] = key.Line
	}
	return nil
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}
