// Package harness has what the benchmark commands do alike around their measurements.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/varve-io/varve/bench/internal/host"
)

// Progress writes a line to standard error, since standard output is the report.
func Progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Rotated starts each round with another of the things compared.
func Rotated[T any](compared []T, round int) []T {
	first := round % max(1, len(compared))
	return slices.Concat(compared[first:], compared[:first])
}

// InFreshDir starts from a quiet disk and heap, and leaves nothing behind.
func InFreshDir(scratch string, use func(dir string) error) error {
	dir, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return err
	}
	Settle()
	return errors.Join(use(dir), os.RemoveAll(dir))
}

// Settle keeps what an earlier phase left behind from slowing the next.
func Settle() {
	runtime.GC()
	host.SettleDisk()
}

// Sleep ends early with ctx.
func Sleep(ctx context.Context, span time.Duration) error {
	select {
	case <-time.After(span):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// WarnIfInMemory is for the directory that is measured.
func WarnIfInMemory(dir string) {
	if host.FileSystem(dir) == "tmpfs" {
		Progress("warning: %s is in memory, where fsync does nothing; name a directory on a disk with -dir", dir)
	}
}
