package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
)

const usualRounds = 3

// failedTarget is that of the row which stands for a workload that failed.
const failedTarget = "it runs to its end"

type workload struct {
	name string
	// rounds is the default.
	rounds int
	// run may give a report along with an error, of what it saw until then.
	run func(context.Context, *trial) (report, error)
}

var workloads = []workload{
	{"drain-64k", usualRounds, drain{shape: largeBatches}.run},
	{"drain-1k", usualRounds, drain{shape: unbatched}.run},
	{"interleaved-64k", usualRounds, drain{shape: largeBatches, isInterleaved: true}.run},
	{"interleaved-1k", usualRounds, drain{shape: unbatched, isInterleaved: true}.run},
	{"fan-out", usualRounds, runFanOut},
	{"routing", usualRounds, runRouting},
	{"search", usualRounds, runSearch},
	{"browse", 1, runBrowse},
	{"baseline", 5, runBaseline},
	{"active-1k", usualRounds, active{unbatched}.run},
	{"active-16k", usualRounds, active{smallBatches}.run},
	{"idle-topics", 1, runIdleTopics},
	{"idle-consumers", 1, runIdleConsumers},
	{"failover", 1, runFailover},
	{"connections", 1, runConnections},
	{"growth-topics", 1, growingTopics.run},
	{"growth-subscriptions", 1, growingSubscriptions.run},
	{"growth-backlog", 1, growingBacklog.run},
	{"growth-ledgers", 1, growingLedgers.run},
	{"costs", 1, runCosts},
}

var soakWorkload = workload{"soak", 1, runSoak}

func namesOf(workloads []workload) (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

// trial is one workload's run.
type trial struct {
	options
	name, scratch string
	// profiles counts those of each name.
	profiles map[string]int
}

type report struct {
	tables   []markdown.Table
	verdicts []verdict
}

type verdict struct {
	measure, target string
	value           float64
	unit            string
	isMet           bool
	// isFullSize is false for a run that is too small or too short to meet or miss the target.
	isFullSize bool
}

func targetTable(verdicts []verdict) markdown.Table {
	t := markdown.Targets("Targets")
	for _, v := range verdicts {
		switch {
		case v.target == failedTarget:
			t.Add(v.measure, v.target, markdown.Unknown, "failed")
		case v.isFullSize || math.IsNaN(v.value):
			t.AddVerdict(v.measure, v.target, v.value, v.unit, v.isMet)
		default:
			t.Add(v.measure, v.target, markdown.WithUnit(v.value, v.unit), "too small to judge")
		}
	}
	return t
}

// runWorkloads prints tables as they come, and goes on after a failure, so that one does not cost the others' figures.
func runWorkloads(ctx context.Context, o options, out io.Writer) (failures error) {
	var verdicts []verdict
	for _, w := range o.workloads {
		if ctx.Err() != nil {
			failures = errors.Join(failures, context.Cause(ctx))
			break
		}
		harness.Progress("%s", w.name)
		start := time.Now()
		r, err := w.runInFreshDir(ctx, o)
		if err != nil {
			harness.Progress("  failed: %v", err)
			failures, r.verdicts = errors.Join(failures, fmt.Errorf("%s: %w", w.name, err)), []verdict{{measure: w.name, target: failedTarget}}
		}
		harness.Progress("  took %.1f s", time.Since(start).Seconds())
		for _, table := range r.tables {
			if _, err := fmt.Fprint(out, table); err != nil {
				return errors.Join(failures, err)
			}
		}
		verdicts = append(verdicts, r.verdicts...)
	}
	_, err := fmt.Fprint(out, targetTable(verdicts))
	return errors.Join(failures, err)
}

func (w workload) runInFreshDir(ctx context.Context, o options) (_ report, err error) {
	scratch, err := os.MkdirTemp(o.dir, "varve-bench-")
	if err != nil {
		return report{}, err
	}
	defer func() {
		err = errors.Join(err, os.RemoveAll(scratch))
		host.SettleDisk()
	}()
	o.rounds = cmp.Or(o.rounds, w.rounds)
	return w.run(ctx, &trial{options: o, name: w.name, scratch: scratch, profiles: map[string]int{}})
}
