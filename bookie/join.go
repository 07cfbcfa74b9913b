package bookie

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
)

// ErrLogGone means that a bookie with a given ID has stored data before, and that its log is not there.
var ErrLogGone = errors.New("it has stored data before")

// ClusterOf returns the id of the cluster that the log under dir belongs to, or nothing if that cannot be told.
func ClusterOf(dir string) string {
	log, err := vfs.OpenDir(filepath.Join(dir, "log"))
	if err != nil {
		return ""
	}
	files, err := segment.Find(log)
	if err != nil {
		return ""
	}
	cluster := files.Identity().Cluster
	return hex.EncodeToString(cluster[:])
}

// join returns the log, once it and etcd agree on whose it is. A bookie that lost
// its files would deny entries that it once confirmed, and recovery would believe it.
func join(ctx context.Context, config *Config) (segment.Files, error) {
	cluster, err := hex.DecodeString(config.ClusterID)
	if err != nil || len(cluster) != 16 {
		return segment.Files{}, fmt.Errorf("cluster id %q is not 32 hexadecimal digits", config.ClusterID)
	}
	if err := config.Formats.Admit(ctx, config.KV); err != nil {
		return segment.Files{}, err
	}
	dir := config.LogDir
	if dir == nil {
		if dir, err = vfs.OpenDir(filepath.Join(config.Dir, "log")); err != nil {
			return segment.Files{}, err
		}
	}
	files, err := segment.Find(dir)
	if errors.Is(err, segment.ErrNoLog) {
		files, err = createLog(ctx, config, dir, [16]byte(cluster))
	}
	if err != nil {
		return segment.Files{}, err
	}

	identity := files.Identity()
	if identity.Cluster != [16]byte(cluster) {
		return segment.Files{}, fmt.Errorf("the log in %s belongs to cluster %x, but etcd holds cluster %x; nothing was changed: use the etcd that goes with it, or bring that back with `varve restore`",
			config.Dir, identity.Cluster, cluster)
	}
	// The log's name may be only in the page cache, left by a start that was killed.
	if err := dir.Sync(); err != nil {
		return segment.Files{}, err
	}
	disk := hex.EncodeToString(identity.Disk[:])
	config.ID = cmp.Or(config.ID, disk[:16])
	return files, config.Formats.RegisterBookie(ctx, config.KV, config.ID, func(cookie *metapb.Cookie, exists bool) error {
		if exists && cookie.GetDiskId() != disk {
			return fmt.Errorf("the log in %s is not the one that bookie %s joined the cluster with; restore that one", config.Dir, config.ID)
		}
		cookie.DiskId = disk
		return nil
	})
}

func createLog(ctx context.Context, config *Config, dir vfs.Dir, cluster [16]byte) (segment.Files, error) {
	identity, limbo := segment.Identity{Cluster: cluster}, segment.Limbo{}
	_, _ = rand.Read(identity.Disk[:]) // It never fails.
	cookie, err := metastore.Get(ctx, config.KV, metastore.Cookies.Of(config.ID))
	if errors.Is(err, metastore.ErrNotFound) {
		return segment.Create(dir, identity, limbo)
	} else if err != nil {
		return segment.Files{}, err
	}
	if !config.AcceptLostLog {
		return segment.Files{}, fmt.Errorf("the log of bookie %s in %s is gone, and %w", config.ID, config.Dir, ErrLogGone)
	}
	if limbo.Below, err = metastore.NextLedgerID(ctx, config.KV); err != nil {
		return segment.Files{}, err
	}
	limbo.Cause = fmt.Sprintf("the log in %s was lost", config.Dir)
	config.Logger.Warn("starting without the log that was here; `varve repair status` lists the topics that have lost messages", "dir", config.Dir)
	// In this order, a crash between the two leaves the log gone still.
	cookie.Record.DiskId = hex.EncodeToString(identity.Disk[:])
	adopt := metastore.Swap{
		Write: metastore.Put(metastore.Cookies.Of(config.ID), cookie.Record), Revision: cookie.Revision,
		Also: []metastore.Write{metastore.Delete(metastore.Marks.Of(config.ID))},
	}
	if _, err := adopt.Commit(ctx, config.KV); err != nil {
		return segment.Files{}, err
	}
	return segment.Create(dir, identity, limbo)
}
