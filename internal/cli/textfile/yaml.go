package textfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// MaxSettingsBytes bounds a file of settings.
const MaxSettingsBytes = 1 << 20

// ReadSettings returns a file as UTF-8 with bare newlines. Its errors leave the path to the caller.
func ReadSettings(path string) ([]byte, error) {
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer func() { _ = file.Close() }()
		text, err = io.ReadAll(io.LimitReader(file, MaxSettingsBytes+1))
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return nil, pathErr.Err
	} else if err != nil {
		return nil, err
	}
	return DecodeSettings(text)
}

// DecodeSettings is ReadSettings for what has been read.
func DecodeSettings(text []byte) ([]byte, error) {
	if len(text) > MaxSettingsBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", MaxSettingsBytes)
	}
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(Decode(text))))
	// The YAML parser refuses these too, but names no line.
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8; save the file as that", i+1)
		} else if at := bytes.IndexFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }); at >= 0 {
			return nil, fmt.Errorf("line %d has the control character %q", i+1, bytes.Runes(line[at:])[0])
		}
	}
	return text, nil
}

// ParseYAML returns the documents that are not empty. Each holds one mapping.
func ParseYAML(text []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		document := &yaml.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, cmp.Or(likelyMistake(text), syntaxError(err))
		}
		if top := document.Content[0]; top.Kind == yaml.MappingNode {
			documents = append(documents, document)
		} else if top.Tag != "!!null" {
			return nil, cmp.Or(likelyMistake(text), fmt.Errorf("line %d: expected lines of the form key: value", top.Line))
		}
	}
}

// likelyMistake is for text that has failed to parse, since the parser blames a later line, or names no cause.
func likelyMistake(text []byte) error {
	for i, line := range strings.Split(string(text), "\n") {
		switch line = strings.TrimLeft(line, " "); {
		case strings.HasPrefix(line, "\t") && strings.TrimSpace(line) != "":
			return fmt.Errorf("line %d is indented with a tab; YAML takes only spaces", i+1)
		case strings.HasPrefix(line, "\u00a0") || strings.Contains(line, ":\u00a0"):
			return fmt.Errorf("line %d has a no-break space, as text from a web page may; type a plain one", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("line %d is the fence of a block of Markdown; delete it", i+1)
		}
	}
	return nil
}

func syntaxError(err error) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	// The parser counts from 0, and so leaves out the first line.
	if !strings.HasPrefix(problem, "line ") && !strings.Contains(problem, "anchor") {
		problem = "line 1: " + problem
	}
	return errors.New(problem)
}

// ExpandHome does to a path what a shell would have done.
func ExpandHome(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}
