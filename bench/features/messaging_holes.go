package main

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	holedSubscription = "holes"
	// holesSampled is how many are read back, other than at the end of the first round.
	holesSampled = 1000
)

// measureHoles acknowledges every other entry, and loads that cursor after SIGKILL and after a clean stop.
func (m measurement) measureHoles(ctx context.Context, topic *lean.Filled, round int) error {
	half, measured := topic.Entries/2, sample{}
	killed := m
	killed.endsKilled = true
	err := killed.onLargeTopic(ctx, func(ctx context.Context, server *system.Server, conn *lean.Conn, _ time.Time) error {
		inOrder := func() (err error) {
			if measured[orderedAckRate], err = m.timeAcks(ctx, server, conn, "ordered", topic, lean.Series{Step: 1, Count: half}); err != nil {
				return err
			}
			if err := conn.Expect(lean.Series{First: half, Count: 1}); err != nil {
				return err
			}
			return conn.Unsubscribe()
		}
		withHoles := func() error {
			other, err := lean.Dial(ctx, server.PulsarURL, largeTopicName)
			if err != nil {
				return err
			}
			defer other.Close()
			measured[holedAckRate], err = m.timeAcks(ctx, server, other, holedSubscription, topic, lean.Series{First: 1, Step: 2, Count: half})
			return err
		}
		for _, acknowledge := range harness.Rotated([]func() error{inOrder, withHoles}, round) {
			if err := acknowledge(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	measured[holedAckPercent] = 100 * measured[holedAckRate] / measured[orderedAckRate]

	rest := lean.Series{First: 2, Step: 2, Count: min(holesSampled, half-1)}
	if measured[killedReloadSeconds], err = m.reloadHoles(ctx, func(conn *lean.Conn) error { return conn.Expect(rest) }); err != nil {
		return err
	}
	if round == 0 {
		rest.Count = half - 1
	}
	measured[cleanReloadSeconds], err = m.reloadHoles(ctx, func(conn *lean.Conn) error { return errors.Join(conn.Expect(rest), conn.Unsubscribe()) })
	if err == nil {
		m.record(measured)
	}
	return err
}

func (m measurement) timeAcks(ctx context.Context, server *system.Server, conn *lean.Conn, subscription string, topic *lean.Filled, acked lean.Series) (perSecond float64, err error) {
	if err := conn.Subscribe(subscription, lean.Exclusive); err != nil {
		return 0, err
	}
	measured := sample{}
	err = m.timed(ctx, server, measured, func() (int64, error) { return acked.Count, conn.Ack(topic, acked) })
	return measured[messagesPerSecond], err
}

// reloadHoles times a new server from the connection until it has delivered the first hole.
func (m measurement) reloadHoles(ctx context.Context, then func(*lean.Conn) error) (seconds float64, err error) {
	err = m.onLargeTopic(ctx, func(_ context.Context, _ *system.Server, conn *lean.Conn, asked time.Time) error {
		if err := conn.Subscribe(holedSubscription, lean.Exclusive); err != nil {
			return err
		}
		if err := conn.Expect(lean.Series{Count: 1}); err != nil {
			return err
		}
		seconds = time.Since(asked).Seconds()
		return then(conn)
	})
	return seconds, err
}
