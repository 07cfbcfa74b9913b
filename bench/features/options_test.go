package main

import (
	"testing"
	"time"

	"github.com/varve-io/varve/bench/internal/markdown"
)

func mustParse(t *testing.T, args ...string) options {
	t.Helper()
	o, err := parseOptions(args)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func verdicts(targets markdown.Table) (all []string) {
	for _, row := range targets.Rows {
		all = append(all, row[len(row)-1])
	}
	return all
}

func TestFlagsOverrideQuick(t *testing.T) {
	o, err := parseOptions([]string{"-rounds", "2", "-quick"})
	if err != nil || o.rounds != 2 || o.duration >= time.Second {
		t.Errorf("got %d rounds of %v (error: %v)", o.rounds, o.duration, err)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, args := range [][]string{{"-only", "nothing"}, {"-only", "("}, {"-rounds", "0"}, {"-watch", "0s"}, {"-entries", "10"}, {"-pending", "0"}, {"-geo-backlog", "1KiB"}, {"-round-trip", "0s"}, {"-stored", "1MiB"}, {"-keys", "10"}, {"stray"}} {
		if _, err := parseOptions(args); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
