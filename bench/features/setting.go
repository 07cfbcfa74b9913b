package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/store"
	"github.com/varve-io/varve/internal/units"
)

// describeSetting gives what someone needs to repeat the run.
func describeSetting(ctx context.Context, o options) (string, error) {
	varve, err := harness.VarveVersion(ctx, o.varve)
	if err != nil {
		return "", err
	}
	versions := []string{varve, harness.ModuleVersion("github.com/apache/pulsar-client-go")}
	if o.startsMinIO() {
		version, err := store.Version(ctx, o.minio)
		if err != nil {
			return "", fmt.Errorf("cannot run %s: %w; name MinIO's server with -minio", o.minio, err)
		}
		versions = append(versions, version, harness.ModuleVersion("github.com/minio/minio-go/v7"))
	}
	return fmt.Sprintf(`- Machine: %s.
- Versions: %s, %s.
- Pulsar client: %d pending messages, batches of up to %d messages or %v, GOGC=%d.
- Rounds: %d, of %v or %v per measurement. Each figure is their median, ± half their range.
`,
		harness.Machine(o.dir), strings.Join(versions, ", "), runtime.Version(),
		o.Pulsar.PendingMessages, o.Pulsar.BatchMessages, units.Size(o.Pulsar.BatchBytes), o.GCPercent,
		o.rounds, o.duration, units.Size(o.maxBytes)), nil
}
