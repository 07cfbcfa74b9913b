package main

import (
	"context"
	"time"

	"github.com/varve-io/varve/bench/internal/geo"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/tenant"
)

// lags are where one link's lag is recorded. The first two count from the local receipt.
type lags struct{ p50, p99, p99FromDue metric }

var (
	nearLags = lags{nearLagP50, nearLagP99, nearDueP99}
	farLags  = lags{farLagP50, farLagP99, farDueP99}
)

func (m measurement) measureLags(ctx context.Context, into sample) error {
	roundTrips := map[lags]time.Duration{nearLags: 0, farLags: m.roundTrip}
	for _, of := range harness.Rotated([]lags{nearLags, farLags}, m.round) {
		err := m.withPair(ctx, roundTrips[of], func(ctx context.Context, pair *geo.Pair) error {
			if err := pair.Link(ctx); err != nil {
				return err
			}
			return m.withQuiet(pair.East, geo.Topic, func(producer *tenant.Producer) error { return m.measureLag(ctx, pair, producer, of, into) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m measurement) measureLag(ctx context.Context, pair *geo.Pair, producer *tenant.Producer, of lags, into sample) error {
	warmUp, total := m.warmUpSamples(), m.warmUpSamples()+m.liveSamples()
	arrived := make([]time.Time, total)
	arrivals := message.NewArrivals(m.workload.payloadBytes, func(sequence int64) {
		if sequence < int64(total) {
			arrived[sequence] = time.Now()
		}
	})
	stop, err := pair.West.Subscribe(ctx, arrivals)
	if err != nil {
		return err
	}
	defer stop()
	if err := m.warmUpLink(ctx, pair, producer); err != nil {
		return err
	}
	plan, confirmed, err := offerOnSchedule(ctx, m.liveSamples(), livePerSecond, producer)
	if err != nil {
		return err
	}
	// A repeat of the last message would go unseen without one after it.
	producer.Offer(ctx, nil)
	if err := arrivals.Wait(ctx, int64(total)+1); err != nil {
		return err
	}
	lag := millisBetween(confirmed, arrived[warmUp:])
	into[of.p50], into[of.p99] = stats.Percentile(lag, 50), stats.Percentile(lag, 99)
	into[of.p99FromDue] = stats.Percentile(plan.LatencyMillis(arrived[warmUp:]), 99)
	return pair.CheckRelayed(int64(total * m.workload.payloadBytes))
}

func millisBetween(from, to []time.Time) (millis []float64) {
	for i := range from {
		millis = append(millis, to[i].Sub(from[i]).Seconds()*1000)
	}
	return millis
}
