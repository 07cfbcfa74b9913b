// Package disk measures what a disk can do through the bookie's file layer, which writes and syncs as the bookie does.
package disk

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/varve-io/varve/internal/vfs"
)

// BytesPerSync has several sizes, because one that suits the disk badly would
// understate the limit and flatter Varve.
var BytesPerSync = []int{1 << 20, 4 << 20, 8 << 20, 16 << 20}

// AppendRate appends to a file in dir until either bound is reached, with a sync after every size bytes.
func AppendRate(ctx context.Context, dir string, size int, maxTime time.Duration, maxBytes int64) (bytesPerSecond float64, err error) {
	err = withProbe(dir, size, func(write func(offset int64) error) error {
		start, written := time.Now(), int64(0)
		for ; written < maxBytes && time.Since(start) < maxTime && ctx.Err() == nil; written += int64(size) {
			if err := write(written); err != nil {
				return err
			}
		}
		bytesPerSecond = float64(written) / time.Since(start).Seconds()
		return context.Cause(ctx)
	})
	return bytesPerSecond, err
}

// SyncMillis times each write of size bytes with its sync: first at the end of a file in dir for a span,
// and then over the same bytes again, which spares the file system its own journal.
func SyncMillis(ctx context.Context, dir string, size int, span time.Duration) (appending, overwriting []float64, err error) {
	err = withProbe(dir, size, func(write func(offset int64) error) error {
		timeNext := func(millis *[]float64) error {
			start := time.Now()
			err := write(int64(len(*millis) * size))
			*millis = append(*millis, time.Since(start).Seconds()*1000)
			return errors.Join(err, context.Cause(ctx))
		}
		for start := time.Now(); time.Since(start) < span; {
			if err := timeNext(&appending); err != nil {
				return err
			}
		}
		for range appending {
			if err := timeNext(&overwriting); err != nil {
				return err
			}
		}
		return nil
	})
	return appending, overwriting, err
}

// withProbe gives use a way to put size random bytes in a new file, durably.
func withProbe(path string, size int, use func(write func(offset int64) error) error) error {
	dir, err := vfs.OpenDir(path)
	if err != nil {
		return err
	}
	file, err := dir.Create("probe")
	if err != nil {
		return err
	}
	data := make([]byte, size)
	_, _ = rand.Read(data) // It never fails.

	var out vfs.Appender
	err = use(func(offset int64) error {
		out.Reset(file, offset)
		out.Append(data)
		return out.Sync()
	})
	return errors.Join(err, file.Close())
}
