package main

import (
	"context"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/peer"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
)

func promptModeOf(client peer.Client, w flow.Workload) system.Mode {
	if w.Batched {
		return client.PromptBatched
	}
	return client.PromptUnbatched
}

func (s *session) measureLatency(ctx context.Context, client peer.Client, w flow.Workload) error {
	mode := promptModeOf(client, w)
	if mode == "" {
		return nil
	}
	measured, err := s.sendPaced(ctx, client, w, s.rate)
	if err == nil {
		s.record(sample{s.cell(w, client), mode, measured})
	}
	return err
}

// sendPaced is an open loop, and times each message from when it was due until the consumer has it.
func (s *session) sendPaced(ctx context.Context, client peer.Client, w flow.Workload, perSecond int) (figures, error) {
	// A tail is made of few messages.
	const timesTheUsual = 3
	counted := max(1, min(int(timesTheUsual*s.duration.Seconds()*float64(perSecond)), int(s.maxMessages(w))))
	// The first message shows that the consumer has joined, and the schedule starts after it.
	uncounted := 1 + counted/10
	arrived := make([]time.Time, uncounted+counted)
	t := trial{client: client, workload: w, mode: promptModeOf(client, w), onArrival: func(sequence int64) {
		if sequence < int64(len(arrived)) {
			arrived[sequence] = time.Now()
		}
	}}
	plan, measured := flow.Schedule{PerSecond: perSecond}, figures{offeredPerSecond: float64(perSecond)}
	err := s.run(ctx, t, func(f *flow.Flow) error {
		if _, err := f.SendFlatOut(ctx, 0, 1); err != nil {
			return err
		}
		plan.Start = time.Now()
		if err := f.SendOnSchedule(ctx, plan, uncounted); err != nil {
			return err
		}
		return s.timed(ctx, client, w, measured, func() (int64, error) {
			if err := f.SendOnSchedule(ctx, plan, len(arrived)); err != nil {
				return 0, err
			}
			return int64(counted), f.Finish(ctx)
		})
	})
	if err != nil {
		return nil, err
	}
	measured.addPercentiles(plan.LatencyMillis(arrived)[uncounted:])
	return measured, nil
}

func (f figures) addPercentiles(millis []float64) {
	f[p50Millis], f[p99Millis] = stats.Percentile(millis, 50), stats.Percentile(millis, 99)
}

// measureSyncPublish sends each message once the one before it is confirmed.
func (s *session) measureSyncPublish(ctx context.Context, client peer.Client, w flow.Workload) error {
	t, measured := trial{client: client, workload: w, mode: promptModeOf(client, w)}, figures{}
	if t.mode == "" {
		return nil
	}
	err := s.run(ctx, t, func(f *flow.Flow) error {
		oneAtATime := func(span time.Duration) ([]float64, error) {
			return timeEach(span, func() error {
				_, err := f.SendFlatOut(ctx, 0, 1)
				return err
			})
		}
		if _, err := oneAtATime(s.duration / 10); err != nil {
			return err
		}
		return s.timed(ctx, client, w, measured, func() (int64, error) {
			millis, err := oneAtATime(s.duration / 3)
			measured.addPercentiles(millis)
			return int64(len(millis)), err
		})
	})
	if err == nil {
		s.record(sample{s.cell(w, client), t.mode, measured})
	}
	return err
}

// timeEach repeats a step for a span, and at least once.
func timeEach(span time.Duration, step func() error) (millis []float64, err error) {
	for start := time.Now(); len(millis) == 0 || time.Since(start) < span; {
		before := time.Now()
		if err := step(); err != nil {
			return nil, err
		}
		millis = append(millis, time.Since(before).Seconds()*1000)
	}
	return millis, nil
}
