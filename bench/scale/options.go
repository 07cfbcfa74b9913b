package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
)

// sizes are what -quick shrinks.
type sizes struct {
	rounds                                            int
	backlog, interleaved, turnBytes, soakRetention    int64
	interleavedTopics, activeTopics, idleTopics       int
	failoverTopics, connections, costUnits, growthPct int
	turn, idle, quiet, soakFor                        time.Duration
}

// full is the default, and the least at which each target is judged.
var full = sizes{
	backlog: 1 << 30, interleaved: 2 << 30, turnBytes: 3 << 30, soakRetention: 256 << 20,
	interleavedTopics: 1000, activeTopics: 10_000, idleTopics: 100_000,
	failoverTopics: 10_000, connections: 10_000, costUnits: 3000, growthPct: 100,
	turn: 3 * time.Second, soakFor: 20 * time.Minute,
	// This takes in all that an idle broker does now and then: parking its topics, a sweep and a collection.
	idle: 10 * time.Minute,
	// A topic's upkeep and the bookie's index both follow a write by a second.
	quiet: 1100 * time.Millisecond,
}

var quick = sizes{
	rounds: 1, backlog: 8 << 20, interleaved: 8 << 20, turnBytes: 8 << 20, soakRetention: 16 << 20,
	interleavedTopics: 20, activeTopics: 50, idleTopics: 100,
	failoverTopics: 50, connections: 100, costUnits: 50, growthPct: 1,
	turn: 100 * time.Millisecond, idle: 100 * time.Millisecond, soakFor: 2 * time.Second,
}

type options struct {
	sizes
	varve, dir, profileDir, chartDir string
	baseline, cache                  string
	brokerFlags, bookieFlags         []string
	rest                             time.Duration
	soakTopics                       int
	soakBatch, diskCap               int64
	workloads                        []workload

	only           string
	isQuick, soaks bool
}

func parseOptions(args []string) (options, error) {
	o, err := parseOver(full, args)
	if err == nil && o.isQuick {
		o, err = parseOver(quick, args)
	}
	if err != nil {
		return o, err
	}
	only, err := regexp.Compile(o.only)
	if err != nil {
		return o, fmt.Errorf("-only: %w", err)
	}
	o.workloads = slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !only.MatchString(w.name) })
	if o.soaks {
		o.workloads = []workload{soakWorkload}
	}
	return o, o.check()
}

