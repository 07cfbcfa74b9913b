package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	// restartFactor is how much more the large bookie holds than the small one.
	restartFactor = 10
	// killAfter is just short of the second after which a bookie flushes its index, so that it has the most to replay.
	killAfter = 900 * time.Millisecond
)

// restartFigures name what is measured of one bookie.
type restartFigures struct{ ready, held, read, unconfirmed metric }

var (
	smallRestart = restartFigures{smallReadySeconds, smallHeldMiB, smallReadMiB, smallUnconfirmed}
	largeRestart = restartFigures{largeReadySeconds, largeHeldMiB, largeReadMiB, largeUnconfirmed}
)

// interruptedBytes bounds what is written ahead of one kill.
func (o options) interruptedBytes() int64 { return o.stored / 20 }

// measureRestarts fills the large bookie once. The small one is new each round, or the writes would double it.
func (m measurement) measureRestarts(ctx context.Context) error {
	return m.withFilledBookie(ctx, "large", m.stored, func(ctx context.Context, large depot) error {
		for round := range m.rounds {
			measured, topic := sample{}, fmt.Sprintf("interrupted-%d", round)
			err := m.withFilledBookie(ctx, fmt.Sprintf("small-%d", round+1), m.stored/restartFactor, func(whileSmall context.Context, small depot) error {
				for _, restart := range harness.Rotated([]func() error{
					func() error { return small.killAndRestart(whileSmall, topic, smallRestart, measured) },
					func() error { return large.killAndRestart(ctx, topic, largeRestart, measured) },
				}, round) {
					if err := restart(); err != nil {
						return err
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
			m.record(measured)
		}
		return nil
	})
}

// withFilledBookie reads all of it back after use.
func (m measurement) withFilledBookie(ctx context.Context, role string, bytes int64, use func(context.Context, depot) error) error {
	return m.withDepot(ctx, role, cluster.Config{Layout: oneBookie}, func(ctx context.Context, d depot) error {
		if err := d.fill(ctx, d.on(historyTopic), d.messagesOf(bytes)); err != nil {
			return err
		}
		if err := use(ctx, d); err != nil {
			return err
		}
		return d.readFromOnlyBookie(ctx, historyTopic, d.messagesOf(bytes))
	})
}

func (d depot) killAndRestart(ctx context.Context, topic string, as restartFigures, into sample) error {
	f, err := d.openBacklog(ctx, d.on(topic))
	if err != nil {
		return err
	}
	defer f.Close()
	// This opens the ledger.
	if _, err := f.SendFlatOut(ctx, d.duration, 1); err != nil {
		return err
	}
	// The last flush of the index must be over, for this one's second to begin with the writes.
	harness.Settle()
	if err := harness.Sleep(ctx, min(d.system.WriteLag, d.duration)); err != nil {
		return err
	}
	b := d.Bookies[0]
	if err := d.writeUntilKill(ctx, f); err != nil {
		return err
	}
	b.Kill()
	if into[as.held], err = usedMiB(b); err != nil {
		return err
	}
	if err := host.Evict(b.Dir); err != nil {
		return err
	}
	into[as.unconfirmed] = float64(f.Sent - system.Confirmed(f.Publisher))
	into[as.ready], err = secondsOf(func() error {
		if err := b.Start(ctx); err != nil {
			return err
		}
		_, err := admin.Broker(b.HTTPURL()).Call(ctx, http.MethodGet, "/readyz", "")
		return err
	})
	if err != nil {
		return err
	}
	into[as.read], into[loadAverage] = host.ReadBytes(b.PID())/mebibyte, host.LoadAverage()
	// A torn write has the broker drop the producer, so what was under way need not be confirmed.
	if err := d.readFromOnlyBookie(ctx, topic, system.Confirmed(f.Publisher)); err != nil {
		return err
	}
	return d.publishOne(ctx, topic)
}

func (d depot) publishOne(ctx context.Context, topic string) error {
	f, err := d.openFlow(ctx, d.on(topic), nil)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.SendFlatOut(ctx, d.duration, 1)
	return err
}

// writeUntilKill leaves the client's queue full.
func (d depot) writeUntilKill(ctx context.Context, f *flow.Flow) (err error) {
	for start := time.Now(); err == nil && time.Since(start) < killAfter && f.Sent < d.messagesOf(d.interruptedBytes()); {
		err = f.Send(ctx)
	}
	return err
}
