//go:build !linux

package perf

import "context"

func newSleeper(ctx context.Context) sleeper { return newTimerSleeper(ctx) }
