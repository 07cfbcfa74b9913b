package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/system"
)

const varveName = "varve"

type options struct {
	harness.ClientOptions
	varve, dir, profileDir string
	minioDir               string
	logsDir, minio         string
	duration, watch        time.Duration
	rounds, rate           int
	maxBytes, entries      int64
	geoBacklog, stored     int64
	keys                   int64
	roundTrip              time.Duration
	workloads              []workload
}

func (o options) standalone() system.System { return system.Varve(o.varve, o.Pulsar, false) }

// copySystems are standalone, a cluster with one copy, and a cluster with three.
func (o options) copySystems() []system.System {
	return []system.System{o.standalone(), system.VarveOneCopy(o.varve, o.Pulsar), system.VarveThreeCopies(o.varve, o.Pulsar)}
}

func (o options) systemsFor(w workload) []system.System {
	if w.kind == acrossCopies {
		return o.copySystems()
	}
	return []system.System{o.standalone()}
}

// quickFlags are what -quick stands for.
var quickFlags = map[string]string{
	"duration": "200ms", "rounds": "1", "max-bytes": "64MiB", "watch": "1s", "entries": "50000",
	"geo-backlog": "8MiB", "round-trip": "10ms", "stored": "20MiB", "keys": "20000",
}

func parseOptions(args []string) (options, error) {
	o := options{maxBytes: 1 << 30, geoBacklog: fullGeoBacklog, stored: fullStored}
	flags := flag.NewFlagSet("features", flag.ExitOnError)
	flags.StringVar(&o.varve, "varve", "../bin/varve", "the Varve `binary`")
	flags.StringVar(&o.minioDir, "minio-dir", "", "a `directory` for MinIO on another device than -dir; what is put there is removed")
	flags.StringVar(&o.minio, "minio", defaultMinIO(), "the MinIO `binary`, for the offload workloads; the default is $MINIO, or minio on PATH")
	flags.StringVar(&o.dir, "dir", ".", "a `directory` on the disk to measure; what is put there is removed")
	flags.DurationVar(&o.duration, "duration", 2500*time.Millisecond, "how long one measurement publishes")
	flags.DurationVar(&o.watch, "watch", 8*time.Second, "how long receipts are watched after a failover event")
	flags.StringVar(&o.logsDir, "logs", "", "keep each failover's timeline and its servers' and clients' logs, and the logs of the storage workloads' servers, in this `directory`")
	flags.IntVar(&o.rounds, "rounds", 3, "how often to measure everything")
	flags.IntVar(&o.rate, "rate", 1000, "messages per second while measuring latency")
	flags.Var((*harness.Size)(&o.maxBytes), "max-bytes", "end a measurement early at this `size` of payloads; the backlog is half of it")
	flags.Int64Var(&o.entries, "entries", targetEntries, "the entries of the large messaging topic; the other messaging backlogs are in proportion")
	flags.Int64Var(&o.keys, "keys", targetKeys, "the distinct keys of the larger topic that is compacted; the smaller has a tenth")
	flags.Var((*harness.Size)(&o.geoBacklog), "geo-backlog", "the `size` of the payloads that wait for another cluster")
	flags.Var((*harness.Size)(&o.stored), "stored", "the `size` of the payloads on a bookie that is killed; the other storage workloads are in proportion")
	flags.DurationVar(&o.roundTrip, "round-trip", targetRoundTrip, "what the relay between two clusters adds, half in each direction")
	flags.StringVar(&o.profileDir, "profile", "", "run each workload once more, and save Varve's CPU profile in this `directory`")
	o.AddFlags(flags)
	only := flags.String("only", "", "run the workloads that match this `regexp`, of: "+strings.Join(workloadNames(), ", "))
	quick := flags.Bool("quick", false, "a smoke test whose numbers mean little, with few of the workloads of clusters, geo-replication and the SDK; other flags override it")
	if err := harness.Parse(flags, args, quick, quickFlags); err != nil {
		return o, err
	}
	return o, errors.Join(o.checkRanges(), o.Check(), o.selectWorkloads(*only, *quick))
}

func defaultMinIO() string {
	onPath, _ := exec.LookPath("minio") // It is empty if there is none.
	return cmp.Or(os.Getenv("MINIO"), onPath)
}

func (o *options) checkRanges() error {
	switch {
	case o.duration < 10*time.Millisecond:
		return errors.New("-duration must be at least 10ms")
	case o.watch < 100*time.Millisecond || o.watch > time.Minute:
		return errors.New("-watch must be from 100ms to 1m")
	case o.entries < 1000 || o.entries > 10*targetEntries:
		return fmt.Errorf("-entries must be from 1000 to %d", 10*targetEntries)
	case o.keys < 1000 || o.keys > 10*targetKeys:
		return fmt.Errorf("-keys must be from 1000 to %d", 10*targetKeys)
	case o.maxBytes < 16<<20:
		return errors.New("-max-bytes must be at least 16MiB")
	case o.geoBacklog < 1<<20:
		return errors.New("-geo-backlog must be at least 1MiB")
	case o.stored < 20<<20:
		return errors.New("-stored must be at least 20MiB")
	case o.roundTrip < time.Millisecond || o.roundTrip > time.Second:
		return errors.New("-round-trip must be from 1ms to 1s")
	case o.rounds < 1 || o.rate < 1:
		return errors.New("-rounds and -rate must be positive")
	}
	return nil
}

func (o *options) selectWorkloads(pattern string, quick bool) error {
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	o.workloads = slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !matcher.MatchString(w.name) })
	if quick && pattern == "" {
		o.workloads = slices.DeleteFunc(o.workloads, func(w workload) bool { return !w.isQuick() })
	}
	if len(o.workloads) == 0 {
		return fmt.Errorf("-only %q matches none of %s", pattern, strings.Join(workloadNames(), ", "))
	}
	return nil
}

func (o options) warmUp() time.Duration { return o.duration / 5 }

func (o options) backlogBytes() int64 { return o.maxBytes / 2 }

func (o options) messagesIn(span time.Duration) int { return int(span.Seconds() * float64(o.rate)) }
