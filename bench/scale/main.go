// Command scale measures Varve with many topics, subscriptions and connections, on cold
// backlogs, at ten times the usual sizes and, with -soak, for a long time.
// It prints Markdown, with progress on standard error.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/varve-io/varve/bench/internal/harness"
)

// gcPercent keeps the clients' collector from taking the server's share of the cores.
const gcPercent = 1000

func main() { harness.Main("scale", run) }

func run(ctx context.Context, args []string) error {
	debug.SetGCPercent(gcPercent)
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	harness.WarnIfInMemory(o.dir)
	// Room for framing and indexes, and for the 1 GiB that a bookie wants free.
	if err := harness.CheckRoom(o.dir, o.mostStoredBytes()*5/4+2<<30, "smaller sizes"); err != nil {
		return err
	}
	setting, err := describeSetting(ctx, o)
	if err != nil {
		return err
	}
	if _, err := fmt.Print(setting); err != nil {
		return err
	}
	return runWorkloads(ctx, o, os.Stdout)
}

func describeSetting(ctx context.Context, o options) (string, error) {
	version, err := harness.VarveVersion(ctx, o.varve)
	if err != nil {
		return "", err
	}
	setting := fmt.Sprintf(`- Machine: %s.
- Versions: %s, %s.
- Servers have their defaults and `+"`--pprof`"+`, unless a table says more. A figure with a ± is the median of its rounds, and half their range.
`, harness.Machine(o.dir), version, runtime.Version())
	if len(o.brokerFlags)+len(o.bookieFlags) > 0 {
		setting += fmt.Sprintf("- Further flags: %q for brokers and standalone, %q for bookies.\n", o.brokerFlags, o.bookieFlags)
	}
	if o.profileDir != "" {
		setting += "- The servers were being profiled, which costs them time and collects their garbage.\n"
	}
	return setting, nil
}
