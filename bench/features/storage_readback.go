package main

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/bench/internal/cluster"
)

// readFrom checks the first messages of a topic that has been unloaded, and fails unless one bookie served them all.
func (d depot) readFrom(ctx context.Context, b *cluster.Bookie, topic string, messages int64) error {
	before, err := bookieMetric(ctx, b, "read_bytes_total")
	if err != nil {
		return err
	}
	if err := d.on(topic).ReadFirst(ctx, messages, d.workload.payloadBytes); err != nil {
		return fmt.Errorf("reading %s back from %s: %w", topic, b.Name, err)
	}
	after, err := bookieMetric(ctx, b, "read_bytes_total")
	if bytes := float64(messages) * float64(d.workload.payloadBytes); err == nil && after-before < bytes {
		err = fmt.Errorf("%s served only %.0f of the %.0f bytes of %s", b.Name, after-before, bytes, topic)
	}
	return err
}

// readFromOnlyBookie is readFrom for a topic that may still be cached.
func (d depot) readFromOnlyBookie(ctx context.Context, topic string, messages int64) error {
	if err := d.topic(topic).Unload(ctx); err != nil {
		return err
	}
	return d.readFrom(ctx, d.Bookies[0], topic, messages)
}
