package perf

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// newSleeper uses a timerfd. On Linux, Go's timers wake an idle process up to a
// millisecond late, which would be counted as the server's latency.
func newSleeper(ctx context.Context) sleeper {
	coarse := newTimerSleeper(ctx)
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return coarse
	}
	timer := os.NewFile(uintptr(fd), "timer")
	context.AfterFunc(ctx, func() { _ = timer.Close() })
	// Through this, the descriptor cannot be closed while it is being set.
	raw, err := timer.SyscallConn()
	if err != nil {
		return coarse
	}
	var setting unix.ItimerSpec
	var setErr error
	set := func(fd uintptr) { setErr = unix.TimerfdSettime(int(fd), 0, &setting, nil) }
	expirations := make([]byte, 8)
	return func(d time.Duration) {
		setting.Value = unix.NsecToTimespec(d.Nanoseconds())
		if raw.Control(set) == nil && setErr == nil {
			if _, err := timer.Read(expirations); err == nil {
				return
			}
		}
		coarse(d)
	}
}
