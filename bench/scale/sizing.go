package main

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/swarm"
	"github.com/varve-io/varve/internal/units"
)

// runCosts finds what a byte, a topic, a ledger, a subscription and a connection cost each role. It judges nothing.
func runCosts(ctx context.Context, t *trial) (r report, err error) {
	// Each has a new cluster, so that the garbage of traffic is not in the memory of topics.
	for _, find := range []func(context.Context, *cluster.Cluster) (markdown.Table, error){t.costOfBytes, t.costOfThings} {
		err := t.withCluster(ctx, 1, func(ctx context.Context, c *cluster.Cluster) error {
			table, err := find(ctx, c)
			r.tables = append(r.tables, table)
			return err
		})
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

func (t *trial) costOfBytes(ctx context.Context, c *cluster.Cluster) (markdown.Table, error) {
	table := markdown.Table{
		Title: "CPU seconds per GB, by role", Header: []string{"traffic", "MB/s", "broker", "bookie", "metastore"},
		Note: fmt.Sprintf("One topic of %v and one copy, with `--quorum=1/1/1 %s`. Reads are from the bookie's disk.", units.Size(t.backlog/4), clusterRetention),
	}
	nodes, client := nodesOf(c, c.Brokers[0]), newClient(ctx, c.URL())
	defer client.Close()
	for _, shape := range []swarm.Shape{largeBatches, unbatched} {
		b := backlog{shape, []string{fmt.Sprint("bytes-", shape.Messages)}, t.backlog / 4 / shape.Bytes()}
		gigabytes := float64(b.bytesEach()) / 1e9
		add := func(what string, part func() error) error {
			spent, err := t.timed(ctx, fmt.Sprint(what, " ", units.Size(shape.Bytes())), nodes, part)
			if err != nil {
				return err
			}
			// The bookie's index follows a write, and is part of its cost.
			later, err := measure(nodes, func() error { return t.awaitQuiet(ctx, nodes, briefly) })
			perGigabyte := func(node int) float64 { return (spent.cpu[node] + later.cpu[node]) / gigabytes }
			table.Add(numbers(what+", "+describe(shape), 1e3*gigabytes/spent.seconds, perGigabyte(0), perGigabyte(1), perGigabyte(2))...)
			return err
		}
		if err := add("written", func() error { return fill(ctx, c.URL(), b.topics, shape, b.entriesEach) }); err != nil {
			return table, err
		}
		// A broker caches nothing of a topic that has no consumer.
		consumers, err := client.Subscribe(swarm.OnEach(b.topics, subscriptionName), shape)
		if err != nil {
			return table, err
		}
		if err := host.Evict(c.Bookies[0].Dir); err != nil {
			return table, err
		}
		err = readsFrom(ctx, nodes[1], b.bytesEach(), func() error {
			return add("read", func() error {
				consumers.Start()
				return consumers.Await(fromEach(b.messagesEach()))
			})
		})
		if err != nil {
			return table, err
		}
	}
	return table, nil
}

// readsFrom fails unless a bookie serves nearly so many bytes during a part.
func readsFrom(ctx context.Context, bookie node, bytes int64, part func() error) error {
	const metric = "varve_bookie_read_bytes_total"
	before, err := bookie.api.Metric(ctx, metric)
	if err != nil {
		return err
	}
	if err := part(); err != nil {
		return err
	}
	after, err := bookie.api.Metric(ctx, metric)
	if err == nil && after-before < coldShare*float64(bytes) {
		err = fmt.Errorf("the bookie served only %.0f of %d bytes", after-before, bytes)
	}
	return err
}

func (t *trial) costOfThings(ctx context.Context, c *cluster.Cluster) (markdown.Table, error) {
	table := markdown.Table{
		Title:  "Bytes for each thing, by role",
		Header: []string{"thing", "broker, live", "bookie, live", "etcd's records", "etcd in use"},
		Note: fmt.Sprintf("Each row adds %d to those above it. Live is heap and stacks after a collection. What etcd has in use includes revisions that it has yet to compact.",
			t.costUnits),
	}
	nodes, topics := nodesOf(c, c.Brokers[0]), numbered("thing", t.costUnits)
	client, crowd := newClient(ctx, c.URL()), swarm.New(ctx, swarm.Config{URL: c.URL(), Connections: t.costUnits})
	defer client.Close()
	defer crowd.Close()
	subscribe := func(name string) func() error {
		return func() error {
			consumers, err := client.Subscribe(swarm.OnEach(topics, name), small)
			if err != nil {
				return err
			}
			consumers.Start()
			return inTurn(func() error { return consumers.Await(fromEach(1)) }, consumers.SaveAcks)
		}
	}
	// What a first burst of requests leaves behind is not the cost of a topic.
	if err := fill(ctx, c.URL(), numbered("warm-up", t.costUnits), small, 1); err != nil {
		return table, err
	}
	before, err := t.sizesOf(ctx, nodes)
	if err != nil {
		return table, err
	}
	for _, s := range []step{
		{"a loaded topic", func() error { return fill(ctx, c.URL(), topics, small, 0) }},
		{"an open ledger", func() error { return fill(ctx, c.URL(), topics, small, 1) }},
		{"a first subscription with its consumer and state ledger", subscribe("first")},
		{"a further subscription with its consumer", subscribe("second")},
		{"a connection", crowd.Connect},
	} {
		if _, err := t.timed(ctx, s.name, nodes, s.do); err != nil {
			return table, err
		}
		after, err := t.sizesOf(ctx, nodes)
		if err != nil {
			return table, err
		}
		each := make([]float64, len(after))
		for i := range each {
			each[i] = (after[i] - before[i]) / float64(t.costUnits)
		}
		table.Add(numbers(s.name, each...)...)
		before = after
	}
	return table, nil
}

// sizesOf is in the order of the table's columns. Resident memory is left out: it moves more with the collector than with a row.
func (t *trial) sizesOf(ctx context.Context, nodes []node) (sizes []float64, err error) {
	if err := t.awaitQuiet(ctx, nodes, briefly); err != nil {
		return nil, err
	}
	for _, n := range nodes[:2] {
		live, err := n.api.LiveBytes(ctx)
		if err != nil {
			return nil, err
		}
		sizes = append(sizes, live)
	}
	records, err := nodes[0].api.RecordBytes(ctx)
	if err != nil {
		return nil, err
	}
	inUse, err := nodes[0].api.MetastoreBytes(ctx)
	return append(sizes, records, inUse), err
}
