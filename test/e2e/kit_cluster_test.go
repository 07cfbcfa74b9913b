package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/pulsartest"
)

// cluster is every role as a process of its own: etcd, three bookies and two brokers.
type cluster struct {
	t       *testing.T
	etcd    []string
	members []*process
	bookies []*bookieProcess
	brokers []*server
}

type bookieProcess struct {
	*process
	dir, address string
}

// startCluster returns once every broker sees all the others.
func startCluster(t *testing.T, members int, brokerFlags ...string) *cluster {
	inParallel(t)
	return startAnotherCluster(t, members, brokerFlags...)
}

func startAnotherCluster(t *testing.T, members int, brokerFlags ...string) *cluster {
	c := launchCluster(t, members, brokerFlags...)
	for _, b := range c.brokers {
		b.awaitStatus("Brokers up: 2. Bookies up: 3 of 3. Healthy.")
	}
	return c
}

// launchCluster starts the roles in the worst order: etcd comes last.
func launchCluster(t *testing.T, members int, brokerFlags ...string) *cluster {
	c := &cluster{t: t}
	var peers []string
	for range members {
		c.etcd, peers = append(c.etcd, freeAddress(t)), append(peers, freeAddress(t))
	}
	for i := range members {
		c.members = append(c.members, newMember(t, c.etcd[i], peers[i], peers))
	}
	for range 3 {
		c.newRackedBookie()
	}
	c.brokers = []*server{c.newBroker(brokerFlags...), c.newBroker(brokerFlags...)}

	all := slices.Concat([]*process{c.brokers[0].process, c.brokers[1].process, c.bookies[0].process, c.bookies[1].process, c.bookies[2].process}, c.members)
	for _, p := range all {
		p.launch()
	}
	for _, p := range all[:len(all)-members] {
		p.awaitBanner(readyPattern)
	}
	return c
}

var stockEtcd = flag.String("etcd", "", "the path of a stock etcd, to run in place of varve metastore")

func newMember(t *testing.T, listen, peer string, peers []string) *process {
	args := []string{"metastore", "--data-dir", t.TempDir(), "--listen-addr", listen, "--peer-addr", peer, "--members", strings.Join(peers, ",")}
	if *stockEtcd != "" {
		var initial []string
		for _, other := range peers {
			initial = append(initial, other+"=http://"+other)
		}
		args = []string{
			"--name", peer, "--data-dir", t.TempDir(), "--listen-client-urls", "http://" + listen, "--advertise-client-urls", "http://" + listen,
			"--listen-peer-urls", "http://" + peer, "--initial-advertise-peer-urls", "http://" + peer, "--initial-cluster", strings.Join(initial, ","),
		}
	}
	member := newProcess(t, func() []string { return args })
	member.program = *stockEtcd
	return member
}

func (c *cluster) newBookie(flags ...string) *bookieProcess {
	b := &bookieProcess{dir: c.t.TempDir(), address: freeAddress(c.t)}
	b.process = newProcess(c.t, func() []string {
		return append([]string{"bookie", "--etcd", strings.Join(c.etcd, ","), "--data-dir", b.dir, "--listen-addr", b.address, "--http-addr", anyPort}, flags...)
	})
	return b
}

// newRackedBookie has a rack of its own.
func (c *cluster) newRackedBookie() *bookieProcess {
	b := c.newBookie("--rack", fmt.Sprint("rack", len(c.bookies)))
	c.bookies = append(c.bookies, b)
	return b
}

func (c *cluster) newBroker(flags ...string) *server {
	b := &server{pulsar: freeAddress(c.t), http: freeAddress(c.t), grpc: freeAddress(c.t)}
	b.process = newProcess(c.t, func() []string {
		return append([]string{"broker", "--etcd", strings.Join(c.etcd, ","), "--pulsar-addr", b.pulsar, "--http-addr", b.http, "--grpc-addr", b.grpc, "--retention", "forever"}, flags...)
	})
	return b
}

func (c *cluster) client() pulsartest.Client {
	return pulsartest.Connect(c.t, pulsar.ClientOptions{URL: c.brokers[0].url() + "," + c.brokers[1].pulsar})
}

// owner needs both brokers to be running.
func (c *cluster) owner(topic string) (owner, other *server) {
	if c.brokers[0].lookup(topic) == c.brokers[0].url() {
		return c.brokers[0], c.brokers[1]
	}
	return c.brokers[1], c.brokers[0]
}

func (s *server) awaitStatus(text string) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprintf("the status says %q", text), func() bool { return strings.Contains(s.cli("", "cluster", "status"), text) })
}
