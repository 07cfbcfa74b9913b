package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	licenceFile = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying)([-._].*)?$`)
	noticeFile  = regexp.MustCompile(`(?i)^(notice|patents|copyright)([-._].*)?$`)
)

// component is a module, or Go itself.
type component struct {
	title, root string
	// dirs holds the root, each linked package and what lies between, since copied code keeps its licence beside it.
	dirs map[string]bool
}

// notices joins the licences and notices of all that is linked into a program of the module in dir.
func notices(dir, program string, target platform) ([]byte, error) {
	components, err := linked(dir, program, target)
	if err != nil {
		return nil, err
	}
	text := bytes.NewBufferString("Varve's binary holds the software below, under the licences and with the notices that follow each name.\n")
	var failures []error
	for _, c := range components {
		failures = append(failures, c.writeTo(text))
	}
	return text.Bytes(), errors.Join(failures...)
}

// linked gives Go, and then the modules by name.
func linked(dir, program string, target platform) ([]*component, error) {
	toolchain, err := goCommand(dir, nil, "env", "GOVERSION", "GOROOT")
	if err != nil {
		return nil, err
	}
	version, root, _ := strings.Cut(strings.TrimSpace(string(toolchain)), "\n")
	// Homebrew moves the licence up, out of GOROOT.
	if filepath.Base(root) == "libexec" {
		root = filepath.Dir(root)
	}
	standard := &component{"Go " + version, root, map[string]bool{root: true}}

	listing, err := goCommand(dir, target.environment(), "list", "-buildvcs=false", "-deps", "-json=Dir,Module", program)
	if err != nil {
		return nil, err
	}
	modules := map[string]*component{}
	for packages := json.NewDecoder(bytes.NewReader(listing)); packages.More(); {
		var p struct {
			Dir    string
			Module *struct {
				Path, Version, Dir string
				Main               bool
			}
		}
		if err := packages.Decode(&p); err != nil {
			return nil, err
		}
		owner := standard
		if m := p.Module; m != nil {
			if m.Main {
				continue
			}
			owner = cmp.Or(modules[m.Path], &component{m.Path + " " + m.Version, m.Dir, map[string]bool{m.Dir: true}})
			modules[m.Path] = owner
		}
		for at := p.Dir; len(at) > len(owner.root); at = filepath.Dir(at) {
			owner.dirs[at] = true
		}
	}
	byTitle := slices.SortedFunc(maps.Values(modules), func(a, b *component) int { return cmp.Compare(a.title, b.title) })
	return append([]*component{standard}, byTitle...), nil
}

func (c *component) writeTo(text *bytes.Buffer) error {
	fmt.Fprintf(text, "\n%[1]s\n%[2]s\n%[1]s\n", strings.Repeat("=", 80), c.title)
	licensed := false
	for _, dir := range slices.Sorted(maps.Keys(c.dirs)) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return fmt.Errorf("%s: %w", c.title, err)
		}
		for _, entry := range entries {
			name := entry.Name()
			if entry.IsDir() || filepath.Ext(name) == ".go" || !licenceFile.MatchString(name) && !noticeFile.MatchString(name) {
				continue
			}
			path := filepath.Join(dir, name)
			content, err := os.ReadFile(path)
			if err != nil {
				return fmt.Errorf("%s: %w", c.title, err)
			}
			licensed = licensed || dir == c.root && licenceFile.MatchString(name)
			fmt.Fprintf(text, "\n--- %s\n\n%s\n", path[len(c.root)+1:], bytes.TrimRight(content, "\r\n"))
		}
	}
	if !licensed {
		return fmt.Errorf("%s is linked, but has no licence file in %s", c.title, c.root)
	}
	return nil
}
