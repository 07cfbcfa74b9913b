package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/restore"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/metastore/embedded"
)

const standaloneBookie = "standalone"

// Standalone is a server with every role.
type Standalone struct {
	Process
	Storage
	// AcceptLostLog starts it though the bookie's directory is gone.
	AcceptLostLog bool

	Cluster  string
	Settings broker.Settings
	// QuotaBytes is etcd's.
	QuotaBytes int64
}

// Run serves until ctx ends, or etcd or the bookie fails.
func (s *Standalone) Run(ctx context.Context) error {
	return s.run(traits{name: "standalone", hasClients: true}, func(r *running) error {
		if err := restore.CheckFinished(s.DataDir); err != nil {
			return err
		}
		// This may drop the ballast, without which etcd could not start on a full disk.
		disk, err := vfs.OpenDisk(s.DataDir, s.MinFreeBytes)
		if err != nil {
			return err
		}
		etcd, err := embedded.Start(ctx, embedded.Config{Dir: filepath.Join(s.DataDir, "etcd"), QuotaBytes: s.QuotaBytes, Logger: s.Logger})
		if err != nil {
			return err
		}
		r.started.add(func() error { etcd.Close(); return nil })
		kv := metastore.NewEtcd(etcd.Client(), metastore.Prefix)
		clusterID, err := metastore.JoinCluster(ctx, kv, s.Cluster, newClusterID())
		if err != nil {
			return err
		}
		if ctx, err = r.followFormat(ctx, kv); err != nil {
			return err
		}
		config := r.bookieConfig(s.Storage, disk, kv, clusterID, filepath.Join(s.DataDir, "bookie"))
		config.ID, config.AcceptLostLog = standaloneBookie, s.AcceptLostLog
		store, err := bookie.Open(ctx, config)
		if errors.Is(err, bookie.ErrLogGone) {
			return fmt.Errorf("%w; put that directory back, or use `varve restore`, or give its messages up with --accept-lost-log", err)
		} else if err != nil {
			return err
		}
		r.started.add(store.Close)

		return r.serveBroker(ctx, broker.Config{
			Settings: s.Settings, Cluster: s.Cluster, ClusterID: clusterID, KV: kv, Etcd: kv, CutLog: store.Cut,
			Bookies: ledger.FixedCluster{standaloneBookie: bookie.InProcess{Bookie: store}}, Quorum: ledger.Quorum{Ensemble: 1, Write: 1, Ack: 1},
		}, func() error {
			select {
			case <-ctx.Done():
				return nil
			case failure := <-store.Failed():
				return fmt.Errorf("the bookie has stopped; nothing confirmed is lost: %w", failure)
			case <-etcd.Stopped():
				return errors.New("etcd has stopped; nothing confirmed is lost")
			}
		})
	})
}
