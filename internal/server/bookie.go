package server

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/bookie/directory"
	"github.com/varve-io/varve/bookie/stream"
	"github.com/varve-io/varve/internal/vfs"
)

// Bookie is one bookie of a cluster.
type Bookie struct {
	Process
	Etcd []string
	Rack string
	// Advertised, if empty, follows from the address listened on.
	Advertised string
}

// Run serves until ctx ends or the disk fails.
func (b *Bookie) Run(ctx context.Context) error {
	return b.run(traits{hasPeers: true, advertised: []string{b.Advertised}}, func(r *running) error {
		kv, clusterID, err := r.joinCluster(ctx, b.Etcd, "")
		if err != nil {
			return err
		}
		freeBytes := func() int64 { return vfs.FreeBytes(b.DataDir) }
		var store *bookie.Bookie
		if err := r.untilEtcdAnswers(ctx, func() (err error) {
			store, err = bookie.Open(ctx, bookie.Config{
				ClusterID: clusterID, KV: kv, Ledgers: kv, Dir: b.DataDir, FreeBytes: freeBytes, Logger: b.Logger, Metrics: r.registry,
			})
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
			FreeBytes: freeBytes, Logger: b.Logger,
		}
		if err := r.untilEtcdAnswers(ctx, func() error { return announcement.RecordPlace(ctx) }); err != nil {
			return err
		}
		workers.Go(func() {
			announcement.StayLive(ctx, sync.OnceFunc(func() {
				r.endpoints.markRunning(http.NotFoundHandler(), func() bool { return ctx.Err() == nil })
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
