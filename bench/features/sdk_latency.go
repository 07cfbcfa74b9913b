package main

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
)

// latencyTurns are many, because the clients differ by less than the disk drifts in a second.
const latencyTurns = 20

// pacedFlow sends in turns, each on a schedule of its own.
type pacedFlow struct {
	*flow.Flow
	arrived []time.Time
}

func (f *pacedFlow) takeTurn(ctx context.Context, messages, perSecond int) (latencyMillis []float64, err error) {
	first, plan := int(f.Sent), flow.Schedule{Start: time.Now(), PerSecond: perSecond}
	// This has the flow's next message due now.
	plan.Start = plan.Due(-first)
	if err := f.SendOnSchedule(ctx, plan, first+messages); err != nil {
		return nil, err
	} else if err := f.Finish(ctx); err != nil {
		return nil, err
	}
	return plan.LatencyMillis(f.arrived[:f.Sent])[first:], nil
}

// compareLatencies gives each client half of -duration.
func (m measurement) compareLatencies(ctx context.Context, server *system.Server, into sample) (err error) {
	warmUp, perTurn := m.messagesIn(m.warmUp()/2), max(1, m.messagesIn(m.duration/2/latencyTurns))
	flows, latencies := map[rival]*pacedFlow{}, map[rival][]float64{}
	for _, r := range m.rivals() {
		f := &pacedFlow{arrived: make([]time.Time, warmUp+latencyTurns*perTurn)}
		arrivals := message.NewArrivals(m.workload.payloadBytes, func(sequence int64) {
			if sequence < int64(len(f.arrived)) {
				f.arrived[sequence] = time.Now()
			}
		})
		if f.Flow, err = m.openFlow(ctx, r.on(server, m.Pulsar), arrivals); err != nil {
			return err
		}
		defer f.Close()
		if _, err := f.takeTurn(ctx, warmUp, m.rate); err != nil {
			return err
		}
		flows[r] = f
	}

	awaitProfile := m.beginProfile(ctx, server)
	for turn := range latencyTurns {
		for _, r := range harness.Rotated(m.rivals(), turn) {
			millis, err := flows[r].takeTurn(ctx, perTurn, m.rate)
			if err != nil {
				return errors.Join(err, awaitProfile())
			}
			latencies[r] = append(latencies[r], millis...)
		}
	}
	for r, millis := range latencies {
		into[r.figure(p50Millis)], into[r.figure(p99Millis)] = stats.Percentile(millis, 50), stats.Percentile(millis, 99)
	}
	return awaitProfile()
}
