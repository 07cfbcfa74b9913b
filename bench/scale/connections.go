package main

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/swarm"
)

const (
	// sharedTopics are loaded beforehand, so that they do not count as the connections'.
	sharedTopics = 100

	afterHandshake = "after the handshake"
	afterMessage   = "with a producer that has sent a message"

	residentEach, liveEach  = " resident", " live"
	goroutinesEach, tookAll = " goroutines", " seconds"
)

// footprint is a server's memory once it is quiet.
type footprint struct{ resident, live, goroutines float64 }

// footprintOf reads resident memory first, since finding what is live collects garbage.
func footprintOf(ctx context.Context, n node) (f footprint, err error) {
	f.resident = host.ResidentBytes(n.pid)
	if f.goroutines, err = n.api.Metric(ctx, "go_goroutines"); err == nil {
		f.live, err = n.api.LiveBytes(ctx)
	}
	return f, err
}

func runConnections(ctx context.Context, t *trial) (report, error) {
	f, states := figures{}, []string{afterHandshake, afterMessage}
	for round := range t.rounds {
		// Each state has a new server, whose garbage nobody has collected for it.
		for i, state := range states {
			err := t.withStandalone(ctx, fmt.Sprintf("data-%d-%d", round, i), nil, func(ctx context.Context, s standalone) error {
				return t.openConnections(ctx, s, state, f)
			})
			if err != nil {
				return report{}, err
			}
		}
	}
	r := report{tables: []markdown.Table{{
		Title:  fmt.Sprintf("%d idle connections", t.connections),
		Header: []string{"state", "resident KiB each", "live KiB each", "goroutines each", "seconds to get there"},
		Note:   "Live is heap and stacks after a collection. The kernel's memory for sockets is in neither.",
	}}}
	for _, state := range states {
		r.tables[0].Add(f.row(state, state+residentEach, state+liveEach, state+goroutinesEach, state+tookAll)...)
		each := stats.Median(f[state+residentEach])
		r.verdicts = append(r.verdicts, verdict{fmt.Sprintf("%d idle connections, %s", t.connections, state), "under 40 KiB each", each, " KiB", each < 40, t.connections >= full.connections})
	}
	return r, nil
}

func (t *trial) openConnections(ctx context.Context, s standalone, state string, f figures) error {
	shared := numbered("shared", min(sharedTopics, t.connections))
	if err := inTurn(func() error { return fill(ctx, s.PulsarURL, shared, unbatched, 1) }, func() error { return t.awaitQuiet(ctx, s.nodes(), briefly) }); err != nil {
		return err
	}
	before, err := footprintOf(ctx, s.node)
	if err != nil {
		return err
	}
	client := swarm.New(ctx, swarm.Config{URL: s.PulsarURL, Connections: t.connections})
	defer client.Close()
	part := step{"connect", client.Connect}
	if state == afterMessage {
		part = step{"connect and send", func() error {
			return inTurn(client.Connect, func() error { return sendOneEach(client, t.connections, shared) })
		}}
	}
	c, err := t.timed(ctx, part.name, s.nodes(), part.do)
	if err != nil {
		return err
	}
	if err := t.awaitQuiet(ctx, s.nodes(), briefly); err != nil {
		return err
	}
	after, err := footprintOf(ctx, s.node)
	if err != nil {
		return err
	}
	count := float64(t.connections)
	f.add(state+residentEach, (after.resident-before.resident)/count/kibibyte)
	f.add(state+liveEach, (after.live-before.live)/count/kibibyte)
	f.add(state+goroutinesEach, (after.goroutines-before.goroutines)/count)
	f.add(state+tookAll, c.seconds)
	open, err := s.api.Metric(ctx, "varve_pulsar_connections")
	if err == nil && open < count {
		err = fmt.Errorf("the server has %.0f of %d connections", open, t.connections)
	}
	return err
}

// sendOneEach leaves a producer on every connection.
func sendOneEach(client *swarm.Client, connections int, shared []string) error {
	topics := make([]string, connections)
	for i := range topics {
		topics[i] = shared[i%len(shared)]
	}
	producers, err := client.OpenProducers(topics, unbatched, inFlight)
	if err != nil {
		return err
	}
	return producers.Publish(int64(connections))
}
