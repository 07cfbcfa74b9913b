package main

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/system"
)

type bench struct {
	options
	// scratch holds the directory of the measurement in progress.
	scratch string
}

// runRounds measures everything once before it measures anything again, so that a
// slow spell of the machine falls on all systems alike.
func (b *bench) runRounds(ctx context.Context) (*results, error) {
	r := newResults()
	for round := range b.rounds {
		harness.Progress("round %d of %d", round+1, b.rounds)
		for _, w := range b.workloads {
			for _, s := range harness.Rotated(b.systemsFor(w), round) {
				if err := b.runCell(ctx, r, round, w, s); err != nil {
					return nil, fmt.Errorf("%s on %s: %w", w.name, s.Name, err)
				}
			}
		}
	}
	return r, nil
}

func (b *bench) runCell(ctx context.Context, r *results, round int, w workload, s system.System) error {
	if b.lacksStoreFor(w) || w.runsOnce() && round < b.rounds-1 {
		return nil
	}
	at := cell{w.name, s.Name}
	m := measurement{options: b.options, workload: w, system: s, mode: w.modeOf(s), round: round}
	if b.logsDir != "" {
		m.logDir = filepath.Join(b.logsDir, fmt.Sprintf("%s-%d", w.name, round+1))
	}
	m.record = func(measured sample) {
		r.samples[at] = append(r.samples[at], measured)
		harness.Progress("  %-28s %-16s %v", w.name, s.Name, measured)
	}
	measured, err := m.run(ctx, b.scratch)
	if err == nil && !w.hasOwnRounds() {
		m.record(measured)
	}
	return err
}

func (s sample) String() string {
	var parts []string
	for _, m := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, fmt.Sprintf("%s=%s", m, strings.TrimSuffix(markdown.Number(s[m]), ".000")))
	}
	return strings.Join(parts, ", ")
}
