package main

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/swarm"
)

// runBaseline gives a topic with one plain subscription the same load on two builds, by turns. The lean client
// leaves the server as the limit, and tiny messages in large batches show most of any cost for each message.
func runBaseline(ctx context.Context, t *trial) (r report, _ error) {
	if t.baseline == "" {
		harness.Progress("  skipped: it needs -baseline")
		return r, nil
	}
	const leastPercent = 95
	table := markdown.Table{
		Title:  "A topic with a live consumer and no queues, beside the baseline build",
		Header: []string{"entries", "msg/s", "baseline's", "rate, % of the baseline's", "server CPU a message, % of the baseline's"},
	}
	for _, shape := range []swarm.Shape{{Messages: 1000, MessageBytes: 100}, largeBatches, unbatched} {
		f := figures{}
		for round := range t.rounds {
			for _, binary := range harness.Rotated([]string{t.varve, t.baseline}, round) {
				build := *t
				build.varve = binary
				err := build.withStandalone(ctx, "data", nil, func(ctx context.Context, s standalone) error { return build.followPlainly(ctx, s, shape, f) })
				if err := errors.Join(err, t.discard("data")); err != nil {
					return r, err
				}
			}
			for _, figure := range []string{perSecond, cpuPerMillion} {
				f.add(figure, 100*f[t.varve+figure][round]/f[t.baseline+figure][round])
			}
		}
		table.Add(f.row(describe(shape), t.varve+perSecond, t.baseline+perSecond, perSecond, cpuPerMillion)...)
		percent := stats.Median(f[perSecond])
		r.verdicts = append(r.verdicts, verdict{"no queues, " + describe(shape), "no slower than the baseline, within 5%", percent, "%", percent >= leastPercent, t.turn >= full.turn})
	}
	r.tables = []markdown.Table{table}
	return r, nil
}

func (t *trial) followPlainly(ctx context.Context, s standalone, shape swarm.Shape, f figures) error {
	client := newClient(ctx, s.PulsarURL)
	defer client.Close()
	consumers, err := client.Subscribe([]swarm.Subscription{{Topic: "plain", Name: subscriptionName}}, shape)
	if err != nil {
		return err
	}
	producers, err := client.OpenProducers([]string{"plain"}, shape, inFlight)
	if err != nil {
		return err
	}
	consumers.Start()
	c, err := measure(s.nodes(), func() error {
		began := time.Now()
		return inTurn(func() error {
			return publishLive(producers, shape, consumers, 1, func() bool { return time.Since(began) < t.turn/2 })
		}, func() error { return consumers.Await(fromEach(producers.Sent())) })
	})
	f.add(t.varve+perSecond, float64(producers.Sent())/c.seconds)
	f.add(t.varve+cpuPerMillion, c.cpu[0]/float64(producers.Sent())*1e6)
	return err
}
