package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/swarm"
)

const fewTopics, leastActivePercent = 100, 70

// active compares publishing to many topics with publishing to few.
type active struct{ shape swarm.Shape }

// activeSide has a server of its own, so that the other's topics are not in its heap.
type activeSide struct {
	*trial
	label     string
	server    standalone
	shape     swarm.Shape
	topics    []string
	client    *swarm.Client
	producers *swarm.Producers

	rates, serverCPU, clientCPU []float64
	peakBytes, readRate         float64
}

func (a active) run(ctx context.Context, t *trial) (report, error) {
	few := &activeSide{trial: t, label: "few", shape: a.shape, topics: numbered("active", min(fewTopics, max(t.activeTopics/10, 1)))}
	many := &activeSide{trial: t, label: "many", shape: a.shape, topics: numbered("active", t.activeTopics)}
	err := few.with(ctx, func(ctx context.Context) error {
		return many.with(ctx, func(ctx context.Context) error {
			order := []*activeSide{few, many}
			for range t.rounds {
				for _, side := range order {
					if err := t.awaitQuiet(ctx, []node{few.server.node, many.server.node}, briefly); err != nil {
						return err
					}
					if err := side.takeTurn(ctx); err != nil {
						return err
					}
				}
				slices.Reverse(order)
			}
			return nil
		})
	})
	if err != nil {
		return report{}, err
	}
	return a.report(t.sizes, few, many), nil
}

// with gives every topic an open ledger and warms the server up before use, and reads everything back after it.
func (s *activeSide) with(ctx context.Context, use func(context.Context) error) error {
	return s.withStandalone(ctx, s.label, nil, func(ctx context.Context, server standalone) error {
		s.server, s.client = server, newClient(ctx, server.PulsarURL)
		defer s.client.Close()
		_, err := s.timed(ctx, "open "+s.label, server.nodes(), func() (err error) {
			if s.producers, err = s.client.OpenProducers(s.topics, s.shape, inFlight); err != nil {
				return err
			}
			return s.producers.Publish(int64(len(s.topics)))
		})
		if err != nil {
			return err
		}
		if err := s.publishFor(s.turn/4, s.turnBytes/4); err != nil {
			return err
		}
		if err := use(ctx); err != nil {
			return err
		}
		s.peakBytes = host.PeakResidentBytes(server.pid)
		c, err := s.timed(ctx, "read back "+s.label, server.nodes(), func() error {
			_, err := readBack(s.client, s.topics, s.shape, s.producers)
			return err
		})
		s.readRate = float64(s.producers.Sent()) / c.seconds
		return err
	})
}

func (s *activeSide) publishFor(span time.Duration, mostBytes int64) error {
	for start, before := time.Now(), s.producers.Sent(); time.Since(start) < span && (s.producers.Sent()-before)*s.shape.MessageBytes < mostBytes; {
		if err := s.producers.Send(messagesPerStep / s.shape.Messages); err != nil {
			return err
		}
	}
	return s.producers.Flush()
}

func (s *activeSide) takeTurn(ctx context.Context) error {
	before := s.producers.Sent()
	c, err := s.timed(ctx, "publish "+s.label, s.server.nodes(), func() error { return s.publishFor(s.turn, s.turnBytes) })
	if err != nil {
		return err
	}
	messages := float64(s.producers.Sent() - before)
	s.rates, s.serverCPU, s.clientCPU = append(s.rates, messages/c.seconds), append(s.serverCPU, 1e6*c.cpu[0]/messages), append(s.clientCPU, 1e6*c.clientCPU/messages)
	harness.Progress("    %s messages a second", markdown.Number(messages/c.seconds))
	return nil
}

func (a active) report(s sizes, few, many *activeSide) report {
	table := markdown.Table{
		Title:  "Publishing to active topics in turn, " + describe(a.shape),
		Header: []string{"topics", "messages/s", "% of the first", "server CPU s per million", "client CPU s per million", "peak MiB", "messages/s read back"},
		Note:   fmt.Sprintf("Each has %d messages in flight over all its topics.", inFlight),
	}
	var percents []float64
	for _, side := range []*activeSide{few, many} {
		percents = nil
		for round, rate := range side.rates {
			percents = append(percents, 100*rate/few.rates[round])
		}
		table.Add(fmt.Sprint(len(side.topics)), markdown.Summary(side.rates), markdown.Summary(percents),
			markdown.Summary(side.serverCPU), markdown.Summary(side.clientCPU), markdown.Number(side.peakBytes/mebibyte), markdown.Number(side.readRate))
	}
	share := stats.Median(percents)
	return report{[]markdown.Table{table}, []verdict{{
		fmt.Sprintf("%d active topics, %s", len(many.topics), describe(a.shape)), fmt.Sprintf("at least %d%% of the rate with %d", leastActivePercent, len(few.topics)),
		share, "%", share >= leastActivePercent, s.activeTopics >= full.activeTopics && s.turn >= full.turn && s.turnBytes >= full.turnBytes,
	}}}
}
