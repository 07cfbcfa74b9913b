package server

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/bookie/directory"
	"github.com/varve-io/varve/bookie/stream"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
)

// Bookie is one bookie of a cluster.
type Bookie struct {
	Process
	Storage
	Etcd []string
	Rack string
	// Advertised, if empty, follows from the address listened on.
	Advertised string
}

// join founds no cluster for a bookie that has one: that would stand in the way of restoring an etcd which was lost.
func (b *Bookie) join(ctx context.Context, r *running) (*metastore.Etcd, string, error) {
	own := bookie.ClusterOf(b.DataDir)
	if own == "" {
		return r.joinCluster(ctx, b.Etcd, "")
	}
	kv, err := r.dialEtcd(b.Etcd)
	for retry := 0; err == nil; retry++ {
		var check metastore.LedgerCheck
		if err = r.untilEtcdAnswers(ctx, func() (err error) {
			check, err = kv.CheckLedgers(ctx, "", nil)
			return err
		}); check.ClusterID != "" {
			return kv, check.ClusterID, nil
		}
		if retry == 0 && err == nil {
			b.Logger.Warn("etcd is empty, and this bookie belongs to a cluster; waiting for `varve restore`, or check --etcd", "cluster", own)
		}
		metastore.Sleep(ctx, loop.Backoff(retry))
	}
	return nil, "", err
}

// Run serves until ctx ends or the disk fails.
func (b *Bookie) Run(ctx context.Context) error {
	return b.run(traits{name: "bookie", hasPeers: true, advertised: []string{b.Advertised}}, func(r *running) error {
		defer keepHeapFloor(64 << 20)()
		disk, err := vfs.OpenDisk(b.DataDir, b.MinFreeBytes)
		if err != nil {
			return err
		}
		kv, clusterID, err := b.join(ctx, r)
		if err != nil {
			return err
		}
		if ctx, err = r.followFormat(ctx, kv); err != nil {
			return err
		}
		peers, err := directory.Open(ctx, kv, r.memberCredentials(), b.Logger)
		if err != nil {
			return err
		}
		r.started.add(peers.Close)
		config := r.bookieConfig(b.Storage, disk, kv, clusterID, b.DataDir)
		config.Peers = peers
		var store *bookie.Bookie
		if err := r.untilEtcdAnswers(ctx, func() (err error) {
			store, err = bookie.Open(ctx, config)
			return err
		}); err != nil {
			return err
		}
		r.started.add(store.Close)

		var workers sync.WaitGroup
		defer workers.Wait()
		server := stream.NewServer(store.ID(), store)
		defer server.Stop()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		served := make(chan error, 1)
		workers.Go(func() { served <- server.Serve(r.listeners.own) })

		announcement := directory.Announcement{
			KV: kv, ID: store.ID(), Address: advertise(b.Advertised, r.Addresses.Listen), Rack: b.Rack,
			Condition: store.Condition, Logger: b.Logger,
		}
		if err := r.untilEtcdAnswers(ctx, func() error { return announcement.RecordPlace(ctx) }); err != nil {
			return err
		}
		workers.Go(func() {
			announcement.StayLive(ctx, sync.OnceFunc(func() {
				r.endpoints.markRunning(role{routes: http.NotFoundHandler(), ready: func() bool { return ctx.Err() == nil }})
				r.OnReady(r.Addresses)
			}))
		})

		select {
		case <-ctx.Done():
			b.Logger.Info("stopping")
			return nil
		case failure := <-store.Failed():
			return fmt.Errorf("the bookie has stopped: %w", failure)
		case failure := <-served:
			return fmt.Errorf("cannot serve brokers: %w", failure)
		}
	})
}
