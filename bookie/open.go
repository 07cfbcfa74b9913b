package bookie

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/bookie/internal/collect"
	"github.com/varve-io/varve/bookie/internal/index"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
)

const (
	maxSegmentBytes     = 256 << 20
	defaultReclaimEvery = 2 * time.Second
)

// Config describes a bookie.
type Config struct {
	// ID, if empty, comes from the directory. A wiped one is then a new bookie.
	ID ledger.BookieID
	// ClusterID is 32 hexadecimal digits.
	ClusterID string
	KV        metastore.KV
	// Formats is zero for those that this binary knows.
	Formats metastore.Formats
	// Ledgers says which ledgers have been deleted. If it is nil, all are kept.
	Ledgers metastore.LedgerRecords
	// ReclaimEvery paces the search for deleted ledgers and dead segments; zero means 2 s.
	ReclaimEvery time.Duration
	// FreeBytes, if set, measures the disk. With less than MinFreeBytes the bookie is read-only.
	FreeBytes    func() int64
	MinFreeBytes int64
	// ScrubEvery is the time from one check of the whole log to the next; zero means only when asked.
	ScrubEvery time.Duration
	// Peers is where repair's copies come from. It may be nil.
	Peers ledger.Cluster
	// AcceptLostLog lets a bookie with a given ID start empty, though it has stored data before.
	AcceptLostLog bool
	// Dir holds log/ and index/. If it is empty the index stays in memory, which suits only a small log.
	Dir string
	// LogDir, if set, stands in for log/.
	LogDir vfs.Dir
	// Loop, if set, stands in for the bookie's own.
	Loop loop.Loop
	// SegmentBytes is the size at which a segment file is left for a new one; zero means a quarter of MinFreeBytes, up to 256 MiB.
	SegmentBytes int64
	Logger       *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Open checks that the directory is the one that the cluster knows this bookie by,
// and brings the index up to date with the log.
func Open(ctx context.Context, config Config) (*Bookie, error) {
	files, err := join(ctx, &config)
	if err != nil {
		return nil, err
	}
	if config.SegmentBytes == 0 {
		// Compaction needs room for one segment's copies.
		config.SegmentBytes = min(cmp.Or(config.MinFreeBytes/4, maxSegmentBytes), maxSegmentBytes)
	}
	config.ReclaimEvery = cmp.Or(config.ReclaimEvery, defaultReclaimEvery)
	b := &Bookie{
		id: config.ID, loop: config.Loop, files: files,
		metrics: newMetrics(config.Metrics), logger: config.Logger, failed: make(chan error, 1),
		space:   &space{freeBytes: config.FreeBytes, minFree: config.MinFreeBytes, logger: config.Logger},
		damage:  &damage{ledgers: map[entry.LedgerID]damagedLedger{}},
		custody: &custody{kv: config.KV, peers: config.Peers, copies: make(chan struct{}, parallelCopies)},
	}
	if b.loop == nil {
		b.loop = loop.NewSerial(context.WithoutCancel(ctx))
	}
	start, err := beginStart(ctx, config, files)
	if err != nil {
		return nil, err
	}
	indexConfig := index.Config{Log: files, Logger: config.Logger, OnRebuild: b.metrics.indexRebuilds.Inc, BeforeWrite: func() { b.space.measure() }}
	if config.Dir != "" {
		indexConfig.Dir = filepath.Join(config.Dir, "index")
	}
	b.space.measure() // The disk may have filled while etcd was awaited, and Badger needs the ballast's room.
	if b.index, err = index.Open(indexConfig, start.manifest); err != nil {
		return nil, err
	}
	resumed, err := start.resume(ctx, b.index)
	if err != nil {
		return nil, errors.Join(err, b.index.Close())
	}
	b.log, b.end, b.sizes = resumed.Writer, resumed.Writer.End(), resumed.Sizes
	if b.scrubber, err = newScrubber(b, config.ScrubEvery, resumed.Flawed); err != nil {
		return nil, errors.Join(err, b.log.Close(), b.index.Close())
	}
	manifest := start.manifest
	b.core = &core{fenced: b.index.Fenced(), deleted: manifest.Deleted, limbo: manifest.Limbo}
	b.reclaimer = newReclaimer(b, config)
	b.metrics.logBytes.Set(float64(sum(b.sizes)))
	b.exportGauges(config.Metrics)
	if config.Ledgers != nil {
		b.collector = collect.Start(ctx, collect.Config{
			Loop: b.loop, KV: config.KV, Records: config.Ledgers, ClusterID: config.ClusterID, Bookie: b.id, Files: files, Every: config.ReclaimEvery,
			Held: b.index.Ledgers, Synced: b.index.Reached, Delete: b.reclaimer.delete, Logger: config.Logger, Metrics: config.Metrics,
		})
	}
	b.loop.Post(func() {
		b.scheduleFlush()
		b.reclaimer.reviewSoon()
		b.scrubber.next()
		b.watchSpace()
	})
	return b, nil
}
