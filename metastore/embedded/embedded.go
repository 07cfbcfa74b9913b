// Package embedded runs etcd inside this process. It is not a public API.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
)

// Config describes a private etcd: one member, with no listener at all.
type Config struct {
	Dir    string
	Logger *slog.Logger
}

// Etcd is a running member.
type Etcd struct {
	server *embed.Etcd
	client *clientv3.Client
}

// Start returns once the member can serve.
func Start(ctx context.Context, config Config) (_ *Etcd, err error) {
	// etcd reports some kinds of damage to its files by panicking.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = fmt.Errorf("cannot start etcd in %s: %w", config.Dir, err)
		}
	}()
	server, err := embed.StartEtcd(memberConfig(config))
	if err != nil {
		return nil, err
	}
	select {
	case <-server.Server.ReadyNotify():
		return &Etcd{server: server, client: v3client.New(server.Server)}, nil
	case <-server.Server.StopNotify():
		err = errors.New("it stopped while starting")
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	server.Close()
	return nil, err
}

func memberConfig(config Config) *embed.Config {
	c := embed.NewConfig()
	c.Name, c.Dir = "standalone", config.Dir
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(errorsToSlog{logger: config.Logger}))

	// A member must advertise a peer address, though nothing listens on it or dials it.
	c.ListenPeerUrls, c.ListenClientUrls, c.AdvertiseClientUrls = nil, nil, nil
	c.AdvertisePeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:2380"}}
	c.InitialCluster = c.InitialClusterFromName(c.Name)

	// A lone member elects itself, so short ticks cost nothing and set the time to start.
	c.TickMs, c.ElectionMs = 20, 100

	// etcd keeps every old revision unless told otherwise, until its quota stops all writes.
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModeRevision, "10000"
	// These bound the raft log that is held in memory and replayed at start.
	c.SnapshotCount, c.SnapshotCatchUpEntries = 2000, 100
	return c
}

// KV is an in-process client.
func (e *Etcd) KV() clientv3.KV { return e.client.KV }

// Stopped is closed when the member has stopped, for any reason.
func (e *Etcd) Stopped() <-chan struct{} { return e.server.Server.StopNotify() }

// Close stops the member.
func (e *Etcd) Close() {
	_ = e.client.Close() // With no connection to close, it reports only its own cancellation.
	e.server.Close()
}
