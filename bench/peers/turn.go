package main

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/peer"
)

// runTurn is one peer's part of a round. One server does it all, since a JVM is slow to start and to warm up.
func (c *comparison) runTurn(ctx context.Context, p peer.Peer, round int) error {
	if p.Name == peer.Varve {
		if err := c.measureFloors(ctx); err != nil {
			return err
		}
	}
	var duels []duel
	err := harness.InFreshDir(c.scratch, func(dir string) error {
		if p.Prepare != nil {
			if err := p.Prepare(ctx, dir); err != nil {
				return err
			}
		}
		err := c.withServer(ctx, p, dir, func(ctx context.Context, s *session) (err error) {
			if err := s.measureAll(ctx, round); err != nil {
				return err
			}
			duels, err = s.beginDuels(ctx)
			return err
		})
		if err != nil || p.Name != peer.Varve || !c.wants(startup) {
			return err
		}
		return c.withServer(ctx, p, dir, func(_ context.Context, s *session) error {
			s.recordOwn(startup, figures{restartSeconds: s.readySeconds})
			return nil
		})
	})
	if err != nil {
		return err
	}
	return c.endDuels(ctx, duels)
}

// measureAll has memory first, since a process's peak cannot be told apart from what it did before.
func (s *session) measureAll(ctx context.Context, round int) error {
	if err := s.measureRest(ctx); err != nil {
		return err
	}
	if err := s.measureMemory(ctx); err != nil {
		return fmt.Errorf("%s: %w", sameLoad.Name, err)
	}
	whole, err := s.warmUp(ctx)
	if err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	if err := s.measureWorkloads(ctx, round); err != nil {
		return err
	}
	if s.peer.Stores {
		whole[peakMiB] = s.peakMiB()
		s.recordOwn(wholeRound, whole)
	}
	return nil
}

func (s *session) measureWorkloads(ctx context.Context, round int) error {
	for _, w := range workloads {
		measure := s.wayToMeasure(w)
		if measure == nil || !s.wants(w) {
			continue
		}
		for _, client := range harness.Rotated(s.peer.Clients, round) {
			if err := measure(ctx, client, w); err != nil {
				return fmt.Errorf("%s with the %s client: %w", w.Name, client.Name, err)
			}
		}
	}
	return nil
}

// wayToMeasure is nil for a workload that does not apply, or that is not measured for each client in turn.
func (s *session) wayToMeasure(w flow.Workload) func(context.Context, peer.Client, flow.Workload) error {
	switch {
	case isFlatOut(w):
		return s.measureThroughput
	case w == flow.Latency && s.peer.Stores:
		return s.measureLatency
	case w == syncPublish && s.peer.Stores:
		return s.measureSyncPublish
	default:
		return nil
	}
}
