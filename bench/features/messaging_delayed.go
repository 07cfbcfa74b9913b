package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	// Pending messages are due from a day on, over four weeks.
	soonestDue, dueSpread = 24 * time.Hour, 28 * 24 * time.Hour
	waitingSubscription   = "waiting"
)

type memory struct{ heapMiB, residentMiB float64 }

// footprint is what a large topic costs its server. It has a reload for each round.
type footprint struct {
	filled                                          memory
	loadedHeapMiB, loadedResidentMiB, reloadSeconds []float64
}

func memoryOf(ctx context.Context, server *system.Server) (memory, error) {
	heap, err := server.LiveHeap(ctx)
	return memory{heap / (1 << 20), server.Total(host.ResidentBytes) / (1 << 20)}, err
}

// measureDelayed records the growth over a topic that differs only in having no delays.
func (m measurement) measureDelayed(ctx context.Context, undelayed footprint) error {
	topic, delayed, err := m.fillAndReload(ctx, true)
	if err != nil {
		return err
	}
	m.record(sample{
		filledHeapMiB:     delayed.filled.heapMiB - undelayed.filled.heapMiB,
		filledResidentMiB: delayed.filled.residentMiB - undelayed.filled.residentMiB,
		loadedHeapMiB:     stats.Median(delayed.loadedHeapMiB) - stats.Median(undelayed.loadedHeapMiB),
		loadedResidentMiB: stats.Median(delayed.loadedResidentMiB) - stats.Median(undelayed.loadedResidentMiB),
	})
	for round := range m.rounds {
		m.record(sample{delayedReloadSeconds: delayed.reloadSeconds[round], plainReloadSeconds: undelayed.reloadSeconds[round]})
	}
	// Delays do not hold for an Exclusive subscription, so one shows that all are there.
	return m.onLargeTopic(ctx, func(_ context.Context, _ *system.Server, conn *lean.Conn, _ time.Time) error {
		if err := conn.Subscribe("all", lean.Exclusive); err != nil {
			return err
		}
		return conn.Expect(lean.Series{Step: 1, Count: topic.Entries})
	})
}

// fillAndReload ends the topic with one more message, never delayed, which a Shared consumer
// gets first if all the others are held back. Without delays it starts there, so that both read as much.
func (m measurement) fillAndReload(ctx context.Context, delayed bool) (topic *lean.Filled, f footprint, err error) {
	// The cache would otherwise outweigh the delays, and holds more of one topic than of the other.
	filler := m
	filler.system = system.Varve(m.varve, m.Pulsar, true, "--memory-budget", "16MiB")
	soonest, last := time.Now().Add(soonestDue), lean.Series{First: m.entries, Count: 1}
	dueOf := func(number int64) time.Time {
		if !delayed || number == m.entries {
			return time.Time{}
		}
		return soonest.Add(rand.N(dueSpread))
	}
	err = filler.onLargeTopic(ctx, func(ctx context.Context, server *system.Server, conn *lean.Conn, _ time.Time) (err error) {
		if err := conn.Subscribe(waitingSubscription, lean.Shared); err != nil {
			return err
		}
		filling := sample{}
		err = m.timed(ctx, server, filling, func() (_ int64, err error) {
			topic, err = conn.Fill(m.entries+1, dueOf)
			return m.entries + 1, err
		})
		if err != nil {
			return err
		}
		harness.Progress("  %-28s filled at %s entries/s", m.workload.name, markdown.Number(filling[messagesPerSecond]))
		if f.filled, err = memoryOf(ctx, server); err != nil || delayed {
			return err
		}
		return conn.SeekID(topic.ID(last.First))
	})
	for round := 0; err == nil && round < m.rounds; round++ {
		err = m.onLargeTopic(ctx, func(ctx context.Context, server *system.Server, conn *lean.Conn, asked time.Time) error {
			if err := errors.Join(conn.Subscribe(waitingSubscription, lean.Shared), conn.Expect(last)); err != nil {
				return err
			}
			f.reloadSeconds = append(f.reloadSeconds, time.Since(asked).Seconds())
			loaded, err := memoryOf(ctx, server)
			f.loadedHeapMiB, f.loadedResidentMiB = append(f.loadedHeapMiB, loaded.heapMiB), append(f.loadedResidentMiB, loaded.residentMiB)
			return err
		})
	}
	return topic, f, err
}
