package main

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/markdown"
)

// warmingWorkloads cover small and large entries, and reading both at the tail and from a backlog.
var warmingWorkloads = []flow.Workload{flow.LiveUnbatched, flow.PublishUnbatched, flow.Live1K, flow.Publish100B}

// warmUp makes short passes over real workloads until their rate has stopped rising, or -warm-up is spent.
func (s *session) warmUp(ctx context.Context) (figures, error) {
	if !s.peer.Compiles {
		return figures{}, nil
	}
	var rates []float64
	start := time.Now()
	for time.Since(start) < s.maxWarmUp && !hasLevelled(rates) {
		rate, err := s.warmingPass(ctx)
		if err != nil {
			return nil, err
		}
		rates = append(rates, rate)
		harness.Progress("  warming up for %.0f s: %s msg/s", time.Since(start).Seconds(), markdown.Number(rate))
	}
	measured := figures{warmUpSeconds: time.Since(start).Seconds()}
	if last := len(rates) - 1; last > 0 {
		measured[lastPassPercent] = 100 * rates[last] / slices.Max(rates[:last])
	}
	return measured, nil
}

// warmingPass gives the geometric mean of the workloads' rates.
func (s *session) warmingPass(ctx context.Context) (perSecond float64, err error) {
	product := 1.0
	for _, w := range warmingWorkloads {
		client := s.peer.Clients[0]
		if w == flow.LiveUnbatched && s.peer.Unsynced != nil {
			client = *s.peer.Unsynced
		}
		rate, err := s.tryBriefly(ctx, trial{client: client, workload: w, mode: modesOf(client, w)[0]})
		if err != nil {
			return 0, err
		}
		product *= rate
	}
	return math.Pow(product, 1/float64(len(warmingWorkloads))), nil
}

// hasLevelled is true once none of the last three passes is more than 3% above the best before them. Fewer would let noise end it.
func hasLevelled(rates []float64) bool {
	earlier := len(rates) - 3
	return earlier > 0 && slices.Max(rates[earlier:]) <= 1.03*slices.Max(rates[:earlier])
}
