package main

import (
	"context"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/stats"
)

// defaultRepairRate only sizes the topic. The broker is not told it, and the rate that results is reported.
const defaultRepairRate = 32 << 20

// liveRepairedBytes takes twice as long to repair as liveSamples take to send.
func (o options) liveRepairedBytes() int64 {
	return min(2*int64(o.liveSamples())*defaultRepairRate/livePerSecond, o.repairedBytes())
}

// measureLiveInRepair has half its time alone on each side of the repair, with the same three bookies throughout.
func (m measurement) measureLiveInRepair(ctx context.Context, into sample) error {
	return m.withOutage(ctx, m.liveRepairedBytes(), nil, func(ctx context.Context, o outage) error {
		live, err := m.openLiveTopic(ctx, o.server)
		if err != nil {
			return err
		}
		defer live.flow.Close()
		harness.Settle()
		alone := func() error { return harness.Sleep(ctx, time.Duration(o.bytes)*time.Second/defaultRepairRate/2) }
		millis := map[metric][]float64{}
		for _, phase := range []struct {
			of   metric
			work func() error
		}{
			{"", func() error { return harness.Sleep(ctx, m.warmUp()) }},
			{liveAloneMillis, alone},
			{liveRepairMillis, func() error { return o.repair(ctx, into) }},
			{liveAloneMillis, alone},
		} {
			latencies, err := live.during(ctx, phase.work)
			if err != nil {
				return err
			}
			millis[phase.of] = append(millis[phase.of], latencies...)
		}
		into[liveAloneMillis], into[liveRepairMillis] = stats.Percentile(millis[liveAloneMillis], 99), stats.Percentile(millis[liveRepairMillis], 99)
		return nil
	})
}
