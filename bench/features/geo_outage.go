package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-io/varve/bench/internal/geo"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/tenant"
)

const unreplicatedTenant = "local"

var outageOf = map[workload]geo.Outage{geoKilled: geo.Killed, geoCutOff: geo.CutOff}

// outagePlan has each case take so many turns, of so many messages.
type outagePlan struct {
	begin                               geo.Outage
	turns, downSamples, baselineSamples int
}

func (o options) outagePlanOf(w workload) outagePlan {
	samples := o.liveSamples()
	switch {
	case samples < fullLiveSamples:
		// It is not judged, so one short turn will do.
		return outagePlan{outageOf[w], 1, (samples + 1) / 2, (samples + 1) / 2}
	case w == geoCutOff:
		// One long turn outlasts the ten seconds after which a link gives a silent connection up.
		return outagePlan{outageOf[w], 1, 13 * samples / 4, samples}
	default:
		return outagePlan{outageOf[w], 2, samples / 2, samples / 2}
	}
}

// outageTurns are the cases that one sender takes in turn.
type outageTurns struct {
	outagePlan
	pair                     *geo.Pair
	replicated, unreplicated *tenant.Producer
	millis                   map[metric][]float64
}

func (m measurement) measureOutage(ctx context.Context, into sample) error {
	return m.withPair(ctx, m.roundTrip, func(ctx context.Context, pair *geo.Pair) error {
		// Its tenant is made while East knows no other cluster to allow it.
		local, err := tenant.Admin(pair.East.HTTPURLs).Create(ctx, unreplicatedTenant, 1)
		if err != nil {
			return err
		}
		if err := pair.Link(ctx); err != nil {
			return err
		}
		return m.withQuiet(pair.East, geo.Topic, func(replicated *tenant.Producer) error {
			return m.withQuiet(pair.East, local[0], func(unreplicated *tenant.Producer) error {
				return m.takeOutageTurns(ctx, outageTurns{m.outagePlanOf(m.workload), pair, replicated, unreplicated, map[metric][]float64{}}, into)
			})
		})
	})
}

func (m measurement) takeOutageTurns(ctx context.Context, t outageTurns, into sample) error {
	if _, _, err := offerOnSchedule(ctx, m.warmUpSamples(), livePerSecond, t.unreplicated); err != nil {
		return err
	}
	if err := m.warmUpLink(ctx, t.pair, t.replicated); err != nil {
		return err
	}
	for turn := range t.turns {
		for _, phase := range harness.Rotated([]metric{remoteUpMillis, remoteDownMillis, unreplicatedMillis}, m.round+turn) {
			if err := t.take(ctx, phase); err != nil {
				return fmt.Errorf("measuring %s: %w", phase, err)
			}
			// Catching up belongs to none of the cases.
			if err := t.pair.AwaitCaughtUp(ctx); err != nil {
				return err
			}
		}
	}
	for phase, latencies := range t.millis {
		into[phase] = stats.Percentile(latencies, 99)
	}
	return errors.Join(verifyIn(ctx, t.pair.West, t.replicated), verifyIn(ctx, t.pair.East, t.unreplicated))
}

func (t outageTurns) take(ctx context.Context, phase metric) error {
	harness.Settle()
	switch phase {
	case remoteUpMillis:
		return t.publish(ctx, phase, t.replicated, t.baselineSamples)
	case unreplicatedMillis:
		return t.publish(ctx, phase, t.unreplicated, t.baselineSamples)
	}
	restore := t.begin(t.pair)
	if err := t.publish(ctx, phase, t.replicated, t.downSamples); err != nil {
		return err
	}
	if err := t.pair.CheckBehind(ctx, int64(t.downSamples)); err != nil {
		return err
	}
	return restore(ctx)
}

func (t outageTurns) publish(ctx context.Context, phase metric, producer *tenant.Producer, samples int) error {
	plan, confirmed, err := offerOnSchedule(ctx, samples, livePerSecond, producer)
	t.millis[phase] = append(t.millis[phase], plan.LatencyMillis(confirmed)...)
	return err
}
