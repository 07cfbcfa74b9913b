// Command api fails if the checkout breaks the Go API or the .proto files of the last release. See docs/install.md.
//
// The baseline is committed, since a clone may have no tags and no history. It is Go source and a protobuf
// descriptor set, which every later toolchain reads; apidiff's own files are tied to the version that wrote them.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// guard watches one API of a checkout.
type guard interface {
	// record replaces the baseline with what the checkout has.
	record() error
	// breaks gives a line for each change since the baseline that is not compatible.
	breaks() ([]string, error)
}

func main() {
	buf := flag.String("buf", "buf", "buf's `program`")
	record := flag.Bool("record", false, "make the checkout the baseline")
	flag.Parse()

	if err := run(guardsOf("../..", "baseline", *buf), *record); err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

func guardsOf(checkout, baseline, buf string) []guard {
	return []guard{
		goGuard{checkout, filepath.Join(baseline, "go")},
		protoGuard{filepath.Join(checkout, "proto"), filepath.Join(baseline, "proto.binpb"), buf},
	}
}

func run(guards []guard, record bool) error {
	if record {
		if err := check(guards); err != nil {
			fmt.Println("Replacing the baseline, although", err)
		}
		for _, g := range guards {
			if err := g.record(); err != nil {
				return err
			}
		}
	}
	// After recording, this shows that the new baseline can be used.
	if err := check(guards); err != nil {
		return err
	}
	fmt.Println("the API is compatible with its baseline")
	return nil
}

func check(guards []guard) error {
	var failures []error
	for _, g := range guards {
		breaks, err := g.breaks()
		if len(breaks) > 0 {
			err = fmt.Errorf("these changes break the last release's API:\n  %s", strings.Join(breaks, "\n  "))
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// output gives what a command printed, even if it failed.
func output(dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), err
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}
