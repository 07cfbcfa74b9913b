package cluster

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
)

// anyPort is for the addresses that nothing here connects to.
const anyPort = "127.0.0.1:0"

func (c *Cluster) newNode(role string, index int, flags ...string) (n *Node, err error) {
	n = &Node{
		Name: fmt.Sprintf("%s-%d", role, index+1), binary: c.config.Binary,
		args: append([]string{role}, flags...), log: io.Discard, onCrash: c.onCrash,
	}
	if role != "broker" {
		n.args = append(n.args, "--data-dir", filepath.Join(c.config.Dir, n.Name))
	}
	if c.config.LogOf != nil {
		n.log, err = c.config.LogOf(n.Name)
	}
	return n, err
}

func (c *Cluster) startMetastore(ctx context.Context) error {
	peers, err := c.ports.take(metastoreCount)
	if err != nil {
		return err
	}
	if c.etcd, err = c.ports.take(metastoreCount); err != nil {
		return err
	}
	for i, peer := range peers {
		n, err := c.newNode("metastore", i, "--listen-addr", c.etcd[i], "--peer-addr", peer, "--members", strings.Join(peers, ","))
		if err != nil {
			return err
		}
		c.metastore = append(c.metastore, n)
	}
	return startTogether(ctx, c.metastore)
}

func (c *Cluster) startBookies(ctx context.Context) error {
	addresses, err := c.ports.take(c.config.Bookies)
	if err != nil {
		return err
	}
	for i, address := range addresses {
		n, err := c.newNode("bookie", i, "--etcd", strings.Join(c.etcd, ","), "--listen-addr", address, "--http-addr", anyPort)
		if err != nil {
			return err
		}
		c.Bookies = append(c.Bookies, n)
	}
	return startTogether(ctx, c.Bookies)
}

func (c *Cluster) startBrokers(ctx context.Context) error {
	for i := range brokerCount {
		b, err := c.newBroker(i)
		if err != nil {
			return err
		}
		c.Brokers = append(c.Brokers, b)
	}
	return startTogether(ctx, c.brokerNodes())
}

func (c *Cluster) newBroker(index int) (*Broker, error) {
	addresses, err := c.ports.take(2)
	if err != nil {
		return nil, err
	}
	b, etcd := &Broker{advertised: addresses[0], http: addresses[1]}, c.etcd
	flags := []string{"--pulsar-addr", b.advertised, "--http-addr", b.http, "--grpc-addr", anyPort}
	if c.config.Quorum != "" {
		flags = append(flags, "--quorum", c.config.Quorum)
	}
	if c.config.Severable {
		if b.links, err = c.startLinks(b.advertised, b.http); err != nil {
			return nil, err
		}
		b.advertised, etcd = b.links.fromClients.Address(), b.links.etcdAddresses()
		flags = append(flags, "--advertised-pulsar-addr", b.advertised, "--advertised-http-addr", b.links.fromPeer.Address())
	}
	b.Node, err = c.newNode("broker", index, append(flags, "--etcd", strings.Join(etcd, ","))...)
	return b, err
}
