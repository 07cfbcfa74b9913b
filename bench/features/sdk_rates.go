package main

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/system"
)

// sdkTurns is how often each client publishes in a round, so that the machine's drift falls on both.
const sdkTurns = 4

// compareRates gives each client half of a measurement's time and bytes.
func (m measurement) compareRates(ctx context.Context, server *system.Server, into sample) error {
	rivals, flows, efforts := m.rivals(), map[rival]*flow.Flow{}, map[rival]*effort{}
	turns := sdkTurns * len(rivals)
	turnTime, turnMessages := m.duration/time.Duration(turns), m.maxBytes/int64(turns*m.workload.payloadBytes)
	for _, r := range rivals {
		f, err := m.openCheckedFlow(ctx, r.on(server, m.Pulsar))
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err := f.SendFlatOut(ctx, m.warmUp()/2, turnMessages/2); err != nil {
			return err
		}
		flows[r], efforts[r] = f, &effort{}
	}

	awaitProfile := m.beginProfile(ctx, server)
	for turn := range sdkTurns {
		for _, r := range harness.Rotated(rivals, turn) {
			if err := efforts[r].add(server, func() (int64, error) { return flows[r].SendFlatOut(ctx, turnTime, turnMessages) }); err != nil {
				return errors.Join(err, awaitProfile())
			}
		}
	}
	if err := awaitProfile(); err != nil {
		return err
	}

	for _, r := range rivals {
		if efforts[r].report(r, into); flows[r].Arrivals == nil {
			if err := m.readBack(ctx, r.on(server, m.Pulsar), flows[r].Sent); err != nil {
				return err
			}
		}
	}
	return nil
}

// openCheckedFlow has a live consumer, or else a subscription that keeps the messages to be read back.
func (m measurement) openCheckedFlow(ctx context.Context, server *system.Server) (*flow.Flow, error) {
	if m.workload.original().Live {
		return m.openFlow(ctx, server, message.NewArrivals(m.workload.payloadBytes, nil))
	}
	if err := m.readBack(ctx, server, 0); err != nil {
		return nil, err
	}
	return m.openFlow(ctx, server, nil)
}
