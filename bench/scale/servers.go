package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/system"
)

// node is one server process.
type node struct {
	name string
	pid  int
	// api is empty for a metastore.
	api admin.Broker
}

type standalone struct {
	*system.Server
	node
	dir string
}

func (s standalone) nodes() []node { return []node{s.node} }

// withStandalone runs use on a server with its data under a name, where a later one finds it. It then kills what use has not stopped.
func (t *trial) withStandalone(ctx context.Context, data string, flags []string, use func(context.Context, standalone) error) error {
	dir := filepath.Join(t.scratch, data)
	server, err := system.Varve(t.varve, system.PulsarSettings{}, true, slices.Concat(flags, t.brokerFlags)...).Start(ctx, dir)
	if err != nil {
		return err
	}
	defer server.Kill()
	s := standalone{server, node{"standalone", server.PIDs()[0], admin.Broker(server.HTTPURLs[0])}, dir}
	return whileAlive(ctx, server, func(ctx context.Context) error { return use(ctx, s) })
}

// withStopped is withStandalone with a clean stop afterwards.
func (t *trial) withStopped(ctx context.Context, data string, use func(context.Context, standalone) error) error {
	return t.withStandalone(ctx, data, nil, func(ctx context.Context, s standalone) error {
		if err := use(ctx, s); err != nil {
			return err
		}
		return s.Stop()
	})
}

func whileAlive(ctx context.Context, processes system.Processes, use func(context.Context) error) error {
	ctx, cancel := processes.WhileAlive(ctx)
	defer cancel()
	err := use(ctx)
	if crash := context.Cause(ctx); err != nil && !errors.Is(err, crash) {
		return errors.Join(err, crash)
	}
	return err
}

// clusterRetention is standalone's. Without it a topic could not be read back, nor be idle
// before its ledger had been closed and deleted, half a minute after its last message.
const clusterRetention = "--retention=10GiB"

// withCluster starts one metastore, some bookies and one broker. A single bookie means a quorum of 1/1/1.
func (t *trial) withCluster(ctx context.Context, bookies int, use func(context.Context, *cluster.Cluster) error) (err error) {
	config := cluster.Config{
		Layout: cluster.Layout{Bookies: bookies, Minimal: true}, Binary: t.varve,
		BrokerFlags: append([]string{"--pprof", clusterRetention}, t.brokerFlags...), BookieFlags: append([]string{"--pprof"}, t.bookieFlags...),
	}
	if bookies == 1 {
		config.Quorum = "1/1/1"
	}
	if config.Dir, err = os.MkdirTemp(t.scratch, "cluster-"); err != nil {
		return err
	}
	var logs []*os.File
	defer func() {
		for _, log := range logs {
			err = errors.Join(err, log.Close())
		}
	}()
	if t.profileDir != "" {
		config.LogOf = func(node string) (io.Writer, error) {
			log, err := t.createBesideProfiles(node, ".log")
			if err == nil {
				logs = append(logs, log)
			}
			return log, err
		}
	}
	c, err := cluster.Start(ctx, config)
	if err != nil {
		return err
	}
	defer c.Kill()
	return whileAlive(ctx, c, func(ctx context.Context) error { return use(ctx, c) })
}

// nodesOf has one of the brokers first, then the bookies, and last the metastore.
func nodesOf(c *cluster.Cluster, broker *cluster.Broker) []node {
	nodes := []node{{broker.Name, broker.PID(), admin.Broker(broker.HTTPURL())}}
	for _, b := range c.Bookies {
		nodes = append(nodes, node{b.Name, b.PID(), admin.Broker(b.HTTPURL())})
	}
	metastore := c.Metastore()[0]
	return append(nodes, node{name: metastore.Name, pid: metastore.PID()})
}
