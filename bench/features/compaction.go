package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	compactionSeconds metric = "s"
	peakBeforeMiB     metric = "peak before MiB"
	peakMiB           metric = "peak MiB"
	viewMiB           metric = "view MiB"
)

const (
	// targetKeys is the larger number that the target speaks of, and keysFactor how much less the other is.
	targetKeys, keysFactor = 10_000_000, 10
	// changedEvery spreads the second compaction's keys over every piece of the view, which is its worst case.
	changedEvery = 100
	keyedTopic   = "keyed"
)

var compaction = workload{name: "compaction", kind: compacting, payloadBytes: message.ValueBytes, batched: true}

// pass is one compaction of one of the two topics, and names its metrics.
type pass struct{ large, incremental bool }

func (p pass) figure(m metric) metric {
	return map[bool]metric{false: "small ", true: "large "}[p.large] + map[bool]metric{false: "first ", true: "second "}[p.incremental] + m
}

func (o options) keysOf(p pass) int64 {
	if p.large {
		return o.keys
	}
	return o.keys / keysFactor
}

func (m measurement) measureCompaction(ctx context.Context, into sample) error {
	for _, large := range []bool{false, true} {
		err := harness.InFreshDir(m.dataDir, func(dir string) error {
			m := m
			if m.dataDir = dir; !large {
				m.onTimedPart = nil
			}
			return m.compactTwice(ctx, large, into)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// compactTwice gives each compaction a new server, so that its peak owes nothing to publishing or reading.
func (m measurement) compactTwice(ctx context.Context, large bool, into sample) error {
	first, second := pass{large, false}, pass{large, true}
	keys := m.keysOf(first)
	for _, life := range []func(context.Context, *system.Server) error{
		func(ctx context.Context, server *system.Server) error { return server.PublishValues(ctx, keys, 1, 0) },
		func(ctx context.Context, server *system.Server) error {
			if err := m.compact(ctx, server, first, into); err != nil {
				return err
			}
			return server.PublishValues(ctx, keys, changedEvery, 1)
		},
		func(ctx context.Context, server *system.Server) error {
			if err := m.compact(ctx, server, second, into); err != nil {
				return err
			}
			return server.ReadView(ctx, message.NewView(keys, lastVersion))
		},
	} {
		err := m.serve(ctx, func(ctx context.Context, server *system.Server) error {
			return life(ctx, server.OnTopic(keyedTopic, m.Pulsar))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func lastVersion(number int64) int64 {
	if number%changedEvery == 0 {
		return 1
	}
	return 0
}

func (m measurement) compact(ctx context.Context, server *system.Server, p pass, into sample) (err error) {
	topic := admin.Topic{Broker: admin.Broker(server.HTTPURLs[0]), Name: keyedTopic}
	if _, err := topic.Ledgers(ctx); err != nil {
		return err
	}
	into[p.figure(peakBeforeMiB)] = server.Total(host.PeakResidentBytes) / mebibyte
	if p.incremental {
		m.onTimedPart = nil
	}
	var view admin.View
	awaitProfile := m.beginProfile(ctx, server)
	into[p.figure(compactionSeconds)], err = secondsOf(func() (err error) {
		view, err = topic.Compact(ctx)
		return err
	})
	into[p.figure(peakMiB)], into[p.figure(viewMiB)] = server.Total(host.PeakResidentBytes)/mebibyte, float64(view.Bytes)/mebibyte
	if err == nil && view.Values != m.keysOf(p) {
		err = fmt.Errorf("the view has %d values, for %d keys", view.Values, m.keysOf(p))
	}
	return errors.Join(err, awaitProfile())
}
