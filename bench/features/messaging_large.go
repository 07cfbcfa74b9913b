package main

import (
	"context"
	"fmt"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/system"
)

const largeTopicName = "large"

// measureLargeTopic fills one topic for seeks and holes, which is also what a delayed one is compared with.
func (m measurement) measureLargeTopic(ctx context.Context) error {
	var undelayed footprint
	err := harness.InFreshDir(m.dataDir, func(dir string) (err error) {
		plain := m
		plain.dataDir = dir
		var topic *lean.Filled
		if topic, undelayed, err = plain.fillAndReload(ctx, false); err != nil {
			return err
		}
		for round := range m.rounds {
			if err := plain.measureSeeks(ctx, topic); err != nil {
				return fmt.Errorf("seeking: %w", err)
			}
			if err := plain.measureHoles(ctx, topic, round); err != nil {
				return fmt.Errorf("with holes: %w", err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := m.measureDelayed(ctx, undelayed); err != nil {
		return fmt.Errorf("with delays: %w", err)
	}
	return nil
}

// onLargeTopic runs a server with one lean connection, which began to be made at asked.
func (m measurement) onLargeTopic(ctx context.Context, use func(ctx context.Context, server *system.Server, conn *lean.Conn, asked time.Time) error) error {
	return m.serve(ctx, func(ctx context.Context, server *system.Server) error {
		asked := time.Now()
		conn, err := lean.Dial(ctx, server.PulsarURL, largeTopicName)
		if err != nil {
			return err
		}
		defer conn.Close()
		return use(ctx, server, conn, asked)
	})
}
