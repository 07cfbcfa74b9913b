package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/flow"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
)

const (
	// Of interleavedTopics, every keptEvery-th is not deleted.
	interleavedTopics, keptEvery         = 20, 10
	minSegmentBytes, defaultSegmentBytes = 4 << 20, 256 << 20
	// compactionPatience is many times the few seconds in which a bookie notices a deletion.
	compactionPatience = time.Minute
)

func (o options) interleavedBytes() int64 { return max(o.stored/2, 10*minSegmentBytes) }

// segmentBytes is the bookie's default, unless that would leave a small run with too few segments to compact.
func (o options) segmentBytes() int64 {
	return min(defaultSegmentBytes, max(o.interleavedBytes()/20, minSegmentBytes))
}

func interleavedTopic(i int) string { return fmt.Sprintf("interleaved-%d", i) }

func (m measurement) measureReclaim(ctx context.Context, into sample) error {
	// A segment is a quarter of --min-free.
	config := cluster.Config{Layout: oneBookie, BookieFlags: []string{"--min-free", fmt.Sprint(4 * m.segmentBytes())}}
	return m.withDepot(ctx, "reclaim", config, func(ctx context.Context, d depot) (err error) {
		b, each := d.Bookies[0], m.messagesOf(m.interleavedBytes()/interleavedTopics)
		if err := d.interleave(ctx, each); err != nil {
			return err
		}
		if into[filledMiB], err = usedMiB(b); err != nil {
			return err
		}
		var kept []string
		start := time.Now()
		for i := range interleavedTopics {
			if i%keptEvery == 0 {
				kept = append(kept, interleavedTopic(i))
			} else if err := d.topic(interleavedTopic(i)).Delete(ctx); err != nil {
				return err
			}
		}
		into[keptMiB] = float64(len(kept)) * float64(each) * float64(m.workload.payloadBytes) / mebibyte
		if err := d.awaitReclaimed(ctx, start, into); err != nil {
			return err
		}
		for figure, path := range map[metric]string{indexMiB: "index", ballastMiB: "ballast"} {
			if into[figure], err = usedMiB(b, path); err != nil {
				return err
			}
		}
		for _, topic := range kept {
			if err := d.readFromOnlyBookie(ctx, topic, each); err != nil {
				return err
			}
		}
		return nil
	})
}

// interleave sends to each topic in turn, so that every segment has a share of all.
func (d depot) interleave(ctx context.Context, messages int64) error {
	// All the producers together have about as much unconfirmed as one does elsewhere.
	d.Pulsar.PendingMessages = max(d.Pulsar.PendingMessages/interleavedTopics, 1)
	var flows []*flow.Flow
	for i := range interleavedTopics {
		f, err := d.openBacklog(ctx, d.on(interleavedTopic(i)))
		if err != nil {
			return err
		}
		defer f.Close()
		flows = append(flows, f)
	}
	for i := range messages * interleavedTopics {
		if err := flows[i%interleavedTopics].Send(ctx); err != nil {
			return err
		}
	}
	for _, f := range flows {
		if err := f.Finish(ctx); err != nil {
			return err
		}
	}
	return nil
}

// awaitReclaimed waits until disk use has stopped changing, however much it is. Data that was truly
// interleaved cannot be freed without rewriting what is kept.
func (d depot) awaitReclaimed(ctx context.Context, start time.Time, into sample) error {
	for b, changed := d.Bookies[0], start; ; {
		used, err := usedMiB(b)
		rewritten, metricErr := bookieMetric(ctx, b, "compacted_bytes_total")
		if err := errors.Join(err, metricErr); err != nil {
			return err
		}
		if used != into[settledMiB] {
			changed = time.Now()
		}
		into[settledMiB], into[rewrittenMiB] = used, rewritten/mebibyte
		into[reclaimSeconds], into[loadAverage] = changed.Sub(start).Seconds(), host.LoadAverage()
		switch still, compacted := time.Since(changed), into[rewrittenMiB] >= into[keptMiB]/4; {
		case compacted && still >= 2*d.duration:
			return nil
		case !compacted && still >= compactionPatience:
			return fmt.Errorf("the bookie still uses %.0f MiB, and has rewritten only %.0f of the %.0f MiB that are kept", used, into[rewrittenMiB], into[keptMiB])
		}
		if err := harness.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
