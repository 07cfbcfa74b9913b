package main

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/peer"
)

type options struct {
	harness.ClientOptions
	varve, java, cache, dir               string
	profileDir, chartsDir, jsonPath, from string
	duration, maxWarmUp                   time.Duration
	rounds, rate, loadRate                int
	maxBytes                              int64
	systems, clients                      []string
	workloads                             []flow.Workload
}

var (
	// quickFlags are what -quick stands for.
	quickFlags = map[string]string{"duration": "50ms", "rounds": "1", "max-bytes": "32MiB", "warm-up": "0s"}
	// pulsarClients are those that -clients chooses among. Each of the other peers has only one.
	pulsarClients = []string{peer.Stock, peer.SDK, peer.Lean}
)

func parseOptions(args []string) (o options, err error) {
	o.maxBytes = 1 << 30
	var known []string
	for _, p := range peer.All(peer.Options{}) {
		known = append(known, p.Name)
	}
	usual := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return name == peer.JetStreamAsync })

	flags := flag.NewFlagSet("peers", flag.ExitOnError)
	flags.StringVar(&o.varve, "varve", "../bin/varve", "the Varve `binary`")
	flags.StringVar(&o.java, "java", "java", "the Java `binary` for Pulsar and Kafka, of version 17 or later")
	flags.StringVar(&o.cache, "cache", "../.cache", "the `directory` that peers are installed in")
	flags.StringVar(&o.dir, "dir", ".", "a `directory` on the disk to measure; what is put there is removed")
	flags.DurationVar(&o.duration, "duration", 900*time.Millisecond, "how long one measurement publishes; that of latency takes three times as long, and that of memory four")
	flags.DurationVar(&o.maxWarmUp, "warm-up", 35*time.Second, "begin no more warm-up of a JVM after this long, though its rate still rises")
	flags.IntVar(&o.rounds, "rounds", 3, "how often to measure everything; 0 for only -profile")
	flags.IntVar(&o.rate, "rate", 1000, "messages per second while measuring latency at a fixed rate")
	flags.IntVar(&o.loadRate, "load", 40_000, "messages per second while measuring memory")
	flags.Var((*harness.Size)(&o.maxBytes), "max-bytes", "end a measurement early at this `size` of payloads")
	flags.StringVar(&o.profileDir, "profile", "", "run Varve once more, and save its CPU profile of each workload and client in this `directory`")
	flags.StringVar(&o.jsonPath, "json", "", "save the samples in this `file`, as the run goes")
	flags.StringVar(&o.from, "from", "", "measure nothing, and report on a `file` that -json saved")
	flags.StringVar(&o.chartsDir, "charts", "", "write SVG charts in this `directory`")
	o.AddFlags(flags)
	only := flags.String("only", "", "run the workloads that match this `regexp`, and those that they rest on, of: "+strings.Join(workloadNames(), ", "))
	systems := flags.String("systems", strings.Join(usual, ","), "the `names` to run, of: "+strings.Join(known, ", "))
	clients := flags.String("clients", strings.Join(pulsarClients, ","), "the `names` of the clients for Varve, Pulsar and the null broker")
	quick := flags.Bool("quick", false, "a smoke test whose numbers mean little, with fewer workloads; other flags override it")
	if err := harness.Parse(flags, args, quick, quickFlags); err != nil {
		return o, err
	}
	o.systems, o.clients = strings.Split(*systems, ","), strings.Split(*clients, ",")
	// Servers are given paths in it, and need not keep this working directory.
	o.cache, err = filepath.Abs(o.cache)
	return o, errors.Join(err, o.Check(), o.checkRanges(), o.selectWorkloads(*only, *quick),
		checkNames("-systems", o.systems, known), checkNames("-clients", o.clients, pulsarClients))
}

func checkNames(flagName string, given, known []string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s has %q, which is none of %s", flagName, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (o *options) checkRanges() error {
	switch {
	case o.duration < 10*time.Millisecond || o.duration > time.Minute:
		return errors.New("-duration must be from 10ms to 1m")
	case o.maxWarmUp < 0 || o.maxWarmUp > 10*time.Minute:
		return errors.New("-warm-up must be from 0s to 10m")
	case o.maxBytes < 16<<20:
		return errors.New("-max-bytes must be at least 16MiB")
	case o.rate < 1 || o.loadRate < 1:
		return errors.New("-rate and -load must be positive")
	case o.rounds < 0 || o.rounds == 0 && o.profileDir == "":
		return errors.New("-rounds must be positive, or 0 with -profile")
	case o.profileDir != "" && !slices.Contains(o.systems, peer.Varve):
		return errors.New("-profile needs varve among the -systems")
	}
	return nil
}

func (o *options) selectWorkloads(pattern string, quick bool) error {
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	for _, w := range workloads {
		if !matcher.MatchString(w.Name) || quick && pattern == "" && slices.Contains(leftOutOfQuick, w) {
			continue
		}
		o.workloads = append(o.workloads, w)
		if basis, rests := basisOf[w]; rests && !o.wants(basis) {
			o.workloads = append(o.workloads, basis)
		}
	}
	if len(o.workloads) == 0 {
		return fmt.Errorf("-only %q matches none of %s", pattern, strings.Join(workloadNames(), ", "))
	}
	return nil
}

func (o *options) wants(w flow.Workload) bool { return slices.Contains(o.workloads, w) }

func (o *options) peerOptions() peer.Options {
	return peer.Options{Varve: o.varve, Java: o.java, Cache: o.cache, Pulsar: o.Pulsar}
}

// withChosenClients drops those that -clients leaves out.
func (o *options) withChosenClients(p peer.Peer) peer.Peer {
	p.Clients = slices.DeleteFunc(p.Clients, func(c peer.Client) bool {
		return slices.Contains(pulsarClients, c.Name) && !slices.Contains(o.clients, c.Name)
	})
	return p
}
