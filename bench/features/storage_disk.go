package main

import (
	"context"

	"github.com/varve-io/varve/bench/internal/disk"
	"github.com/varve-io/varve/bench/internal/harness"
)

// bestAppendRate is for a figure that is compared within its round.
func (m measurement) bestAppendRate(ctx context.Context) (bytesPerSecond float64, err error) {
	for _, size := range disk.BytesPerSync {
		err := harness.InFreshDir(m.dataDir, func(dir string) error {
			rate, err := disk.AppendRate(ctx, dir, size, m.duration/2, m.repairedBytes())
			bytesPerSecond = max(bytesPerSecond, rate)
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	return bytesPerSecond, nil
}
