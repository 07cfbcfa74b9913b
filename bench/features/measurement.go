package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/bench/internal/traffic"
)

// measurement is one workload on one system, with a new server and an empty directory.
type measurement struct {
	options
	workload workload
	system   system.System
	mode     system.Mode
	// round counts from zero.
	round int
	// logDir, if set, is where a cluster keeps its logs.
	logDir string
	// onTimedPart, if set, is called as the part that counts begins.
	onTimedPart func(context.Context, *system.Server) (awaitEnd func() error)
	// record takes the figures of a workload that has rounds of its own.
	record func(sample)
	// endsKilled has a server end by SIGKILL.
	endsKilled bool

	dataDir string
}

func (m measurement) run(ctx context.Context, scratch string) (measured sample, err error) {
	lifetime := m.lifetime()
	ctx, cancel := context.WithTimeoutCause(ctx, lifetime, fmt.Errorf("not finished after %v", lifetime))
	defer cancel()

	err = harness.InFreshDir(scratch, func(dir string) (err error) {
		m.dataDir, measured = dir, sample{}
		switch m.workload.kind {
		case acrossCopies:
			return m.measureCopies(ctx, measured)
		case failover:
			return m.measureFailover(ctx, measured)
		case tenancy:
			return m.measureTenancy(ctx, measured)
		case storing:
			return m.measureStorage(ctx, measured)
		case offloading:
			return m.measureOffload(ctx, measured)
		case replicating:
			return m.measureGeo(ctx, measured)
		case acrossClients:
			return m.compareClients(ctx, measured)
		case transacting:
			return m.measureTransactions(ctx, measured)
		case compacting:
			return m.measureCompaction(ctx, measured)
		default:
			return m.measureMessaging(ctx)
		}
	})
	return measured, err
}

// lifetime is what only a hang comes near. The backlog is bounded by size, not by time.
func (m measurement) lifetime() time.Duration {
	const slowestBytesPerSecond = 2 << 20
	lifetime := time.Minute + 10*m.duration
	if m.workload.kind == acrossClients || m.workload.kind == transacting {
		lifetime += time.Duration(m.backlogBytes()/slowestBytesPerSecond) * time.Second
	}
	if m.workload.kind == failover {
		lifetime += 2*traffic.Patience + 2*m.watch
	}
	if m.workload.kind == offloading {
		lifetime += time.Duration(m.maxBytes/slowestBytesPerSecond) * time.Second
	}
	if m.workload.kind == replicating {
		lifetime += 20*m.duration + time.Duration(m.geoBacklog/slowestBytesPerSecond)*time.Second
	}
	if m.workload.kind == storing {
		lifetime = time.Duration(m.rounds)*lifetime + time.Duration(m.storageBytes(m.workload)/slowestBytesPerSecond)*time.Second
	}
	if m.workload.kind == compacting {
		const slowestKeysPerSecond = 20_000
		lifetime += time.Duration(m.keys/slowestKeysPerSecond) * time.Second
	}
	if m.workload.isMessaging() {
		const slowestEntriesPerSecond = 20_000
		lifetime = time.Duration(m.rounds) * (lifetime + time.Duration(m.entries/slowestEntriesPerSecond)*time.Second)
	}
	return lifetime
}

// timed runs the part that counts, which returns how many messages it moved.
func (m measurement) timed(ctx context.Context, server *system.Server, into sample, part func() (int64, error)) (err error) {
	if m.onTimedPart != nil {
		awaitEnd := m.onTimedPart(ctx, server)
		defer func() { err = errors.Join(err, awaitEnd()) }()
	}
	cpuBefore, start := server.Total(host.CPUSeconds), time.Now()
	messages, err := part()
	if err != nil {
		return err
	}
	into[messagesPerSecond] = float64(messages) / time.Since(start).Seconds()
	into[cpuSecondsPerMillion] = (server.Total(host.CPUSeconds) - cpuBefore) / float64(messages) * 1e6
	return nil
}

// serve runs a server for the length of use.
func (m measurement) serve(ctx context.Context, use func(context.Context, *system.Server) error) error {
	server, err := m.system.Start(ctx, m.dataDir)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer server.Kill()

	whileAlive, cancel := server.WhileAlive(ctx)
	defer cancel()
	if err := use(whileAlive, server); err != nil {
		// A signal or a dead server explains more than what the client made of it.
		return cmp.Or(context.Cause(ctx), context.Cause(whileAlive), err)
	}
	if m.endsKilled {
		return nil
	}
	return server.Stop()
}

func secondsOf(part func() error) (float64, error) {
	start := time.Now()
	err := part()
	return time.Since(start).Seconds(), err
}
