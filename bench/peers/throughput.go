package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/peer"
	"github.com/varve-io/varve/bench/internal/system"
)

// writeLag covers Varve's bookie, which flushes its index a second after a write.
const writeLag = 1500 * time.Millisecond

// measureThroughput also counts the writes of the workload that fills the backlog, and times its drain.
func (s *session) measureThroughput(ctx context.Context, client peer.Client, w flow.Workload) (err error) {
	t, measured := trial{client: client, workload: w}, figures{}
	if t.mode, err = s.bestMode(ctx, client, w); err != nil {
		return err
	}
	fills := w == basisOf[flow.Drain] && s.peer.Stores
	if fills && s.wants(flow.Drain) {
		t.drained = figures{}
	}
	err = s.run(ctx, t, func(f *flow.Flow) error {
		publish := func() error { return s.sendFlatOut(ctx, t, f, s.duration, measured) }
		if fills && client.Name == s.peer.Clients[0].Name && !s.peer.DefersWrites {
			return s.countWrites(ctx, f, w, measured, publish)
		}
		return publish()
	})
	if err != nil {
		return err
	}
	s.record(sample{s.cell(w, client), t.mode, measured})
	if t.drained != nil {
		s.record(sample{cell: s.cell(flow.Drain, client), Figures: t.drained})
	}
	return nil
}

// sendFlatOut times from the first send, after a warm-up, until the last message is confirmed and, with a live consumer, received.
func (s *session) sendFlatOut(ctx context.Context, t trial, f *flow.Flow, span time.Duration, into figures) error {
	maxMessages := s.maxMessages(t.workload)
	if !s.peer.Stores {
		maxMessages = math.MaxInt64
	}
	if _, err := f.SendFlatOut(ctx, span/5, maxMessages/8); err != nil {
		return err
	}
	return s.timed(ctx, t.client, t.workload, into, func() (int64, error) { return f.SendFlatOut(ctx, span, maxMessages) })
}

// countWrites counts twice, as a check. The device also sees the file system's journal and every other process.
func (s *session) countWrites(ctx context.Context, f *flow.Flow, w flow.Workload, into figures, publish func() error) error {
	soFar := func() (byProcess, toDevice float64) {
		host.SettleDisk()
		return s.server.Total(host.WrittenBytes), host.DeviceWrittenBytes(s.scratch)
	}
	processBefore, deviceBefore := soFar()
	if err := publish(); err != nil {
		return err
	}
	if err := harness.Sleep(ctx, min(writeLag, 2*s.duration)); err != nil {
		return err
	}
	byProcess, toDevice := soFar()
	payloadBytes := float64(f.Sent) * float64(w.PayloadBytes)
	into[processBytesPerByte], into[deviceBytesPerByte] = (byProcess-processBefore)/payloadBytes, (toDevice-deviceBefore)/payloadBytes
	return nil
}

func modesOf(client peer.Client, w flow.Workload) []system.Mode {
	if w.Batched {
		return client.Batched
	}
	return client.Unbatched
}

// bestMode tries each of a client's ways to publish in the first round, so that a peer is shown at its best on this machine.
func (s *session) bestMode(ctx context.Context, client peer.Client, w flow.Workload) (best system.Mode, err error) {
	modes := modesOf(client, w)
	if len(modes) == 1 {
		return modes[0], nil
	}
	if chosen := s.results.modeOf(s.cell(w, client)); chosen != "" {
		return chosen, nil
	}
	bestRate := 0.0
	for _, mode := range modes {
		rate, err := s.tryBriefly(ctx, trial{client: client, workload: w, mode: mode})
		if err != nil {
			return "", fmt.Errorf("trying %s: %w", mode, err)
		}
		harness.Progress("  %-22s %-10s trying %s: %s msg/s", w.Name, client.Name, mode, markdown.Number(rate))
		if rate > bestRate {
			best, bestRate = mode, rate
		}
	}
	return best, nil
}

func (s *session) tryBriefly(ctx context.Context, t trial) (perSecond float64, err error) {
	measured := figures{}
	err = s.run(ctx, t, func(f *flow.Flow) error { return s.sendFlatOut(ctx, t, f, s.duration/3, measured) })
	return measured[messagesPerSecond], err
}
