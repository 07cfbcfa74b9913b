package main

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/varve-io/varve/bench/internal/markdown"
	"github.com/varve-io/varve/internal/units"
	"github.com/varve-io/varve/internal/vfs"
)

// bytesPerSync has several sizes, because one that suits the disk badly would
// understate the limit and flatter Varve.
var bytesPerSync = []int{1 << 20, 4 << 20, 8 << 20, 16 << 20}

func (b *bench) measureDisk(ctx context.Context, r *results) error {
	for _, size := range bytesPerSync {
		err := inFreshDir(b.scratch, func(dir string) error {
			rate, err := appendRate(ctx, dir, size, b.duration/2, b.maxBytes)
			if err == nil {
				r.diskBytesPerSecond[size] = append(r.diskBytesPerSecond[size], rate)
				progress("  disk, a sync per %v: %s MB/s", units.Size(size), markdown.Number(rate/1e6))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// bestAppendRate is for a figure that is compared within its round.
func (m measurement) bestAppendRate(ctx context.Context) (bytesPerSecond float64, err error) {
	for _, size := range bytesPerSync {
		err := inFreshDir(m.dataDir, func(dir string) error {
			rate, err := appendRate(ctx, dir, size, m.duration/2, m.repairedBytes())
			bytesPerSecond = max(bytesPerSecond, rate)
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	return bytesPerSecond, nil
}

// appendRate goes through the bookie's file layer, to write and sync just as the bookie does.
func appendRate(ctx context.Context, path string, size int, maxTime time.Duration, maxBytes int64) (bytesPerSecond float64, err error) {
	dir, err := vfs.OpenDir(path)
	if err != nil {
		return 0, err
	}
	file, err := dir.Create("probe")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	data := make([]byte, size)
	_, _ = rand.Read(data) // It never fails.

	var out vfs.Appender
	start, written := time.Now(), int64(0)
	for ; written < maxBytes && time.Since(start) < maxTime && ctx.Err() == nil; written += int64(size) {
		out.Reset(file, written)
		out.Append(data)
		if err := out.Sync(); err != nil {
			return 0, err
		}
	}
	return float64(written) / time.Since(start).Seconds(), context.Cause(ctx)
}
