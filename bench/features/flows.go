package main

import (
	"context"
	"math"

	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/system"
)

// openBacklog subscribes first, so that no server is free to drop the messages.
func (m measurement) openBacklog(ctx context.Context, server *system.Server) (*flow.Flow, error) {
	stop, err := server.Subscribe(ctx, message.NewArrivals(m.workload.payloadBytes, nil))
	if err != nil {
		return nil, err
	}
	stop()
	return m.openFlow(ctx, server, nil)
}

func (m measurement) fill(ctx context.Context, server *system.Server, messages int64) error {
	f, err := m.openBacklog(ctx, server)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.SendFlatOut(ctx, math.MaxInt64, messages)
	return err
}

// readBack subscribes, and returns nil once just so many messages have arrived.
func (m measurement) readBack(ctx context.Context, server *system.Server, sent int64) error {
	arrivals := message.NewArrivals(m.workload.payloadBytes, nil)
	stop, err := server.Subscribe(ctx, arrivals)
	if err != nil {
		return err
	}
	defer stop()
	return arrivals.Wait(ctx, sent)
}

func (m measurement) openFlow(ctx context.Context, server *system.Server, arrivals *message.Arrivals) (*flow.Flow, error) {
	return flow.Open(ctx, server, m.workload.payloadBytes, m.mode, arrivals)
}
