// Command scale measures Varve with many topics, subscriptions and connections, on cold
// backlogs, at ten times the usual sizes and, with -soak, for a long time.
// It prints Markdown, with progress on standard error.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/varve-io/varve/bench/internal/host"
)

// gcPercent keeps the clients' collector from taking the server's share of the cores.
const gcPercent = 1000

func main() {
	debug.SetGCPercent(gcPercent)
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = parallelAdminCalls

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	if err := checkDisk(o); err != nil {
		return err
	}
	setting, err := describeSetting(ctx, o)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(out, setting); err != nil {
		return err
	}
	return runWorkloads(ctx, o, out)
}

func checkDisk(o options) error {
	free, err := host.FreeBytes(o.dir)
	if err != nil {
		return err
	}
	// Room for framing and indexes, and for the 1 GiB that a bookie wants free.
	if needed := o.mostStoredBytes()*5/4 + 2<<30; free < needed {
		return fmt.Errorf("%s has %d MiB free and needs %d MiB; choose another -dir, or smaller sizes", o.dir, free>>20, needed>>20)
	}
	if host.FileSystem(o.dir) == "tmpfs" {
		progress("warning: %s is in memory, where fsync does nothing and nothing is cold; name a directory on a disk with -dir", o.dir)
	}
	return nil
}

func describeSetting(ctx context.Context, o options) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	version, err := exec.CommandContext(ctx, o.varve, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("cannot run %s: %w; build it with `make build`, or name it with -varve", o.varve, err)
	}
	setting := fmt.Sprintf(`- Machine: %s, %d cores shared by client and servers, %.0f GiB, %s, data on %s.
- Versions: %s, %s.
- Servers have their defaults and `+"`--pprof`"+`, unless a table says more. A figure with a ± is the median of its rounds, and half their range.
`, host.CPUModel(), runtime.NumCPU(), host.MemoryBytes()/(1<<30), host.Kernel(), host.FileSystem(o.dir), strings.TrimSpace(string(version)), runtime.Version())
	if len(o.brokerFlags)+len(o.bookieFlags) > 0 {
		setting += fmt.Sprintf("- Further flags: %q for brokers and standalone, %q for bookies.\n", o.brokerFlags, o.bookieFlags)
	}
	if o.profileDir != "" {
		setting += "- The servers were being profiled, which costs them time and collects their garbage.\n"
	}
	return setting, nil
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
