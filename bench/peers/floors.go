package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/disk"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/stats"
	"github.com/varve-io/varve/internal/units"
)

var floorCell = cellOf(floor, contender{})

func diskRate(bytesPerSync int) metric {
	return metric(fmt.Sprintf("B/s with a sync per %v", units.Size(bytesPerSync)))
}

// measureFloors finds what the disk and loopback can do by themselves.
func (c *comparison) measureFloors(ctx context.Context) error {
	measured := figures{}
	if slices.ContainsFunc(c.workloads, isFlatOut) {
		for _, size := range disk.BytesPerSync {
			err := harness.InFreshDir(c.scratch, func(dir string) (err error) {
				measured[diskRate(size)], err = disk.AppendRate(ctx, dir, size, c.duration/2, c.maxBytes)
				return err
			})
			if err != nil {
				return fmt.Errorf("measuring the disk: %w", err)
			}
		}
	}
	if c.wants(syncPublish) {
		err := harness.InFreshDir(c.scratch, func(dir string) error {
			appending, overwriting, err := disk.SyncMillis(ctx, dir, syncPublish.PayloadBytes, c.duration/3)
			measured[appendSyncMillis], measured[overwriteSyncMillis] = stats.Median(appending), stats.Median(overwriting)
			return err
		})
		if err != nil {
			return fmt.Errorf("measuring the disk: %w", err)
		}
		millis, err := timeRoundTrips(syncPublish.PayloadBytes, c.duration/10)
		if err != nil {
			return fmt.Errorf("measuring loopback: %w", err)
		}
		measured[roundTripMillis] = stats.Median(millis)
	}
	c.record(sample{cell: floorCell, Figures: measured})
	return nil
}

// timeRoundTrips echoes within this process, which is quicker than between two and so makes for a stricter target.
func timeRoundTrips(size int, span time.Duration) (millis []float64, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, listener.Close()) }()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, near.Close()) }()
	far, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	go func() {
		defer func() { _ = far.Close() }()
		for data := make([]byte, size); ; {
			if _, err := io.ReadFull(far, data); err != nil {
				return
			}
			if _, err := far.Write(data); err != nil {
				return
			}
		}
	}()
	data := make([]byte, size)
	return timeEach(span, func() error {
		if _, err := near.Write(data); err != nil {
			return err
		}
		_, err := io.ReadFull(near, data)
		return err
	})
}
