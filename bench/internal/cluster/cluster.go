// Package cluster runs each of Varve's roles as processes on loopback, and makes them fail.
package cluster

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/varve-io/varve/bench/internal/relay"
)

const metastoreCount, brokerCount = 3, 2

// Layout is what differs between clusters. Every other setting is Varve's default.
type Layout struct {
	Bookies int
	// Quorum is empty for the default.
	Quorum string
	// Severable puts the brokers behind relays, which CutOff needs. Other clusters go
	// without, because a relay would hide that a dead broker refuses connections.
	Severable bool
	// Minimal has one metastore and one broker, for what concerns only bookies.
	Minimal bool
}

func (l Layout) count(usual int) int {
	if l.Minimal {
		return 1
	}
	return usual
}

// Config describes a cluster to start.
type Config struct {
	Layout
	Binary, Dir string
	// BookieFlags and BrokerFlags change defaults.
	BookieFlags, BrokerFlags []string
	// LogOf, if set, says where a node's log goes.
	LogOf func(node string) (io.Writer, error)
}

// Cluster is not safe for concurrent use.
type Cluster struct {
	Bookies []*Bookie
	Brokers []*Broker

	config    Config
	ports     *ports
	metastore []*Node
	etcd      []string
	relays    []*relay.Relay
	// intact ends when a node crashes, with the reason as its cause.
	intact  context.Context
	onCrash context.CancelCauseFunc
}

// Start returns once every node is ready. They are killed when ctx ends.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{config: config, ports: newPorts()}
	c.intact, c.onCrash = context.WithCancelCause(context.Background())
	for _, start := range []func(context.Context) error{c.startMetastore, c.startBookies, c.startBrokers} {
		if err := start(ctx); err != nil {
			c.Kill()
			return nil, err
		}
	}
	return c, nil
}

// URL names every broker that runs.
func (c *Cluster) URL() string {
	var addresses []string
	for _, b := range c.Brokers {
		if b.process != nil {
			addresses = append(addresses, b.advertised)
		}
	}
	return "pulsar://" + strings.Join(addresses, ",")
}

// Metastore is the members of etcd.
func (c *Cluster) Metastore() []*Node { return c.metastore }

// BrokersAndBookies has the brokers first.
func (c *Cluster) BrokersAndBookies() []*Node { return append(c.brokerNodes(), c.bookieNodes()...) }

func (c *Cluster) bookieNodes() (nodes []*Node) {
	for _, b := range c.Bookies {
		nodes = append(nodes, b.Node)
	}
	return nodes
}

func (c *Cluster) brokerNodes() (nodes []*Node) {
	for _, b := range c.Brokers {
		nodes = append(nodes, b.Node)
	}
	return nodes
}

func (c *Cluster) nodes() []*Node { return slices.Concat(c.BrokersAndBookies(), c.metastore) }

// PIDs are those of the nodes that run.
func (c *Cluster) PIDs() (pids []int) {
	for _, n := range c.nodes() {
		if n.process != nil {
			pids = append(pids, n.process.PIDs()...)
		}
	}
	return pids
}

// WhileAlive derives a context that also ends when a node exits without being told to.
func (c *Cluster) WhileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.intact, func() { cancel(context.Cause(c.intact)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Stop asks the brokers and bookies for a clean exit, and reports anything else. The
// metastore is killed, or its leader would wait to hand over to a member that is leaving too.
func (c *Cluster) Stop() (err error) {
	defer c.Kill()
	for _, n := range c.BrokersAndBookies() {
		err = errors.Join(err, n.Stop())
	}
	return err
}

// Kill returns once every node is gone.
func (c *Cluster) Kill() {
	for _, n := range c.nodes() {
		n.Kill()
	}
	for _, r := range c.relays {
		r.Close()
	}
}