func parseOver(defaults sizes, args []string) (options, error) {
	o := options{sizes: defaults, diskCap: 20 << 30}
	f := flag.NewFlagSet("scale", flag.ContinueOnError)
	size := func(value *int64, name, usage string) { f.Var((*harness.Size)(value), name, usage) }
	words := func(value *[]string, name, usage string) {
		f.Func(name, usage, func(text string) error {
			*value = append(*value, strings.Fields(text)...)
			return nil
		})
	}
	f.StringVar(&o.varve, "varve", "../bin/varve", "the server's `binary`")
	f.StringVar(&o.baseline, "baseline", "", "another `binary`, for the baseline workload to compare with")
	f.StringVar(&o.cache, "cache", "../.cache", "the `directory` that RabbitMQ is installed in; empty to do without it")
	f.StringVar(&o.dir, "dir", ".", "a `directory` on the disk to measure, in which data is kept meanwhile")
	f.StringVar(&o.only, "only", "", "run the workloads that match this `regexp`: "+strings.Join(namesOf(workloads), ", "))
	f.IntVar(&o.rounds, "rounds", o.rounds, "rounds of each workload that has them (default 3, or 1 of those that take long)")
	f.BoolVar(&o.isQuick, "quick", false, "use tiny sizes, to see that everything works")
	f.StringVar(&o.profileDir, "profile", "", "save the servers' CPU and heap profiles of each timed part, and a cluster's logs, in this `directory`")
	words(&o.brokerFlags, "broker-flags", "further `flags` for brokers and standalone, separated by spaces")
	words(&o.bookieFlags, "bookie-flags", "further `flags` for a cluster's bookies")

	size(&o.backlog, "backlog", "the `size` of one topic's backlog; fan-out uses half of it, and costs a quarter")
	size(&o.interleaved, "interleaved", "the `size` of the interleaved topics together")
	f.IntVar(&o.interleavedTopics, "interleaved-topics", o.interleavedTopics, "how many those are")
	f.IntVar(&o.activeTopics, "active-topics", o.activeTopics, "how many topics are published to at once")
	f.DurationVar(&o.turn, "turn", o.turn, "how long a round publishes to them")
	size(&o.turnBytes, "turn-bytes", "the `size` at which it ends early")
	f.IntVar(&o.idleTopics, "idle-topics", o.idleTopics, "how many topics one broker holds")
	f.DurationVar(&o.idle, "idle", o.idle, "how long their idle CPU is measured")
	f.DurationVar(&o.rest, "rest", 0, "wait this long before that; over --topic-idle-after, it shows topics that have closed their ledgers")
	f.IntVar(&o.failoverTopics, "failover-topics", o.failoverTopics, "how many topics lose their broker")
	f.IntVar(&o.connections, "connections", o.connections, "how many idle connections are opened")
	f.IntVar(&o.growthPct, "growth", o.growthPct, "the usual sizes of the growth workloads, in `percent`")
	f.IntVar(&o.costUnits, "cost-units", o.costUnits, "over how many topics, subscriptions and connections the cost of one is found")

	f.BoolVar(&o.soaks, "soak", false, "run the soak, and nothing else")
	f.DurationVar(&o.soakFor, "soak-for", o.soakFor, "how long it runs")
	f.IntVar(&o.soakTopics, "soak-topics", 4, "on how many topics")
	f.Int64Var(&o.soakBatch, "soak-batch", 64, "with how many messages of 1 KiB to an entry")
	size(&o.soakRetention, "soak-retention", "the `size` that each topic retains")
	size(&o.diskCap, "disk-cap", "the `size` of data at which it gives up")
	f.StringVar(&o.chartDir, "charts", "", "write its chart, soak.svg, in this `directory`")

	if err := f.Parse(args); err != nil {
		return o, err
	}
	if f.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", f.Arg(0))
	}
	return o, nil
}

func (o options) check() error {
	const standaloneRetains, mostBatched = 10 << 30, 1000
	switch {
	case len(o.workloads) == 0:
		return fmt.Errorf("-only matches none of %s", strings.Join(namesOf(workloads), ", "))
	case o.rounds < 0 || o.rest < 0 || min(o.turn, o.idle, o.soakFor) <= 0:
		return errors.New("rounds and times must be positive")
	case min(o.interleavedTopics, o.activeTopics, o.idleTopics, o.failoverTopics, o.connections, o.costUnits, o.growthPct, o.soakTopics) < 1:
		return errors.New("counts must be at least 1")
	case min(o.backlog, o.turnBytes, o.soakRetention, o.diskCap) < 1<<20 || o.backlog >= standaloneRetains:
		return errors.New("sizes must be at least 1MiB, and -backlog under the 10GiB that a topic retains")
	case o.interleaved < int64(o.interleavedTopics)*largeBatches.Bytes():
		return errors.New("-interleaved must leave each topic an entry of 64KiB")
	case o.soakBatch < 1 || o.soakBatch > mostBatched:
		return fmt.Errorf("-soak-batch must be from 1 to %d", mostBatched)
	}
	return nil
}

func (o options) mostStoredBytes() int64 {
	if o.soaks {
		return o.diskCap
	}
	// Both sides of the active topics keep every turn and a warm-up, to be read back.
	return max(2*o.backlog, o.interleaved+o.backlog, 2*int64(cmp.Or(o.rounds, usualRounds)+1)*o.turnBytes)
}
