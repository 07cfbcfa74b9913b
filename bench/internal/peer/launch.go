package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/bench/internal/child"
	"github.com/varve-io/varve/bench/internal/harness"
)

const (
	loopback = "127.0.0.1"
	// startPatience is far more than a JVM takes.
	startPatience = 2 * time.Minute
	// pollEvery is about 1% of the quickest start that is polled for. More often would take CPU from it.
	pollEvery = 25 * time.Millisecond
)

// freePorts are different from each other.
func freePorts(count int) (ports []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

func writeLines(path string, lines ...string) error {
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// awaitReady repeats try until it succeeds. If it never does, the process is killed.
func awaitReady(ctx context.Context, process *child.Process, try func(context.Context) error) error {
	ctx, stopWatching := process.WhileAlive(ctx)
	defer stopWatching()
	ctx, cancel := context.WithTimeoutCause(ctx, startPatience, fmt.Errorf("not ready after %v", startPatience))
	defer cancel()
	for {
		refusal := try(ctx)
		if refusal == nil {
			return nil
		}
		if err := harness.Sleep(ctx, pollEvery); err != nil {
			process.Kill()
			return errors.Join(err, refusal)
		}
	}
}

func accepts(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// installOnce has fill make a directory's contents, so that the directory is there only if that succeeded.
func installOnce(dir string, fill func(part string) error) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	harness.Progress("installing %s", dir)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	part, err := os.MkdirTemp(filepath.Dir(dir), filepath.Base(dir)+".part")
	if err != nil {
		return err
	}
	if err := fill(part); err != nil {
		return errors.Join(err, os.RemoveAll(part))
	}
	return os.Rename(part, dir)
}
