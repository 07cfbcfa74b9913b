//go:build chaos && linux

// Package network gives each server a host of its own, a Linux network namespace, and breaks
// the links between hosts. The test's own process is the router, and the clients' host.
package network

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

var (
	routerReady = sync.OnceValue(becomeRouter)
	lastNetwork atomic.Int32
)

// Network is one subnet. Several can be in use at once, and no address is used twice.
type Network struct {
	// Clients is where this process's connections come from.
	Clients *Host
	// Store is an address for this process to listen on. Rules tell it from the clients', but cannot throttle it.
	Store *Host

	name, subnet string
	observer     string
	hosts        []*Host

	mu       sync.Mutex
	lastRule int
	rules    map[int]Rule
}

// Host has one address.
type Host struct {
	IP string
	// link names both its namespace and the router's end of its cable. The clients and the store have none.
	link string
}

// New returns a network with no hosts but the clients' and the store's.
func New() (*Network, error) {
	if err := routerReady(); err != nil {
		return nil, err
	}
	number := lastNetwork.Add(1)
	n := &Network{name: fmt.Sprint("net", number), subnet: fmt.Sprintf("10.%d.%d.", number/256, number%256), rules: map[int]Rule{}}
	n.Clients, n.observer, n.Store = &Host{IP: n.subnet + "1"}, n.subnet+"2", &Host{IP: n.subnet + "3"}
	if err := ip("address add "+n.Clients.IP+" dev lo", "address add "+n.observer+" dev lo", "address add "+n.Store.IP+" dev lo"); err != nil {
		return nil, err
	}
	return n, n.createFilter()
}

// AddHost is not safe for concurrent use.
func (n *Network) AddHost() (*Host, error) {
	number := 10 + len(n.hosts)
	h := &Host{IP: fmt.Sprint(n.subnet, number), link: fmt.Sprint(n.name, "h", number)}
	n.hosts = append(n.hosts, h)
	if err := ip(
		"netns add "+h.link,
		"link add name "+h.link+" type veth peer name eth0 netns "+h.link,
		"link set "+h.link+" up",
		"route add "+h.IP+" dev "+h.link+" src "+n.Clients.IP,
	); err != nil {
		return nil, err
	}
	return h, errors.Join(
		run(h.Command("ip", "-batch", "-"), "link set lo up", "address add "+h.IP+" dev eth0", "link set eth0 up", "route add default via "+n.Clients.IP+" dev eth0 onlink"),
		run(h.Command("tc", "-batch", "-"), "qdisc add dev eth0 root handle 1: htb"),
		run(exec.Command("tc", "-batch", "-"), "qdisc add dev "+h.link+" root handle 1: htb"),
	)
}

// Observer dials from an address that no rule touches.
func (n *Network) Observer() *net.Dialer {
	return &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(n.observer)}}
}

// Close removes the hosts, whose processes must have ended.
func (n *Network) Close() error {
	commands := []string{"address del " + n.Clients.IP + "/32 dev lo", "address del " + n.observer + "/32 dev lo", "address del " + n.Store.IP + "/32 dev lo"}
	for _, h := range n.hosts {
		commands = append(commands, "link del "+h.link, "netns del "+h.link)
	}
	return errors.Join(nft("delete table ip "+n.name), ip(commands...))
}

// Command runs a program on the host. Its process is the program's own, and takes its signals.
func (h *Host) Command(program string, args ...string) *exec.Cmd {
	return exec.Command("ip", append([]string{"netns", "exec", h.link, program}, args...)...)
}

// Address is host:port.
func (h *Host) Address(port int) string { return net.JoinHostPort(h.IP, strconv.Itoa(port)) }

func ip(commands ...string) error  { return run(exec.Command("ip", "-batch", "-"), commands...) }
func nft(commands ...string) error { return run(exec.Command("nft", "-f", "-"), commands...) }

func run(tool *exec.Cmd, commands ...string) error {
	script := strings.Join(commands, "\n") + "\n"
	tool.Stdin = strings.NewReader(script)
	if output, err := tool.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s\nit was given:\n%s", tool, err, output, script)
	}
	return nil
}
