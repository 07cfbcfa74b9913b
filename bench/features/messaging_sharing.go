package main

import (
	"context"
	"fmt"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/system"
)

const sharingConsumers = 10

type subscriptionType struct {
	rate      metric
	kind      pulsar.SubscriptionType
	consumers int
}

var subscriptionTypes = []subscriptionType{
	{exclusiveRate, pulsar.Exclusive, 1}, {sharedRate, pulsar.Shared, sharingConsumers}, {keySharedRate, pulsar.KeyShared, sharingConsumers},
}

// measureSharing has each type drain the same backlog. A live producer would hold them all to its own rate.
func (m measurement) measureSharing(ctx context.Context) error {
	backlog := system.Traffic{Messages: m.entries / 40, PayloadBytes: m.workload.payloadBytes, Batched: m.workload.batched}
	if backlog.Batched {
		backlog.Messages = m.entries / 8
	}
	return m.serve(ctx, func(ctx context.Context, server *system.Server) error {
		if err := system.NewMessaging(server, m.Pulsar).Publish(ctx, backlog); err != nil {
			return err
		}
		for round := range m.rounds {
			rates := sample{}
			for _, t := range harness.Rotated(subscriptionTypes, round) {
				group := system.Group{Subscription: fmt.Sprint("type", t.kind, "-round", round), Type: t.kind, Consumers: t.consumers}
				drained := sample{}
				if err := m.drainWith(ctx, server, group, backlog.Messages, drained); err != nil {
					return fmt.Errorf("%s: %w", t.rate, err)
				}
				rates[t.rate] = drained[messagesPerSecond]
			}
			rates[sharedPercent] = 100 * rates[sharedRate] / rates[exclusiveRate]
			rates[keySharedPercent] = 100 * rates[keySharedRate] / rates[exclusiveRate]
			m.record(rates)
		}
		return nil
	})
}

func (m measurement) drainWith(ctx context.Context, server *system.Server, group system.Group, backlog int64, into sample) error {
	tally, stopConsumers := message.NewTally(m.workload.payloadBytes, backlog, group.Type != pulsar.Shared), func() {}
	defer func() { stopConsumers() }()
	return m.timed(ctx, server, into, func() (int64, error) {
		stop, err := system.NewMessaging(server, m.Pulsar).Join(ctx, group, tally)
		if err != nil {
			return 0, err
		}
		stopConsumers = stop
		return backlog, tally.Wait(ctx)
	})
}
