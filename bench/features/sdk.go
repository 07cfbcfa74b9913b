package main

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/system"
)

const allocationsPerMessage metric = "allocations"

const sdkPrefix = "sdk-"

var sdkOriginals = append(slices.Clone(flow.FlatOut), flow.Drain, flow.Latency)

// sdkWorkloads are each for two clients that take turns on one Varve.
func sdkWorkloads() (all []workload) {
	for _, w := range sdkOriginals {
		all = append(all, workload{sdkPrefix + w.Name, w.Title, acrossClients, w.PayloadBytes, w.Batched})
	}
	return all
}

// original is what one of those runs.
func (w workload) original() flow.Workload {
	return sdkOriginals[slices.IndexFunc(sdkOriginals, func(o flow.Workload) bool { return sdkPrefix+o.Name == w.name })]
}

// rival names a client in its topic and its metrics.
type rival string

const (
	stockRival rival = "stock"
	sdkRival   rival = "sdk"
)

func (r rival) figure(m metric) metric { return metric(r) + " " + m }

func (r rival) on(server *system.Server, settings system.PulsarSettings) *system.Server {
	if r == sdkRival {
		return server.WithSDK(string(r), settings)
	}
	return server.OnTopic(string(r), settings)
}

// rivals are in this round's order. A profile is of the SDK alone.
func (m measurement) rivals() []rival {
	if m.onTimedPart != nil {
		return []rival{sdkRival}
	}
	return harness.Rotated([]rival{stockRival, sdkRival}, m.round)
}

func (m measurement) compareClients(ctx context.Context, into sample) error {
	switch m.workload.original() {
	case flow.Drain:
		return m.compareDrains(ctx, into)
	case flow.Latency:
		return m.serve(ctx, func(ctx context.Context, server *system.Server) error { return m.compareLatencies(ctx, server, into) })
	default:
		return m.serve(ctx, func(ctx context.Context, server *system.Server) error { return m.compareRates(ctx, server, into) })
	}
}

// effort adds up a client's timed parts.
type effort struct{ messages, seconds, serverCPU, allocations float64 }

func (e *effort) add(server *system.Server, part func() (int64, error)) error {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cpuBefore, start := server.Total(host.CPUSeconds), time.Now()
	messages, err := part()
	e.seconds += time.Since(start).Seconds()
	e.serverCPU += server.Total(host.CPUSeconds) - cpuBefore
	runtime.ReadMemStats(&after)
	e.allocations += float64(after.Mallocs - before.Mallocs)
	e.messages += float64(messages)
	return err
}

func (e *effort) report(r rival, into sample) {
	into[r.figure(messagesPerSecond)] = e.messages / e.seconds
	into[r.figure(cpuSecondsPerMillion)] = e.serverCPU / e.messages * 1e6
	into[r.figure(allocationsPerMessage)] = e.allocations / e.messages
}

// beginProfile does nothing unless this is a run for a profile.
func (m measurement) beginProfile(ctx context.Context, server *system.Server) (awaitEnd func() error) {
	if m.onTimedPart == nil {
		return func() error { return nil }
	}
	return m.onTimedPart(ctx, server)
}
