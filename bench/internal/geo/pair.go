// Package geo runs two standalone clusters, which reach each other only through relays.
package geo

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/child"
	"github.com/varve-io/varve/bench/internal/relay"
	"github.com/varve-io/varve/bench/internal/system"
	"github.com/varve-io/varve/bench/internal/tenant"
)

const (
	// TopicName is in the default namespace, which is the one that is linked.
	TopicName = "mirrored"
	// Topic is its full name.
	Topic = "persistent://public/default/" + TopicName
)

// Config describes both clusters.
type Config struct {
	Varve, Dir string
	Pulsar     system.PulsarSettings
	Profiling  bool
	RoundTrip  time.Duration
}

// Site is one cluster.
type Site struct {
	*system.Server
	Name string
	// The other cluster comes in through these, and the benchmark's clients do not.
	pulsarInlet, httpInlet *relay.Relay
}

// Pair has messages published in East, for West.
type Pair struct {
	East, West Site
	config     Config
}

// Start gives each cluster the Topic, with a subscription that keeps its messages. They are not yet linked.
func Start(ctx context.Context, config Config) (*Pair, error) {
	p := &Pair{East: Site{Name: "east"}, West: Site{Name: "west"}, config: config}
	for _, s := range p.sites() {
		if err := p.open(ctx, s); err != nil {
			p.Close()
			return nil, fmt.Errorf("starting %s: %w", s.Name, err)
		}
	}
	return p, nil
}

func (p *Pair) sites() []*Site { return []*Site{&p.East, &p.West} }

func (p *Pair) open(ctx context.Context, s *Site) (err error) {
	if s.pulsarInlet, err = relay.StartDelayed("", p.config.RoundTrip/2); err != nil {
		return err
	}
	if s.httpInlet, err = relay.StartDelayed("", p.config.RoundTrip/2); err != nil {
		return err
	}
	if err := p.startServer(ctx, s); err != nil {
		return err
	}
	return tenant.Admin(s.HTTPURLs).Keep(ctx, Topic)
}

func (p *Pair) startServer(ctx context.Context, s *Site) error {
	c := p.config
	server, err := system.Varve(c.Varve, c.Pulsar, c.Profiling, "--cluster", s.Name).Start(ctx, filepath.Join(c.Dir, s.Name))
	if err != nil {
		return err
	}
	s.Server = server.OnTopic(TopicName, c.Pulsar)
	s.pulsarInlet.Retarget(strings.TrimPrefix(s.PulsarURL, "pulsar://"))
	s.httpInlet.Retarget(strings.TrimPrefix(s.HTTPURLs[0], "http://"))
	return nil
}

// Close kills both clusters.
func (p *Pair) Close() {
	for _, r := range p.relays() {
		if r != nil {
			r.Close()
		}
	}
	for _, s := range p.sites() {
		if s.Server != nil {
			s.Kill()
		}
	}
}

func (p *Pair) relays() []*relay.Relay {
	return []*relay.Relay{p.East.pulsarInlet, p.East.httpInlet, p.West.pulsarInlet, p.West.httpInlet}
}

// Link replicates the default namespace both ways.
func (p *Pair) Link(ctx context.Context) error {
	return child.Run(ctx, p.config.Varve, "geo", "link", "public/default",
		"--admin-url", p.East.HTTPURLs[0], "--reach", p.East.reach(), "--to-admin-url", p.West.HTTPURLs[0], "--to-reach", p.West.reach())
}

func (s *Site) reach() string {
	return "pulsar://" + s.pulsarInlet.Address() + ",http://" + s.httpInlet.Address()
}

// Topic is the replicated one, as this cluster has it.
func (s *Site) Topic() admin.Topic {
	return admin.Topic{Broker: admin.Broker(s.HTTPURLs[0]), Name: TopicName}
}

// AwaitCaughtUp returns when West has confirmed all that East has.
func (p *Pair) AwaitCaughtUp(ctx context.Context) error {
	return p.East.Topic().AwaitLink(ctx, p.West.Name, func(l admin.Link) bool { return l.Outbound && l.BacklogEntries == 0 })
}

// CheckRelayed fails if payloads have gone around the relay, as they would if a lookup gave West's own address.
func (p *Pair) CheckRelayed(payloadBytes int64) error {
	if carried := p.West.pulsarInlet.Carried(); carried < payloadBytes {
		return fmt.Errorf("%d bytes were replicated, and only %d went through the relay", payloadBytes, carried)
	}
	return nil
}
