package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/swarm"
)

const (
	// longestWindDown is how long the servers have to finish what their clients have left them.
	longestWindDown = 90 * time.Second
	// A crowded broker begins to unload topics within unloadsBeginAfter of their last client.
	unloadsBeginAfter = 11 * time.Second
	watchedWhenGone   = 20 * time.Second
)

// resting is a node's state over a time in which no client does anything.
type resting struct {
	name                                string
	residentBytes, peakBytes, liveBytes float64
	cpuPercent                          float64
}

// idleStage has the broker first.
type idleStage struct {
	label  string
	span   time.Duration
	loaded float64
	nodes  []resting
}

// runIdleTopics makes topics in waves, whose clients leave.
func runIdleTopics(ctx context.Context, t *trial) (r report, err error) {
	err = t.withCluster(ctx, 1, func(ctx context.Context, c *cluster.Cluster) error {
		nodes, client, topics := nodesOf(c, c.Brokers[0]), newClient(ctx, c.URL()), numbered("idle", t.idleTopics)
		defer client.Close()
		made, err := t.timed(ctx, "create", nodes, func() error {
			for wave := range slices.Chunk(topics, swarm.Window) {
				var consumers *swarm.Consumers
				for _, s := range firstUse(client, wave, &consumers) {
					if err := s.do(); err != nil {
						return err
					}
				}
				if err := consumers.Close(); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil {
			err = harness.Sleep(ctx, min(t.idle, unloadsBeginAfter))
		}
		if err != nil {
			return err
		}
		stage, err := t.watchIdle(ctx, "no clients", nodes, t.idle)
		if err != nil {
			return err
		}
		table := idleTable(t.idleTopics, stage)
		table.Note += fmt.Sprintf(" Making them took %s s.", markdown.Number(made.seconds))
		r = report{[]markdown.Table{table}, judgeIdle(t.sizes, "a subscription", stage.nodes[0])}
		return client.Err()
	})
	return r, err
}

// runIdleConsumers keeps every topic loaded.
func runIdleConsumers(ctx context.Context, t *trial) (r report, err error) {
	err = t.withCluster(ctx, 1, func(ctx context.Context, c *cluster.Cluster) error {
		nodes, client := nodesOf(c, c.Brokers[0]), newClient(ctx, c.URL())
		defer client.Close()
		consumers, creation, err := t.createIdleTopics(ctx, client, nodes)
		if err != nil {
			return err
		}
		r.tables = append(r.tables, creation)
		attached, err := t.watchIdle(ctx, "consumers attached", nodes, t.idle)
		if err != nil {
			return err
		}
		if int(attached.loaded) != t.idleTopics {
			return fmt.Errorf("%.0f of %d topics are loaded", attached.loaded, t.idleTopics)
		}
		if _, err := t.timed(ctx, "leave", nodes, consumers.Close); err != nil {
			return err
		}
		if err := harness.Sleep(ctx, min(t.idle, unloadsBeginAfter)); err != nil {
			return err
		}
		gone, err := t.watchIdle(ctx, "consumers gone", nodes, min(t.idle, watchedWhenGone))
		if err != nil {
			return err
		}
		r.tables, r.verdicts = append(r.tables, idleTable(t.idleTopics, attached, gone)), judgeIdle(t.sizes, "a consumer", attached.nodes[0])
		return client.Err()
	})
	return r, err
}

// firstUse gives each topic a subscription and a message, which is acknowledged. Its consumers stay.
func firstUse(client *swarm.Client, topics []string, consumers **swarm.Consumers) []step {
	var producers *swarm.Producers
	return []step{
		{"create and subscribe", func() (err error) {
			*consumers, err = client.Subscribe(swarm.OnEach(topics, subscriptionName), small)
			return err
		}},
		{"open producers", func() (err error) {
			producers, err = client.OpenProducers(topics, small, inFlight)
			return err
		}},
		{"first message", func() error { return producers.Publish(int64(len(topics))) }},
		{"consume and close producers", func() error {
			c := *consumers
			c.Start()
			return inTurn(func() error { return c.Await(producers.Confirmed) }, c.SaveAcks, producers.Close)
		}},
	}
}

func (t *trial) createIdleTopics(ctx context.Context, client *swarm.Client, nodes []node) (consumers *swarm.Consumers, table markdown.Table, err error) {
	topics := numbered("idle", t.idleTopics)
	steps := firstUse(client, topics, &consumers)
	costs, err := t.timedSteps(ctx, nodes, steps...)
	table = markdown.Table{
		Title:  fmt.Sprintf("Creating %d topics with a subscription each", len(topics)),
		Header: []string{"step", "seconds", "topics/s", "broker CPU s", "bookie CPU s", "metastore CPU s"},
		Note:   fmt.Sprintf("One metastore, one bookie and one broker with `--quorum=1/1/1 %s`. The client has %d requests under way.", clusterRetention, swarm.Window),
	}
	for i, c := range costs {
		table.Add(numbers(steps[i].name, c.seconds, float64(len(topics))/c.seconds, c.cpu[0], c.cpu[1], c.cpu[2])...)
	}
	return consumers, table, err
}

func (t *trial) watchIdle(ctx context.Context, label string, nodes []node, span time.Duration) (stage idleStage, err error) {
	if err := inTurn(func() error { return harness.Sleep(ctx, t.rest) }, func() error { return t.awaitQuiet(ctx, nodes, longestWindDown) }); err != nil {
		return stage, err
	}
	stage = idleStage{label: label, span: span, nodes: make([]resting, len(nodes))}
	var c cost
	err = t.profiled(ctx, label, nodes, func() (err error) {
		c, err = measure(nodes, func() error { return sampleResident(ctx, nodes, span, stage.nodes) })
		return err
	})
	if err != nil {
		return stage, err
	}
	if stage.loaded, err = nodes[0].api.Metric(ctx, "varve_topics"); err != nil {
		return stage, err
	}
	for i, n := range nodes {
		r := &stage.nodes[i]
		r.name, r.peakBytes, r.cpuPercent, r.liveBytes = n.name, host.PeakResidentBytes(n.pid), 100*c.cpu[i]/c.seconds, math.NaN()
		if n.api != "" {
			if r.liveBytes, err = n.api.LiveBytes(ctx); err != nil {
				return stage, err
			}
		}
	}
	harness.Progress("  %s: the broker has %.0f MiB resident, and uses %.2f%% of a core", label, stage.nodes[0].residentBytes/mebibyte, stage.nodes[0].cpuPercent)
	return stage, nil
}

// sampleResident keeps the most that it sees of each node.
func sampleResident(ctx context.Context, nodes []node, span time.Duration, into []resting) error {
	const samples = 20
	for range samples {
		for i, n := range nodes {
			into[i].residentBytes = max(into[i].residentBytes, host.ResidentBytes(n.pid))
		}
		if err := harness.Sleep(ctx, span/samples); err != nil {
			return err
		}
	}
	return nil
}

func idleTable(topics int, stages ...idleStage) markdown.Table {
	t := markdown.Table{
		Title:  fmt.Sprintf("%d idle topics", topics),
		Header: []string{"process", "resident MiB", "peak MiB", "live MiB", "% of a core"},
	}
	for _, stage := range stages {
		for _, r := range stage.nodes {
			t.Add(numbers(r.name+", "+stage.label, r.residentBytes/mebibyte, r.peakBytes/mebibyte, r.liveBytes/mebibyte, r.cpuPercent)...)
		}
		t.Note += fmt.Sprintf("With %s, over %v, %.0f topics were loaded at the end.\n", stage.label, stage.span, stage.loaded)
	}
	t.Note += "Live is heap and stacks after a collection."
	return t
}

func judgeIdle(s sizes, each string, broker resting) []verdict {
	resident, cpu := broker.residentBytes/mebibyte, broker.cpuPercent
	subject, isFullSize := fmt.Sprintf("%d idle topics with %s each: ", s.idleTopics, each), s.idleTopics >= full.idleTopics
	return []verdict{
		{subject + "the broker's memory", "under 1 GiB", resident, " MiB", resident < 1024, isFullSize},
		{subject + "its CPU", "under 2% of a core", cpu, "%", cpu < 2, isFullSize && s.idle >= full.idle},
	}
}
