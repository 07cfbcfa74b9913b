// Command features measures Varve's own features in one run: a cluster's copies and failover, tenancy,
// repair and reclaiming, tiered storage, geo-replication, the SDK, transactions, compaction and messaging.
// It prints Markdown, with progress on standard error. The comparison with other brokers is in peers.
//
// A feature's files begin with its name: cluster, compaction, geo, messaging, offload, sdk, storage, tenancy or
// transactions. The others are what they share.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/internal/units"
)

func main() { harness.Main("features", run) }

func run(ctx context.Context, args []string) (err error) {
	options, err := parseOptions(args)
	if err != nil {
		return err
	}
	debug.SetGCPercent(options.GCPercent)
	if err := checkDisk(options); err != nil {
		return err
	}
	setting, err := describeSetting(ctx, options)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(options.dir, "varve-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()

	b := &bench{options: options, scratch: scratch}
	results, err := b.runRounds(ctx)
	if err != nil {
		return err
	}
	if _, err := fmt.Print(setting, report(options, results)); err != nil {
		return err
	}
	return b.saveProfiles(ctx)
}

func checkDisk(o options) error {
	// Room for the warm-up, for framing, and for a server that writes everything twice.
	needed := 3*o.maxBytes + 512<<20
	if slices.ContainsFunc(o.workloads, workload.needsCluster) {
		// Room for a third copy, and for the logs that etcd's members allocate ahead.
		needed += o.maxBytes/2 + 512<<20
	}
	if o.startsMinIO() {
		// Room for the largest ledger in both tiers, and for plain minio-go's file and objects.
		needed = max(needed, 4*o.maxBytes+512<<20)
	}
	if o.asksForGeo() {
		// Room for the backlog in both clusters.
		needed = max(needed, 2*o.geoBacklog+512<<20)
	}
	for _, w := range o.workloads {
		if w.kind == storing {
			// A bookie turns read-only with less than 1 GiB free.
			needed = max(needed, o.storageBytes(w)+2<<30)
		}
	}
	if slices.Contains(o.workloads, large) {
		const bytesPerEntry = 200
		needed = max(needed, o.entries*bytesPerEntry)
	}
	if slices.Contains(o.workloads, compaction) {
		// Room for the log and two views, and for the 1 GiB that a bookie wants free.
		const bytesPerKey = 200
		needed = max(needed, o.keys*bytesPerKey+1<<30)
	}
	harness.WarnIfInMemory(o.dir)
	return harness.CheckRoom(o.dir, needed, fmt.Sprintf("lower -max-bytes from %v, -geo-backlog from %v and -stored from %v",
		units.Size(o.maxBytes), units.Size(o.geoBacklog), units.Size(o.stored)))
}
