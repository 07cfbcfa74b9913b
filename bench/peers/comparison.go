package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/peer"
	"github.com/varve-io/varve/internal/units"
)

const installPatience = 10 * time.Minute

// comparison is a run in progress.
type comparison struct {
	options
	peers   []peer.Peer
	results *results
	// scratch holds the directory of the server that is running.
	scratch string
	// failures are those of turns that the run has gone on after.
	failures error
}

func newComparison(ctx context.Context, o options) (*comparison, error) {
	c := &comparison{options: o, results: &results{Format: resultsFormat, Setting: []string{
		"Machine: " + harness.Machine(o.dir) + ".",
		fmt.Sprintf("Clients: built with %s, at GOGC=%d.", runtime.Version(), o.GCPercent),
		fmt.Sprintf("Rounds: %d, of %v or %v per measurement. Each figure is their median, ± half their range.", o.rounds, o.duration, units.Size(o.maxBytes)),
	}}}
	for _, p := range peer.All(o.peerOptions()) {
		if p = o.withChosenClients(p); slices.Contains(o.systems, p.Name) && len(p.Clients) > 0 {
			if err := c.enter(ctx, p); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

// enter installs a peer, or records that it cannot be had.
func (c *comparison) enter(ctx context.Context, p peer.Peer) error {
	limited, cancel := context.WithTimeout(ctx, installPatience)
	defer cancel()
	version, err := p.Install(limited)
	if err != nil {
		if p.Name == peer.Varve || ctx.Err() != nil {
			return err
		}
		harness.Progress("leaving out %s: %v", p.Name, err)
		c.results.Gaps = append(c.results.Gaps, gap{p.Title, "it could not be installed"})
		return nil
	}
	e := entrant{Description: p.Description, Version: version}
	for _, client := range p.Clients {
		e.Clients = append(e.Clients, clientSettings{client.Name, client.Settings})
	}
	c.peers, c.results.Entrants = append(c.peers, p), append(c.results.Entrants, e)
	return nil
}

// runRounds measures everything once before it measures anything again, so that a slow spell of the machine falls
// on all alike. The first round has Varve before the other brokers, whose rates for latency depend on its peaks.
func (c *comparison) runRounds(ctx context.Context) error {
	for round := range c.rounds {
		step := max(1, len(c.peers)/c.rounds)
		for _, p := range harness.Rotated(c.peers, round*step) {
			harness.Progress("round %d of %d: %s", round+1, c.rounds, p.Title)
			start := time.Now()
			if err := c.runTurn(ctx, p, round); err != nil && (p.Name == peer.Varve || !p.Stores || ctx.Err() != nil) {
				return fmt.Errorf("%s: %w", p.Name, err)
			} else if err != nil {
				// The others' figures are still worth having.
				harness.Progress("  failed: %v", err)
				c.failures = errors.Join(c.failures, fmt.Errorf("%s: %w", p.Name, err))
				c.results.Gaps = append(c.results.Gaps, gap{p.Title, fmt.Sprintf("its turn in round %d failed, and gave only some figures", round+1)})
			}
			harness.Progress("  that took %v", time.Since(start).Round(100*time.Millisecond))
			if err := c.saveSoFar(); err != nil {
				return err
			}
		}
	}
	c.results.Complete = true
	return c.saveSoFar()
}

func (c *comparison) saveSoFar() error {
	if c.jsonPath == "" {
		return nil
	}
	return c.results.save(c.jsonPath)
}

func (c *comparison) record(s sample) {
	c.results.add(s)
	harness.Progress("  %-22s %-10s %v", s.Workload, s.Client, strings.TrimSpace(s.Figures.String()+" "+s.Against))
}
