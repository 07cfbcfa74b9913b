package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/geo"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/relay"
)

// profiledSites names the timed parts, in their order.
var profiledSites = []string{"geo-sender", "geo-receiver"}

// linkRates are where one drain is recorded, with what the relay carries by itself.
type linkRates struct{ whole, secondHalf, relay metric }

var (
	nearRates = linkRates{nearLinkRate, nearLateRate, nearRelayRate}
	farRates  = linkRates{farLinkRate, farLateRate, farRelayRate}
)

func (m measurement) measureLinkRates(ctx context.Context, into sample) error {
	for _, of := range harness.Rotated([]linkRates{nearRates, farRates}, m.round) {
		drain, roundTrip := m, m.roundTrip
		if of == nearRates {
			drain.onTimedPart, roundTrip = nil, 0
		}
		err := drain.withPair(ctx, roundTrip, func(ctx context.Context, pair *geo.Pair) error { return drain.drainOverLink(ctx, pair, of, into) })
		if err != nil {
			return err
		}
		capacity, err := relay.Capacity(ctx, roundTrip/2, m.geoBacklog)
		if err != nil {
			return err
		}
		into[of.relay] = capacity / mebibyte
	}
	return nil
}

func (m measurement) drainOverLink(ctx context.Context, pair *geo.Pair, of linkRates, into sample) error {
	f, err := m.openFlow(ctx, pair.East.Server, nil)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.SendFlatOut(ctx, math.MaxInt64, m.geoBacklogMessages()); err != nil {
		return err
	}
	harness.Settle()
	if err := m.linkAndTime(ctx, pair, of, into); err != nil {
		return err
	}
	return m.verifyBacklog(ctx, pair, f)
}

// linkAndTime watches while the command runs, since the link starts before that has ended.
func (m measurement) linkAndTime(ctx context.Context, pair *geo.Pair, of linkRates, into sample) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	linked := make(chan struct{})
	go func() {
		defer close(linked)
		if err := pair.Link(ctx); err != nil {
			cancel(err)
		}
	}()
	err := m.timeDrain(ctx, pair, of, into)
	<-linked
	return errors.Join(context.Cause(ctx), err)
}

// progressMark is how many messages the receiver had stored at a time.
type progressMark struct {
	at       time.Time
	messages int64
}

func (m measurement) timeDrain(ctx context.Context, pair *geo.Pair, of linkRates, into sample) error {
	await := func(messages int64) (mark progressMark, err error) {
		err = pair.West.Topic().AwaitLink(ctx, pair.East.Name, func(l admin.Link) bool {
			mark = progressMark{time.Now(), l.Received}
			return l.InboundSince != "" && l.Received >= messages
		})
		return mark, err
	}
	attached, err := await(0)
	if err != nil {
		return err
	}
	var half, end progressMark
	// The drain is a timed part of each cluster, so that -profile covers both.
	err = m.timed(ctx, pair.East.Server, sample{}, func() (int64, error) {
		return m.geoBacklogMessages(), m.timed(ctx, pair.West.Server, sample{}, func() (_ int64, err error) {
			if half, err = await(m.geoBacklogMessages() / 2); err == nil {
				end, err = await(m.geoBacklogMessages())
			}
			return end.messages, err
		})
	})
	rateSince := func(from progressMark) float64 {
		return float64(end.messages-from.messages) * float64(m.workload.payloadBytes) / mebibyte / end.at.Sub(from.at).Seconds()
	}
	into[of.whole], into[of.secondHalf] = rateSince(attached), rateSince(half)
	return err
}
