package contexts

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"go.yaml.in/yaml/v3"

	"github.com/varve-io/varve/internal/cli/textfile"
)

// Edit replaces the file, whole or not at all, with one that only its owner may read. Edits take turns.
func Edit(path string, change func(*File) error) error {
	if path == "" {
		return fmt.Errorf("there is no home directory to keep contexts in; name a file with %s", PathVariable)
	}
	// A link, as from a repository of dotfiles, stays one.
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		target = path
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("cannot lock %s: %w", dir.Name(), err)
	}
	f, err := Load(path)
	if err != nil {
		return err
	}
	put(f.document.Content[0], "version", formatVersion).Tag = "!!int"
	if err := change(f); err != nil {
		return err
	}
	if err := f.write(target); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return dir.Sync()
}

func (f *File) encode() ([]byte, error) {
	text := bytes.NewBuffer(f.preamble)
	if len(f.preamble) > 0 {
		text.WriteByte('\n')
	}
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := cmp.Or(encoder.Encode(f.document), encoder.Close()); err != nil {
		return nil, err
	} else if text.Len() > textfile.MaxSettingsBytes {
		return nil, fmt.Errorf("it would be larger than %d bytes", textfile.MaxSettingsBytes)
	} else if _, err := decode(f.Path, text.Bytes()); err != nil {
		return nil, fmt.Errorf("it could not be read afterwards, so change it by hand: %w", err)
	}
	return text.Bytes(), nil
}

func (f *File) write(target string) error {
	text, err := f.encode()
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(target), filepath.Base(target)+".*.part")
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), target)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// Use makes a context the current one, or with no name none.
func (f *File) Use(name string) {
	if top := f.document.Content[0]; name == "" {
		remove(top, "current")
	} else {
		put(top, "current", name)
	}
}

// Set creates a context or changes some of its settings. An empty value removes one.
func (f *File) Set(name string, settings map[string]string) {
	context := mappingAt(mappingAt(f.document.Content[0], "contexts"), name)
	for _, key := range Keys {
		if value, given := settings[key]; value != "" {
			put(context, key, value)
		} else if given {
			remove(context, key)
		}
	}
}

// Delete leaves no context current if that one was.
func (f *File) Delete(name string) {
	if remove(mappingAt(f.document.Content[0], "contexts"), name); f.Current == name {
		f.Use("")
	}
}

// slot is a key's value, which is added if need be.
func slot(mapping *yaml.Node, key string) *yaml.Node {
	value := valueOf(mapping, key)
	if value == nil {
		value = &yaml.Node{}
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, value)
	}
	return value
}

func put(mapping *yaml.Node, key, text string) *yaml.Node {
	value := slot(mapping, key)
	*value = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, LineComment: value.LineComment}
	return value
}

func mappingAt(mapping *yaml.Node, key string) *yaml.Node {
	value := slot(mapping, key)
	if len(value.Content) == 0 {
		*value = yaml.Node{Kind: yaml.MappingNode}
	}
	return value
}

func remove(mapping *yaml.Node, key string) {
	if value := valueOf(mapping, key); value != nil {
		at := slices.Index(mapping.Content, value)
		mapping.Content = slices.Delete(mapping.Content, at-1, at+1)
	}
}
