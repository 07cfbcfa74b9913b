package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/system"
)

// dedupTurns is how often each server is published to in a round. The cost in question is less
// than a machine drifts in a few seconds, so the turns are short.
const dedupTurns = 8

// contender is one of two servers that take turns.
type contender struct {
	server                        *system.Server
	flow                          *flow.Flow
	messages, seconds, cpuSeconds float64
}

func (m measurement) measureDedup(ctx context.Context) error {
	off, on := m, m
	on.system = system.Varve(m.varve, m.Pulsar, true, "--dedup", "on")
	for round := range m.rounds {
		err := off.withContender(ctx, false, func(ctx context.Context, plain *contender) error {
			return on.withContender(ctx, true, func(ctx context.Context, deduplicating *contender) error {
				return m.takeTurns(ctx, round, plain, deduplicating)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// withContender starts and warms a server, and afterwards reads back all that it was sent.
func (m measurement) withContender(ctx context.Context, deduplicates bool, use func(context.Context, *contender) error) error {
	return harness.InFreshDir(m.dataDir, func(dir string) error {
		m.dataDir = dir
		return m.serve(ctx, func(ctx context.Context, server *system.Server) error {
			if err := checkDeduplicates(ctx, server, deduplicates); err != nil {
				return err
			}
			f, err := m.openFlow(ctx, server, nil)
			if err != nil {
				return err
			}
			defer f.Close()
			if _, err := f.SendFlatOut(ctx, m.warmUp()/2, m.messagesPerTurn()); err != nil {
				return err
			}
			if err := use(ctx, &contender{server: server, flow: f}); err != nil {
				return err
			}
			return m.readBack(ctx, server, f.Sent)
		})
	})
}

func (m measurement) messagesPerTurn() int64 {
	return m.maxBytes / 2 / dedupTurns / int64(m.workload.payloadBytes)
}

func (m measurement) takeTurns(ctx context.Context, round int, plain, deduplicating *contender) error {
	if m.onTimedPart != nil {
		awaitProfile := m.onTimedPart(ctx, deduplicating.server)
		return errors.Join(deduplicating.publish(ctx, m.duration, dedupTurns*m.messagesPerTurn()), awaitProfile())
	}
	for turn := range dedupTurns {
		for _, c := range harness.Rotated([]*contender{plain, deduplicating}, round+turn) {
			if err := c.publish(ctx, m.duration/2/dedupTurns, m.messagesPerTurn()); err != nil {
				return err
			}
		}
	}
	without, with := plain.messages/plain.seconds, deduplicating.messages/deduplicating.seconds
	m.record(sample{
		messagesPerSecond: without, dedupRate: with, dedupPercent: 100 * with / without,
		dedupCPUPercent: 100 * (deduplicating.cpuSeconds / deduplicating.messages) / (plain.cpuSeconds / plain.messages),
	})
	return nil
}

func (c *contender) publish(ctx context.Context, span time.Duration, maxMessages int64) error {
	cpuBefore, start := c.server.Total(host.CPUSeconds), time.Now()
	messages, err := c.flow.SendFlatOut(ctx, span, maxMessages)
	c.messages += float64(messages)
	c.seconds += time.Since(start).Seconds()
	c.cpuSeconds += c.server.Total(host.CPUSeconds) - cpuBefore
	return err
}

// checkDeduplicates sends a message twice to a topic of its own, so that two like servers are never compared.
func checkDeduplicates(ctx context.Context, server *system.Server, want bool) error {
	conn, err := lean.Dial(ctx, server.PulsarURL, "probe")
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Fill(1, nil); err != nil {
		return err
	}
	_, err = conn.Fill(1, nil)
	if err != nil && !errors.Is(err, lean.ErrRepeat) {
		return err
	}
	if got := err != nil; got != want {
		return fmt.Errorf("that the server drops a repeat is %t, and should be %t", got, want)
	}
	return nil
}
