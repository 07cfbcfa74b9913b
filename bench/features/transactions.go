package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	committedRate metric = "committed msg/s"
	flushedRate   metric = "flushed msg/s"
	commits       metric = "commits"
	commitP50     metric = "commit p50 ms"
	commitP99     metric = "commit p99 ms"
	wholeP99      metric = "transaction p99 ms"
	flushP99      metric = "flush p99 ms"
)

const (
	// transactionTurns is how often each way of publishing has the server in a round.
	transactionTurns = 4
	// settlingTime is a little more than a coordinator waits before it has topics store their outcomes.
	settlingTime = 250 * time.Millisecond
)

// committers is a workload of producers that have one transaction open each.
type committers struct {
	workload
	producers int
}

var (
	teamSizes     = []int{1, 16, 64}
	allCommitters = listCommitters()
)

func listCommitters() (all []committers) {
	for _, size := range []struct {
		name, title string
		bytes       int
	}{{"100b", "100 B", 100}, {"1k", "1 KiB", 1024}} {
		for _, producers := range teamSizes {
			name := fmt.Sprintf("transactions-%s-by-%d", size.name, producers)
			all = append(all, committers{workload{name, size.title + ", " + producersTitle(producers), transacting, size.bytes, true}, producers})
		}
	}
	return all
}

func producersTitle(producers int) string {
	if producers == 1 {
		return "1 producer"
	}
	return fmt.Sprint(producers, " producers")
}

func transactionWorkloads() (all []workload) {
	for _, c := range allCommitters {
		all = append(all, c.workload)
	}
	return all
}

func (w workload) producers() int {
	for _, c := range allCommitters {
		if c.workload == w {
			return c.producers
		}
	}
	return 1
}

// ways are the clients that take turns on one server, each with a topic of its own.
type ways struct {
	committing, flushing *system.Team
	free                 *flow.Flow
	lone                 *system.Lone
}

func (m measurement) measureTransactions(ctx context.Context, into sample) error {
	return m.serve(ctx, func(ctx context.Context, server *system.Server) (err error) {
		var w ways
		producers, size := m.workload.producers(), m.workload.payloadBytes
		if w.committing, err = server.OnTopic("committed", m.Pulsar).NewTeam(producers, size, true); err != nil {
			return err
		}
		defer w.committing.Close()
		if w.flushing, err = server.OnTopic("flushed", m.Pulsar).NewTeam(producers, size, false); err != nil {
			return err
		}
		defer w.flushing.Close()
		if w.free, err = m.openFlow(ctx, server, nil); err != nil {
			return err
		}
		defer w.free.Close()
		if w.lone, err = server.OnTopic("single", m.Pulsar).NewLone(size); err != nil {
			return err
		}
		defer w.lone.Close()

		// The warm-up creates the coordinators, and opens the ledgers.
		if err := m.compareWays(ctx, server, w, 1, m.warmUp(), sample{}); err != nil {
			return err
		}
		if m.onTimedPart != nil {
			return m.timed(ctx, server, into, func() (int64, error) { return w.committing.Publish(ctx, m.duration, m.messagesOf(m.maxBytes)) })
		}
		if err := m.compareWays(ctx, server, w, transactionTurns, m.duration/transactionTurns, into); err != nil {
			return err
		}
		return w.committing.ReadBack(ctx)
	})
}

func (m measurement) compareWays(ctx context.Context, server *system.Server, w ways, turns int, span time.Duration, into sample) error {
	var (
		committed, flushed, free effort
		singles                  []float64
	)
	// Three ways share twice -max-bytes.
	maxMessages := m.messagesOf(2 * m.maxBytes / 3 / transactionTurns)
	turnOf := func(e *effort, publish func(context.Context, time.Duration, int64) (int64, error)) func() error {
		return func() error {
			return e.add(server, func() (int64, error) { return publish(ctx, span, maxMessages) })
		}
	}
	all := []func() error{
		// What the last transactions leave for the server to do must not slow a rival.
		func() error {
			return errors.Join(turnOf(&committed, w.committing.Publish)(), harness.Sleep(ctx, min(span/2, settlingTime)))
		},
		turnOf(&flushed, w.flushing.Publish), turnOf(&free, w.free.SendFlatOut),
		func() error {
			waits, err := w.lone.Publish(ctx, span/2)
			singles = append(singles, waits...)
			return err
		},
	}
	for turn := range turns {
		for _, take := range harness.Rotated(all, m.round+turn) {
			if err := take(); err != nil {
				return err
			}
		}
	}
	into[committedRate], into[flushedRate], into[messagesPerSecond] = committed.messages/committed.seconds, flushed.messages/flushed.seconds, free.messages/free.seconds
	waits := w.committing.TakeWaits()
	into[commits], into[wholeP99] = float64(len(waits.Commit)), stats.Percentile(waits.Whole, 99)
	into[commitP50], into[commitP99] = stats.Median(waits.Commit), stats.Percentile(waits.Commit, 99)
	into[flushP99] = stats.Percentile(w.flushing.TakeWaits().Whole, 99)
	into[p50Millis], into[p99Millis] = stats.Median(singles), stats.Percentile(singles, 99)
	return nil
}
