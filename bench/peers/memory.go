package main

import (
	"context"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
)

func (s *session) ownMiB(residentBytes func(pid int) float64) float64 {
	return (s.server.Total(residentBytes) - s.server.Total(host.RecountedBytes)) / (1 << 20)
}

// peakMiB is the most that the server has had resident since its launch.
func (s *session) peakMiB() float64 { return s.ownMiB(host.PeakResidentBytes) }

// measureRest lets a server that has just started idle.
func (s *session) measureRest(ctx context.Context) error {
	if !s.peer.Stores || !s.wants(startup) {
		return nil
	}
	if err := harness.Sleep(ctx, s.duration); err != nil {
		return err
	}
	s.recordOwn(startup, figures{startSeconds: s.readySeconds, idleMiB: s.ownMiB(host.ResidentBytes)})
	return nil
}

// measureMemory offers every server the same load. One that cannot keep up gets less, which its rate shows.
func (s *session) measureMemory(ctx context.Context) error {
	if !s.peer.Stores || !s.wants(sameLoad) {
		return nil
	}
	client, span := s.peer.Clients[0], 4*s.duration
	t, measured := trial{client: client, workload: sameLoad, mode: client.Batched[0]}, figures{offeredPerSecond: float64(s.loadRate)}
	err := s.run(ctx, t, func(f *flow.Flow) error {
		// A JVM's first consumer and batch are slow, and are not part of the load.
		if _, err := f.SendFlatOut(ctx, 0, 1); err != nil {
			return err
		}
		plan := flow.Schedule{Start: time.Now(), PerSecond: s.loadRate}
		return s.timed(ctx, client, sameLoad, measured, func() (int64, error) {
			const messagesPerLook = 64
			for time.Since(plan.Start) < span && f.Sent < s.maxMessages(sameLoad) {
				if err := f.SendOnSchedule(ctx, plan, int(f.Sent)+messagesPerLook); err != nil {
					return 0, err
				}
			}
			return f.Sent - 1, f.Finish(ctx)
		})
	})
	if err == nil {
		measured[peakMiB] = s.peakMiB()
		s.recordOwn(sameLoad, measured)
	}
	return err
}
