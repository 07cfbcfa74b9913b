package main

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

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
		progress("round %d of %d", round+1, b.rounds)
		if slices.ContainsFunc(b.workloads, workload.publishesFlatOut) {
			if err := b.measureDisk(ctx, r); err != nil {
				return nil, fmt.Errorf("measuring the disk: %w", err)
			}
		}
		for _, w := range b.workloads {
			for _, s := range rotated(b.systemsFor(w), round) {
				if err := b.runCell(ctx, r, round, w, s); err != nil {
					return nil, fmt.Errorf("%s on %s: %w", w.name, s.Name, err)
				}
			}
		}
	}
	return r, nil
}

func (b *bench) runCell(ctx context.Context, r *results, round int, w workload, s system.System) (err error) {
	if !w.appliesTo(s) || b.lacksStoreFor(w) || w.runsOnce() && round < b.rounds-1 {
		return nil
	}
	at, modes := cell{w.name, s.Name}, w.modesOf(s)
	m := measurement{options: b.options, workload: w, system: s, mode: modes[0], round: round, countWrites: w == headline && s.Stores}
	if b.logsDir != "" {
		m.logDir = filepath.Join(b.logsDir, fmt.Sprintf("%s-%d", w.name, round+1))
	}
	if len(modes) > 1 && w.publishesFlatOut() {
		if round == 0 {
			if r.chosenModes[at], err = b.fastestMode(ctx, w, s); err != nil {
				return err
			}
		}
		m.mode = r.chosenModes[at]
	}
	m.record = func(measured sample) {
		r.samples[at] = append(r.samples[at], measured)
		progress("  %-28s %-16s %v", w.name, s.Name, measured)
	}
	measured, err := m.run(ctx, b.scratch)
	if err == nil && !w.hasOwnRounds() {
		m.record(measured)
	}
	return err
}

// rotated starts each round with another of the things compared.
func rotated[T any](compared []T, round int) []T {
	first := round % max(1, len(compared))
	return slices.Concat(compared[first:], compared[:first])
}

// fastestMode tries each of a client's ways to publish, so that a peer is shown at its
// best on this machine.
func (b *bench) fastestMode(ctx context.Context, w workload, s system.System) (fastest system.Mode, err error) {
	trial, bestRate := measurement{options: b.options, workload: w, system: s}, 0.0
	trial.duration /= 5
	for _, trial.mode = range w.modesOf(s) {
		measured, err := trial.run(ctx, b.scratch)
		if err != nil {
			return "", fmt.Errorf("trying %s: %w", trial.mode, err)
		}
		rate := measured[messagesPerSecond]
		progress("  %-28s %-16s trying %s: %s msg/s", w.name, s.Name, trial.mode, markdown.Number(rate))
		if rate > bestRate {
			fastest, bestRate = trial.mode, rate
		}
	}
	return fastest, nil
}

func (s sample) String() string {
	var parts []string
	for _, m := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, fmt.Sprintf("%s=%s", m, strings.TrimSuffix(markdown.Number(s[m]), ".000")))
	}
	return strings.Join(parts, ", ")
}
