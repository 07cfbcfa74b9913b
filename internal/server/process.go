// Package server wires the roles into a process.
package server

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"log/slog"
	"net"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/varve-io/varve/broker"
	"github.com/varve-io/varve/internal/certs"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/reload"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/metastore"
)

// Process is what every role is configured with.
type Process struct {
	// DataDir is empty for a role that stores nothing.
	DataDir   string
	Addresses Addresses
	Security  Security
	Version   string
	Logger    *slog.Logger
	// Profiling serves Go's profiles under /debug/pprof/.
	Profiling bool
	// Flags is each one's value, by name, for /debug/config.
	Flags map[string]string
	// OnReady is told the addresses in use, once the role is serving.
	OnReady func(Addresses)
}

// running is a process that has its directory and its ports.
type running struct {
	Process
	listeners listeners
	registry  *prometheus.Registry
	endpoints *endpoints
	// certs is nil without TLS.
	certs  *certs.Store
	access broker.Security
	// guard is nil for a role without clients.
	guard   *broker.Guard
	watcher *reload.Watcher
	started cleanups
}

// run tries first what can be refused at once, and undoes all that was started once role returns.
func (p Process) run(t traits, role func(*running) error) (err error) {
	if err := p.Security.check(t); err != nil {
		return err
	}
	if err := p.checkExposure(t); err != nil {
		return err
	}
	r := &running{Process: p, registry: prometheus.NewRegistry()}
	defer func() { err = errors.Join(err, r.started.run()) }()
	if err := r.loadSecurity(t); err != nil {
		return err
	}
	if p.DataDir != "" {
		lock, err := vfs.LockDir(p.DataDir)
		if err != nil {
			return err
		}
		r.started.add(lock.Close)
	}
	if err := r.openAuditLog(); err != nil {
		return err
	}
	if r.listeners, r.Addresses, err = listenAll(p.Addresses, &r.started); err != nil {
		return err
	}
	r.secureListeners()
	if t.hasClients {
		r.guard = broker.NewGuard(r.access, r.Logger, r.registry)
	}
	if r.listeners.http != nil {
		r.exportProcess(t)
		r.endpoints = r.serveEndpoints(t)
		r.started.add(r.endpoints.close)
	}
	serving, stop := context.WithCancel(context.Background())
	defer stop()
	go tendHeap(serving)
	return role(r)
}

func (r *running) dialEtcd(endpoints []string) (*metastore.Etcd, error) {
	client, err := metastore.Dial(endpoints, grpc.WithTransportCredentials(r.memberCredentials()))
	if err != nil {
		return nil, err
	}
	r.started.add(client.Close)
	r.Logger.Info("joining the cluster, once etcd answers", "etcd", endpoints)
	return metastore.NewEtcd(client, metastore.Prefix), nil
}

// joinCluster waits for etcd, so that roles may start in any order.
func (r *running) joinCluster(ctx context.Context, endpoints []string, name string) (kv *metastore.Etcd, id string, err error) {
	if kv, err = r.dialEtcd(endpoints); err != nil {
		return nil, "", err
	}
	err = r.untilEtcdAnswers(ctx, func() (err error) {
		id, err = metastore.JoinCluster(ctx, kv, name, newClusterID())
		return err
	})
	return kv, id, err
}

func (r *running) untilEtcdAnswers(ctx context.Context, attempt func() error) error {
	for retry := 0; ; retry++ {
		err := attempt()
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !errors.Is(err, metastore.ErrUnreachable) {
			return err
		}
		if retry == 0 {
			r.Logger.Warn("waiting for etcd", "error", err)
		}
		metastore.Sleep(ctx, loop.Backoff(retry))
	}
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
