// Command peers measures Varve, always with fsync, beside the limits of its client and disk, and beside Apache Pulsar,
// Apache Kafka, NATS JetStream and RabbitMQ, which it installs and starts on loopback.
// It prints Markdown, with progress on standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/system"
)

func main() { harness.Main("peers", run) }

func run(ctx context.Context, args []string) (err error) {
	if len(args) > 0 && args[0] == system.ServeCommand {
		return system.Serve(ctx, args[1:])
	}
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	if o.from != "" {
		r, err := loadResults(o.from)
		if err != nil {
			return err
		}
		return publish(r, o.chartsDir)
	}

	debug.SetGCPercent(o.GCPercent)
	harness.WarnIfInMemory(o.dir)
	c, err := newComparison(ctx, o)
	if err != nil {
		return err
	}
	if err := c.checkDisk(c.neededBytes()); err != nil {
		return err
	}
	parent, err := filepath.Abs(o.dir)
	if err != nil {
		return err
	}
	if c.scratch, err = os.MkdirTemp(parent, "varve-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(c.scratch)) }()

	if o.rounds > 0 {
		if err := c.runRounds(ctx); err != nil {
			return err
		}
		if err := publish(c.results, o.chartsDir); err != nil {
			return err
		}
	}
	return errors.Join(c.failures, c.saveProfiles(ctx))
}

func publish(r *results, chartsDir string) error {
	if _, err := fmt.Print(report(r)); err != nil || chartsDir == "" {
		return err
	}
	return saveCharts(r, chartsDir)
}
