package main

import (
	"context"
	"errors"

	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/system"
)

// compareDrains has the stock producer fill both topics, so that only the consumers differ.
// Each then has a restarted server.
func (m measurement) compareDrains(ctx context.Context, into sample) error {
	backlog := m.backlogBytes() / int64(m.workload.payloadBytes)
	err := m.serve(ctx, func(ctx context.Context, server *system.Server) error {
		for _, r := range m.rivals() {
			if err := m.fill(ctx, server.OnTopic(string(r), m.Pulsar), backlog); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, r := range m.rivals() {
		host.SettleDisk()
		err := m.serve(ctx, func(ctx context.Context, server *system.Server) error {
			arrivals, stopConsumer, spent := message.NewArrivals(m.workload.payloadBytes, nil), func() {}, effort{}
			defer func() { stopConsumer() }()
			awaitProfile := m.beginProfile(ctx, server)
			err := spent.add(server, func() (int64, error) {
				stop, err := r.on(server, m.Pulsar).Subscribe(ctx, arrivals)
				if err != nil {
					return 0, err
				}
				stopConsumer = stop
				return backlog, arrivals.Wait(ctx, backlog)
			})
			spent.report(r, into)
			return errors.Join(err, awaitProfile())
		})
		if err != nil {
			return err
		}
	}
	return nil
}
