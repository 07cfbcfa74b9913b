// Package server wires the roles into a process.
package server

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/metastore/embedded"
)

const (
	standaloneBookie = "standalone"
	// stopTimeout is how long topics have to close before they are left to recovery.
	stopTimeout = 20 * time.Second
)

// Addresses are where a server listens, each as host:port.
type Addresses struct {
	Pulsar, HTTP, GRPC string
}

// StandaloneConfig describes a server with every role.
type StandaloneConfig struct {
	DataDir   string
	Cluster   string
	Addresses Addresses
	Broker    broker.Settings
	Version   string
	Logger    *slog.Logger
	// Profiling serves Go's profiles under /debug/pprof/.
	Profiling bool
	// OnReady is told the addresses in use, once clients are being served.
	OnReady func(Addresses)
}

// RunStandalone runs etcd, a bookie and a broker until ctx ends or one of them fails.
func RunStandalone(ctx context.Context, config StandaloneConfig) (err error) {
	var started cleanups
	defer func() { err = errors.Join(err, started.run()) }()

	// What can be refused at once is tried first.
	lock, err := vfs.LockDir(config.DataDir)
	if err != nil {
		return err
	}
	started.add(lock.Close)
	listeners, err := listenAll(config.Addresses, &started)
	if err != nil {
		return err
	}

	defer keepHeapFloor(config.Broker.MemoryBytes / 4)()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	etcd, err := embedded.Start(ctx, embedded.Config{Dir: filepath.Join(config.DataDir, "etcd"), Logger: config.Logger})
	if err != nil {
		return err
	}
	started.add(func() error { etcd.Close(); return nil })
	kv := metastore.NewEtcd(etcd.KV(), metastore.Prefix)
	clusterID, err := metastore.JoinCluster(ctx, kv, config.Cluster, newClusterID())
	if err != nil {
		return err
	}

	store, err := bookie.Open(ctx, bookie.Config{
		ID: standaloneBookie, ClusterID: clusterID, KV: kv, Dir: filepath.Join(config.DataDir, "bookie"),
		Logger: config.Logger, Metrics: registry,
	})
	if err != nil {
		return err
	}
	started.add(store.Close)

	b, err := broker.Start(broker.Config{
		Settings: config.Broker, Cluster: config.Cluster, KV: kv,
		Bookies: ledger.NewFixedCluster(map[ledger.BookieID]ledger.Bookie{standaloneBookie: store}),
		Quorum:  ledger.Quorum{Ensemble: 1, Write: 1, Ack: 1},
		Pulsar:  listeners.pulsar, Version: config.Version, Logger: config.Logger, Metrics: registry,
	})
	if err != nil {
		return err
	}
	endpoints := serveEndpoints(listeners, registry, b.Admin(), config.Profiling, config.Logger)
	started.add(endpoints.close)
	config.OnReady(Addresses{Pulsar: listeners.pulsar.Addr().String(), HTTP: listeners.http.Addr().String(), GRPC: listeners.grpc.Addr().String()})

	select {
	case <-ctx.Done():
		config.Logger.Info("stopping")
	case failure := <-store.Failed():
		err = fmt.Errorf("the bookie has stopped; nothing confirmed is lost: %w", failure)
	case <-etcd.Stopped():
		err = errors.New("etcd has stopped; nothing confirmed is lost")
	}
	endpoints.markStopping()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if err != nil {
		cancel() // With no storage, there is nothing to wait for.
		_ = b.Close(grace)
		return err
	}
	return b.Close(grace)
}

// keepHeapFloor makes the collector pace itself as if the heap held bytes more, until
// the result is called. Messages stream through a heap that is otherwise small, and it
// would collect, return pages and fault them in again many times a second. The
// allocation is never touched, so it takes no real memory.
func keepHeapFloor(bytes int64) (release func()) {
	floor := make([]byte, min(bytes, 64<<20))
	return func() { runtime.KeepAlive(floor) }
}

func newClusterID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

// cleanups run in the reverse of the order added.
type cleanups []func() error

func (c *cleanups) add(cleanup func() error) { *c = append(*c, cleanup) }

func (c *cleanups) run() (err error) {
	for _, cleanup := range slices.Backward(*c) {
		if failure := cleanup(); !errors.Is(failure, net.ErrClosed) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
