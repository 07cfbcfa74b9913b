package sandbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/varve-io/varve/internal/testkit"
)

// Zone gives the addresses that a name has now.
type Zone func(name string) []netip.Addr

// Network leads nowhere but to its containers and to the test, which is at Gateway and is their name server.
type Network struct {
	Gateway          netip.Addr
	name, resolvConf string

	mu    sync.Mutex
	last  netip.Addr
	zones []Zone
}

// NewNetwork also answers this process's lookups until the test ends, so there is one at a time.
func NewNetwork(t testing.TB, subnet string) *Network {
	t.Helper()
	gateway := netip.MustParsePrefix(subnet).Addr().Next()
	n := &Network{Gateway: gateway, last: gateway, name: "varve-test-" + rand.Text()}
	Run(t, "docker", "network", "create", "--internal", "--subnet", subnet, "--gateway", gateway.String(), n.name)
	t.Cleanup(func() { Run(t, "docker", "network", "rm", n.name) })
	n.resolvConf = testkit.WriteFile(t, fmt.Appendf(nil, "nameserver %s\n", gateway))
	testkit.Must(t, os.Chmod(n.resolvConf, 0o644))

	socket, err := net.ListenPacket("udp", net.JoinHostPort(gateway.String(), "53"))
	testkit.Must(t, err)
	go n.serveNames(socket)
	usual := net.DefaultResolver
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", socket.LocalAddr().String())
	}}
	t.Cleanup(func() {
		net.DefaultResolver = usual
		_ = socket.Close()
	})
	return n
}

// Attach returns an address that has never been used, and the options that give it to a container.
func (n *Network) Attach() (netip.Addr, []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.last = n.last.Next()
	return n.last, []string{"--network", n.name, "--ip", n.last.String(), n.NameServer()}
}

// NameServer is the option that a container needs if it shares another's address.
func (n *Network) NameServer() string { return "--volume=" + n.resolvConf + ":/etc/resolv.conf:ro" }

// Serve adds names.
func (n *Network) Serve(zone Zone) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.zones = append(n.zones, zone)
}

func (n *Network) serveNames(socket net.PacketConn) {
	for packet := make([]byte, 1500); ; {
		size, asker, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		if reply, err := n.answer(query.ID, query.Questions[0]).Pack(); err == nil {
			_, _ = socket.WriteTo(reply, asker) // The asker tries again.
		}
	}
}

func (n *Network) answer(id uint16, question dnsmessage.Question) *dnsmessage.Message {
	n.mu.Lock()
	defer n.mu.Unlock()
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: id, Response: true, Authoritative: true, RCode: dnsmessage.RCodeNameError},
		Questions: []dnsmessage.Question{question},
	}
	for _, zone := range n.zones {
		for _, address := range zone(strings.TrimSuffix(question.Name.String(), ".")) {
			if reply.RCode = dnsmessage.RCodeSuccess; question.Type == dnsmessage.TypeA {
				reply.Answers = append(reply.Answers, dnsmessage.Resource{
					Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: &dnsmessage.AResource{A: address.As4()},
				})
			}
		}
	}
	return reply
}
