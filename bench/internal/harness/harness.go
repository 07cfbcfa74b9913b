// Package harness has what the benchmark commands do alike around their measurements.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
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

// Main runs a command until it returns or a signal ends it, and exits with 1 if it failed.
func Main(name string, run func(ctx context.Context, args []string) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		Progress("%s: %v", name, err)
		os.Exit(1)
	}
}

// WarnIfInMemory is for the directory that is measured.
func WarnIfInMemory(dir string) {
	if host.FileSystem(dir) == "tmpfs" {
		Progress("warning: %s is in memory, where fsync does nothing and nothing is cold; name a directory on a disk with -dir", dir)
	}
}

// CheckRoom fails if the directory has too little. The remedy is how a run can need less.
func CheckRoom(dir string, neededBytes int64, remedy string) error {
	free, err := host.FreeBytes(dir)
	if err == nil && free < neededBytes {
		err = fmt.Errorf("%s has %d MiB free and needs %d MiB; choose another -dir, or %s", dir, free>>20, neededBytes>>20, remedy)
	}
	return err
}
