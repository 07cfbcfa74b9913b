package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/lean"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	seeksPerRound      = 20
	soughtSubscription = "seek"
)

// landing is the first message after a seek.
type landing struct {
	lean.Message
	sought time.Time
}

// measureSeeks times a new server from each request until it has delivered the message sought.
func (m measurement) measureSeeks(ctx context.Context, topic *lean.Filled) error {
	return m.onLargeTopic(ctx, func(_ context.Context, _ *system.Server, conn *lean.Conn, _ time.Time) error {
		if err := conn.Subscribe(soughtSubscription, lean.Exclusive); err != nil {
			return err
		}
		var landings []landing
		var millis []float64
		for range seeksPerRound {
			sought := topic.From.Add(rand.N(topic.Until.Sub(topic.From) + 1)).Truncate(time.Millisecond)
			start := time.Now()
			first, err := firstAfter(conn, conn.SeekTime(sought))
			if err != nil {
				return err
			}
			millis, landings = append(millis, time.Since(start).Seconds()*1000), append(landings, landing{first, sought})
		}
		// Only now, since the checks read what a later seek could find in the cache.
		for _, l := range landings {
			if err := l.check(conn, topic); err != nil {
				return err
			}
		}
		m.record(sample{medianSeekMillis: stats.Median(millis), worstSeekMillis: slices.Max(millis)})
		return conn.Unsubscribe()
	})
}

func firstAfter(conn *lean.Conn, seekErr error) (lean.Message, error) {
	if seekErr != nil {
		return lean.Message{}, seekErr
	}
	if err := conn.Subscribe(soughtSubscription, lean.Exclusive); err != nil {
		return lean.Message{}, err
	}
	return conn.Next()
}

// check wants the first message that was stored at or after the time.
func (l landing) check(conn *lean.Conn, topic *lean.Filled) error {
	if l.Stored.Before(l.sought) {
		return fmt.Errorf("a seek to %v landed on message %d, of %v", l.sought, l.Number, l.Stored)
	}
	if l.Number == 0 {
		return nil
	}
	before, err := firstAfter(conn, conn.SeekID(topic.ID(l.Number-1)))
	if err == nil && (before.Number != l.Number-1 || !before.Stored.Before(l.sought)) {
		err = fmt.Errorf("a seek to %v landed on message %d, and the one before is %d, of %v", l.sought, l.Number, before.Number, before.Stored)
	}
	return err
}
