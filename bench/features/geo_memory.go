package main

import (
	"context"
	"fmt"
	"math"

	"github.com/varve-io/varve/bench/internal/geo"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
)

// senderCase is a state of the remote, in which the sender's memory is watched.
type senderCase struct {
	title string
	// outage is nil for clusters that are never linked.
	outage geo.Outage
}

var (
	senderCases = []senderCase{{"not linked", nil}, {geoKilled.title, geo.Killed}, {geoCutOff.title, geo.CutOff}}
	// Memory is read at each half of the backlog. The first is more than the sender's cache can hold.
	watchedHalves = []int64{1, 2}
)

func (c senderCase) heapAt(halves int64) metric {
	return metric(fmt.Sprintf("%s %d/2 heap MiB", c.title, halves))
}

func (c senderCase) peakAt(halves int64) metric {
	return metric(fmt.Sprintf("%s %d/2 peak MiB", c.title, halves))
}

func (m measurement) measureSenderMemory(ctx context.Context, into sample) error {
	for _, c := range harness.Rotated(senderCases, m.round) {
		err := m.withPair(ctx, m.roundTrip, func(ctx context.Context, pair *geo.Pair) error { return m.measureMemoryWith(ctx, pair, c, into) })
		if err != nil {
			return fmt.Errorf("with the remote %s: %w", c.title, err)
		}
	}
	return nil
}

func (m measurement) measureMemoryWith(ctx context.Context, pair *geo.Pair, c senderCase, into sample) error {
	f, err := m.openFlow(ctx, pair.East.Server, nil)
	if err != nil {
		return err
	}
	defer f.Close()
	// With a message to send, the link is attached when the outage begins.
	if _, err := f.SendFlatOut(ctx, math.MaxInt64, 1); err != nil {
		return err
	}
	var restore func(context.Context) error
	if c.outage != nil {
		if err := pair.Link(ctx); err != nil {
			return err
		}
		if err := pair.AwaitCaughtUp(ctx); err != nil {
			return err
		}
		restore = c.outage(pair)
	}
	for _, halves := range watchedHalves {
		if _, err := f.SendFlatOut(ctx, math.MaxInt64, m.geoBacklogMessages()*halves/2-f.Sent); err != nil {
			return err
		}
		now, err := memoryOf(ctx, pair.East.Server)
		if err != nil {
			return err
		}
		into[c.heapAt(halves)], into[c.peakAt(halves)] = now.heapMiB, pair.East.Total(host.PeakResidentBytes)/mebibyte
	}
	if c.outage == nil {
		return nil
	}
	if err := pair.CheckBehind(ctx, (f.Sent-1)/int64(m.Pulsar.BatchMessages)); err != nil {
		return err
	}
	if err := restore(ctx); err != nil {
		return err
	}
	return m.verifyBacklog(ctx, pair, f)
}
