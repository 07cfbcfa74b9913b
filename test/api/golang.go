package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

const (
	module = "github.com/varve-io/varve"
	// outlineSuffix keeps Go's tools from taking the baseline for source.
	outlineSuffix = ".go.txt"
)

var (
	publicPackages = []string{"./client/...", "./proto/..."}
	// A new call adds a method to its service's client, which only generated code is meant to implement.
	newCall = regexp.MustCompile(`^\./proto/[\w/]+\.\w+ServiceClient\.\w+: added$`)
)

type goGuard struct{ checkout, baseline string }

func (g goGuard) record() error {
	loaded, err := packages.Load(&packages.Config{Dir: g.checkout, Mode: packages.NeedName | packages.NeedTypes}, publicPackages...)
	if err != nil {
		return err
	}
	if packages.PrintErrors(loaded) > 0 {
		return errors.New("the public packages do not compile")
	}
	api := outlines{}
	for _, p := range loaded {
		if !slices.Contains(strings.Split(p.PkgPath, "/"), "internal") {
			api.addExported(p.Types)
		}
	}
	if err := os.RemoveAll(g.baseline); err != nil {
		return err
	}
	for path, outline := range api {
		source, err := outline.source()
		if err != nil {
			return fmt.Errorf("the outline of %s: %w", path, err)
		}
		if err := writeFile(filepath.Join(g.baseline, strings.TrimPrefix(path, module)+outlineSuffix), source); err != nil {
			return err
		}
	}
	return nil
}

func (g goGuard) breaks() (breaks []string, err error) {
	apidiff, err := output(".", "go", "tool", "-n", "apidiff")
	if err != nil {
		return nil, err
	}
	released, err := os.MkdirTemp("", "varve-api-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(released) }()
	if err := g.unpack(released); err != nil {
		return nil, err
	}
	// An internal package is in the baseline only as far as the public ones show it.
	exported := filepath.Join(released, "exported")
	if _, err := output(released, apidiff, "-m", "-w", exported, module); err != nil {
		return nil, err
	}
	found, err := output(g.checkout, apidiff, "-m", "-allow-internal", "-incompatible", exported, module)
	for _, line := range lines(found) {
		if line = strings.TrimPrefix(line, "- "); !newCall.MatchString(line) {
			breaks = append(breaks, line)
		}
	}
	return breaks, err
}

// unpack makes a module of the baseline. It has the checkout's dependencies, so nothing is downloaded or compiled twice.
func (g goGuard) unpack(dir string) error {
	for _, name := range []string{"go.mod", "go.sum"} {
		if err := copyFile(filepath.Join(dir, name), filepath.Join(g.checkout, name)); err != nil {
			return err
		}
	}
	return filepath.WalkDir(g.baseline, func(path string, _ fs.DirEntry, err error) error {
		pkg, isOutline := strings.CutSuffix(strings.TrimPrefix(path, g.baseline), outlineSuffix)
		if err != nil || !isOutline {
			return err
		}
		return copyFile(filepath.Join(dir, pkg, "api.go"), path)
	})
}

func copyFile(to, from string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return writeFile(to, content)
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
