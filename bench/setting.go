package main

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/store"
	"github.com/varve-io/varve/internal/units"
)

var reportedModules = []string{
	"github.com/apache/pulsar-client-go",
	"github.com/minio/minio-go/v7",
	"github.com/nats-io/nats-server/v2",
	"github.com/nats-io/nats.go",
	"github.com/synadia-io/orbit.go/jetstreamext",
}

var majorVersion = regexp.MustCompile(`/v\d+$`)

// describeSetting gives what someone needs to repeat the run.
func describeSetting(ctx context.Context, o options) (string, error) {
	var versions []string
	if o.runs(varveName) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		version, err := exec.CommandContext(ctx, o.varve, "--version").Output()
		if err != nil {
			return "", fmt.Errorf("cannot run %s: %w; build it with `make build`, or name it with -varve", o.varve, err)
		}
		versions = append(versions, strings.TrimSpace(string(version)))
	}
	if o.startsMinIO() {
		version, err := store.Version(ctx, o.minio)
		if err != nil {
			return "", fmt.Errorf("cannot run %s: %w; name MinIO's server with -minio", o.minio, err)
		}
		versions = append(versions, version)
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if slices.Contains(reportedModules, module.Path) {
				versions = append(versions, path.Base(majorVersion.ReplaceAllString(module.Path, ""))+" "+module.Version)
			}
		}
	}
	return fmt.Sprintf(`- Machine: %s, %d cores shared by client and server, %.0f GiB, %s, data on %s.
- Versions: %s, %s.
- Pulsar client: %d pending messages, batches of up to %d messages or %v, GOGC=%d.
- Rounds: %d, of %v or %v per measurement. Each figure is their median, ± half their range.
`,
		host.CPUModel(), runtime.NumCPU(), host.MemoryBytes()/(1<<30), host.Kernel(), host.FileSystem(o.dir),
		strings.Join(versions, ", "), runtime.Version(),
		o.pulsar.PendingMessages, o.pulsar.BatchMessages, units.Size(o.pulsar.BatchBytes), o.gcPercent,
		o.rounds, o.duration, units.Size(o.maxBytes)), nil
}
