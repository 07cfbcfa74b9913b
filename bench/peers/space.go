package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/peer"
	"github.com/varve-io/varve/internal/units"
)

// bytesDeletedTogether makes the waits for a server's reclaiming few.
const bytesDeletedTogether = 4 << 30

// bytesForOne has room for a measurement's warm-up, for framing, for a server that writes everything twice, and for what Varve keeps free.
func (c *comparison) bytesForOne() int64 { return 3*c.maxBytes + 1<<30 }

// neededBytes adds room for deleted topics, whose space Pulsar and Kafka keep for longer than their turns last.
func (c *comparison) neededBytes() int64 { return c.bytesForOne() + 16*c.maxBytes }

func (c *comparison) checkDisk(needed int64) error {
	return harness.CheckRoom(c.dir, needed, fmt.Sprint("lower -max-bytes from ", units.Size(c.maxBytes)))
}

// discard deletes a topic, now or with later ones, so that freeing its space falls in no measurement.
func (s *session) discard(ctx context.Context, topic peer.Topic, payloadBytes int64) error {
	if !s.peer.ReclaimsSoon {
		return topic.Delete(ctx)
	}
	s.spent, s.spentBytes = append(s.spent, topic), s.spentBytes+payloadBytes
	if s.spentBytes < bytesDeletedTogether {
		return nil
	}
	harness.Progress("  waiting for the space of %d deleted topics", len(s.spent))
	before, err := host.UsedBytes(s.scratch)
	if err != nil {
		return err
	}
	for _, topic := range s.spent {
		if err := topic.Delete(ctx); err != nil {
			return err
		}
	}
	atMost := before - s.spentBytes/2
	s.spent, s.spentBytes = nil, 0
	return awaitShrunk(ctx, s.scratch, atMost)
}

// awaitShrunk returns once a directory is within a size, and has stopped getting smaller.
func awaitShrunk(ctx context.Context, dir string, atMost int64) error {
	for last := int64(math.MaxInt64); ; {
		used, err := host.UsedBytes(dir)
		if err != nil || used <= atMost && used >= last {
			return err
		}
		if err := harness.Sleep(ctx, 200*time.Millisecond); err != nil {
			return fmt.Errorf("waiting for the space of deleted topics: %w", err)
		}
		last = used
	}
}
