package main

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/tenant"
)

// offerOnSchedule has the producers take turns, and gives the time of each message's receipt.
func offerOnSchedule(ctx context.Context, messages, perSecond int, producers ...*tenant.Producer) (flow.Schedule, []time.Time, error) {
	plan, confirmed := flow.Schedule{Start: time.Now(), PerSecond: perSecond}, make([]time.Time, messages)
	for i := 0; i < messages && ctx.Err() == nil; i++ {
		host.SleepUntil(plan.Due(i))
		producers[i%len(producers)].Offer(ctx, func() { confirmed[i] = time.Now() })
	}
	var err error
	for _, p := range producers {
		err = errors.Join(err, p.Await(ctx))
	}
	if err := errors.Join(err, context.Cause(ctx)); err != nil {
		return plan, nil, err
	}
	return plan, confirmed, nil
}
