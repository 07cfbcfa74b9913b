package bookie

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/bookie/internal/collect"
	"github.com/varve-io/varve/bookie/internal/index"
	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
)

const (
	defaultSegmentBytes = 256 << 20
	defaultReclaimEvery = 2 * time.Second
)

// Config describes a bookie.
type Config struct {
	// ID, if empty, comes from the directory. A wiped one is then a new bookie.
	ID ledger.BookieID
	// ClusterID is 32 hexadecimal digits.
	ClusterID string
	KV        metastore.KV
	// Ledgers says which ledgers have been deleted. If it is nil, all are kept.
	Ledgers metastore.LedgerRecords
	// ReclaimEvery paces the search for deleted ledgers and dead segments; zero means 2 s.
	ReclaimEvery time.Duration
	// FreeBytes, if set, holds back a compaction whose copies would fill the disk.
	FreeBytes func() int64
	// Dir holds log/ and index/. If it is empty the index stays in memory, which suits only a small log.
	Dir string
	// LogDir, if set, stands in for log/.
	LogDir vfs.Dir
	// Loop, if set, stands in for the bookie's own.
	Loop loop.Loop
	// SegmentBytes is the size at which a segment file is left for a new one; zero means 256 MiB.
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
	manifest, err := files.ReadManifest()
	if err != nil {
		return nil, err
	}
	config.SegmentBytes = cmp.Or(config.SegmentBytes, defaultSegmentBytes)
	config.ReclaimEvery = cmp.Or(config.ReclaimEvery, defaultReclaimEvery)
	b := &Bookie{
		id: config.ID, loop: config.Loop, files: files,
		metrics: newMetrics(config.Metrics), logger: config.Logger, failed: make(chan error, 1),
	}
	if b.loop == nil {
		b.loop = loop.NewSerial(context.WithoutCancel(ctx))
	}
	indexConfig := index.Config{Log: files, Logger: config.Logger, OnRebuild: b.metrics.indexRebuilds.Inc}
	if config.Dir != "" {
		indexConfig.Dir = filepath.Join(config.Dir, "index")
	}
	if b.index, err = index.Open(indexConfig, manifest); err != nil {
		return nil, err
	}
	if err := b.resume(ctx, manifest, config.SegmentBytes); err != nil {
		return nil, errors.Join(err, b.index.Close())
	}
	b.metrics.logBytes.Set(float64(sum(b.sizes)))
	exportLiveBytes(config.Metrics, b.index)
	b.core = &core{fenced: b.index.Fenced(), deleted: manifest.Deleted}
	b.reclaimer = newReclaimer(b, config)
	b.loop.Post(func() {
		b.scheduleFlush()
		b.reclaimer.reviewSoon()
	})
	if config.Ledgers != nil {
		b.collector = collect.Start(ctx, collect.Config{
			Loop: b.loop, Records: config.Ledgers, ClusterID: config.ClusterID, Dir: files.Dir(), Every: config.ReclaimEvery,
			Held: b.index.Ledgers, Delete: b.reclaimer.delete, Logger: config.Logger, Metrics: config.Metrics,
		})
	}
	return b, nil
}

// resume replays the log into the index, and finishes any removal that a crash cut short.
func (b *Bookie) resume(ctx context.Context, manifest *segment.Manifest, segmentBytes int64) (err error) {
	b.log, err = b.files.Resume(manifest, b.index.Stored(), segmentBytes, b.logger, func(group segment.Group) error {
		if b.index.Add(group); b.index.Unflushed() > 1 {
			return cmp.Or(b.index.Flush(), ctx.Err())
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.end = b.log.End()
	if b.sizes, err = b.files.Sizes(manifest, b.end); err == nil {
		err = b.files.Unlink(manifest)
	}
	if err != nil {
		return errors.Join(err, b.log.Close())
	}
	return nil
}

// join returns the log, once it and etcd agree on whose it is. A bookie that lost
// its files would deny entries that it once confirmed, and recovery would believe it.
func join(ctx context.Context, config *Config) (segment.Files, error) {
	cluster, err := hex.DecodeString(config.ClusterID)
	if err != nil || len(cluster) != 16 {
		return segment.Files{}, fmt.Errorf("cluster id %q is not 32 hexadecimal digits", config.ClusterID)
	}
	dir := config.LogDir
	if dir == nil {
		if dir, err = vfs.OpenDir(filepath.Join(config.Dir, "log")); err != nil {
			return segment.Files{}, err
		}
	}

	files, err := segment.Find(dir)
	if errors.Is(err, segment.ErrNoLog) {
		if _, err = metastore.Get(ctx, config.KV, metastore.Cookies.Of(config.ID)); err == nil {
			return segment.Files{}, fmt.Errorf("bookie %s has stored data before, but its log in %s is gone; restore that directory", config.ID, config.Dir)
		}
		if errors.Is(err, metastore.ErrNotFound) {
			identity := segment.Identity{Cluster: [16]byte(cluster)}
			_, _ = rand.Read(identity.Disk[:]) // It never fails.
			files, err = segment.Create(dir, identity)
		}
	}
	if err != nil {
		return segment.Files{}, err
	}

	identity := files.Identity()
	if identity.Cluster != [16]byte(cluster) {
		return segment.Files{}, fmt.Errorf("the log in %s belongs to cluster %x, but etcd holds cluster %x; restore the etcd that goes with it",
			config.Dir, identity.Cluster, cluster)
	}
	// The log's name may be only in the page cache, left by a start that was killed.
	if err := dir.Sync(); err != nil {
		return segment.Files{}, err
	}
	disk := hex.EncodeToString(identity.Disk[:])
	config.ID = cmp.Or(config.ID, disk[:16])
	cookie, _, err := metastore.Ensure(ctx, config.KV, metastore.Cookies.Of(config.ID), &metapb.Cookie{DiskId: disk})
	if err == nil && cookie.Record.GetDiskId() != disk {
		err = fmt.Errorf("the log in %s is not the one that bookie %s joined the cluster with; restore that one", config.Dir, config.ID)
	}
	return files, err
}
