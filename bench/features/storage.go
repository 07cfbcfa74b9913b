package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"

	"github.com/varve-io/varve/bench/internal/admin"
	"github.com/varve-io/varve/bench/internal/cluster"
	"github.com/varve-io/varve/bench/internal/harness"
	"github.com/varve-io/varve/bench/internal/host"
	"github.com/varve-io/varve/bench/internal/system"
)

const (
	repairRate       metric = "repair MiB/s"
	repairSeconds    metric = "repair s"
	repairCPU        metric = "CPU s per GiB"
	diskRate         metric = "disk MiB/s"
	liveRepairMillis metric = "in repair ms"
	loadAverage      metric = "load average"

	smallReadySeconds metric = "small ready s"
	smallHeldMiB      metric = "small held MiB"
	smallReadMiB      metric = "small read MiB"
	smallUnconfirmed  metric = "small unconfirmed"
	largeUnconfirmed  metric = "large unconfirmed"
	largeReadySeconds metric = "large ready s"
	largeHeldMiB      metric = "large held MiB"
	largeReadMiB      metric = "large read MiB"

	filledMiB      metric = "filled MiB"
	keptMiB        metric = "kept MiB"
	settledMiB     metric = "settled MiB"
	indexMiB       metric = "index MiB"
	ballastMiB     metric = "ballast MiB"
	rewrittenMiB   metric = "rewritten MiB"
	reclaimSeconds metric = "reclaim s"
)

// fullStored is the least -stored that is judged.
const fullStored = 10 << 30

var (
	storageRepair  = workload{name: "storage-repair", kind: storing, payloadBytes: 1024, batched: true}
	storageLive    = workload{name: "storage-live", kind: storing, payloadBytes: 1024, batched: true}
	storageRestart = workload{name: "storage-restart", kind: storing, payloadBytes: 1024, batched: true}
	storageReclaim = workload{name: "storage-reclaim", kind: storing, payloadBytes: 1024, batched: true}

	storageWorkloads = []workload{storageRepair, storageLive, storageRestart, storageReclaim}

	oneBookie = cluster.Layout{Bookies: 1, Quorum: "1/1/1"}
)

func (o options) asksForStorage() bool {
	return slices.ContainsFunc(o.workloads, func(w workload) bool { return w.kind == storing })
}

// storageBytes is about the most that a workload has on the disk.
func (o options) storageBytes(w workload) int64 {
	switch w {
	case storageRestart:
		return o.stored + o.stored/restartFactor + int64(o.rounds+1)*o.interruptedBytes()
	case storageReclaim:
		return o.interleavedBytes() + o.segmentBytes()
	default:
		return 5 * o.repairedBytes() // Four copies, and the disk's own test.
	}
}

func (m measurement) measureStorage(ctx context.Context, into sample) error {
	switch m.workload {
	case storageRepair:
		return m.measureRepair(ctx, into)
	case storageLive:
		return m.measureLiveInRepair(ctx, into)
	case storageRestart:
		return m.measureRestarts(ctx)
	default:
		return m.measureReclaim(ctx, into)
	}
}

// depot is a running cluster that is there for its bookies.
type depot struct {
	measurement
	*cluster.Cluster
	server *system.Server
}

// withDepot names the cluster's logs after role.
func (m measurement) withDepot(ctx context.Context, role string, config cluster.Config, use func(context.Context, depot) error) error {
	return harness.InFreshDir(m.dataDir, func(dir string) (err error) {
		logs := logFiles{dir: m.logDir}
		defer func() { err = errors.Join(err, logs.close()) }()
		config.Minimal, config.Binary, config.Dir = true, m.varve, dir
		config.LogOf = func(node string) (io.Writer, error) { return logs.create(role + "-" + node) }
		if m.onTimedPart != nil {
			config.BookieFlags = append(config.BookieFlags, "--pprof")
		}
		c, err := cluster.Start(ctx, config)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		defer c.Kill()
		ctx, cancel := c.WhileAlive(ctx)
		defer cancel()
		err = use(ctx, depot{m, c, system.ServerOf(c, m.Pulsar)})
		return cmp.Or(context.Cause(ctx), err)
	})
}

func (d depot) on(topic string) *system.Server { return d.server.OnTopic(topic, d.Pulsar) }

func (d depot) broker() admin.Broker { return admin.Broker(d.Brokers[0].HTTPURL()) }

func (d depot) topic(name string) admin.Topic { return admin.Topic{Broker: d.broker(), Name: name} }

func (m measurement) messagesOf(bytes int64) int64 { return bytes / int64(m.workload.payloadBytes) }

func bookieMetric(ctx context.Context, b *cluster.Bookie, name string) (float64, error) {
	return admin.Broker(b.HTTPURL()).Metric(ctx, "varve_bookie_"+name)
}

// usedMiB is of a bookie's directory, or of a path within it.
func usedMiB(b *cluster.Bookie, within ...string) (float64, error) {
	bytes, err := host.UsedBytes(filepath.Join(b.Dir, filepath.Join(within...)))
	return float64(bytes) / mebibyte, err
}
