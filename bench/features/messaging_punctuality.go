package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/message"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	delayedMessages = 200
	// leastDelay leaves time to store a message before it is due.
	leastDelay = 250 * time.Millisecond
)

// timedTally also notes when each message arrived, at one consumer.
type timedTally struct {
	*message.Tally
	arrived map[uint64]time.Time
}

func (t timedTally) Record(payload []byte) {
	t.arrived[message.SequenceOf(payload)] = time.Now()
	t.Tally.Record(payload)
}

// measurePunctuality is how late delayed messages reach a consumer of an otherwise idle server.
func (m measurement) measurePunctuality(ctx context.Context) error {
	for range m.rounds {
		err := harness.InFreshDir(m.dataDir, func(dir string) error {
			fresh := m
			fresh.dataDir = dir
			return fresh.serve(ctx, fresh.awaitDelayed)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m measurement) awaitDelayed(ctx context.Context, server *system.Server) error {
	client := system.NewMessaging(server, m.Pulsar)
	tally := timedTally{message.NewTally(m.workload.payloadBytes, delayedMessages, false), map[uint64]time.Time{}}
	stop, err := client.Join(ctx, system.Group{Subscription: "delayed", Type: pulsar.Shared, Consumers: 1}, tally)
	if err != nil {
		return err
	}
	due := make([]time.Time, delayedMessages)
	err = client.Publish(ctx, system.Traffic{Messages: delayedMessages, PayloadBytes: m.workload.payloadBytes, Amend: func(sequence int64, sent *pulsar.ProducerMessage) {
		// The protocol has whole milliseconds.
		due[sequence] = time.Now().Add(leastDelay + rand.N(min(m.duration, message.Patience/2))).Truncate(time.Millisecond)
		sent.DeliverAt = due[sequence]
	}})
	if err == nil {
		err = tally.Wait(ctx)
	}
	if stop(); err != nil {
		return err
	}
	var late []float64
	for sequence, at := range tally.arrived {
		late = append(late, at.Sub(due[sequence]).Seconds()*1000)
	}
	if earliest := slices.Min(late); earliest < 0 {
		return fmt.Errorf("a message arrived %.1f ms before it was due", -earliest)
	}
	m.record(sample{medianLateMillis: stats.Median(late), worstLateMillis: slices.Max(late)})
	return nil
}
