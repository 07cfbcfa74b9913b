// Package embedded runs etcd inside this process. It exports only what wiring needs, and is not a public API.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage"
	"go.uber.org/zap"
)

// Config describes a member. With no addresses it is private: alone, with no listener at all.
type Config struct {
	Dir string
	// ListenAddr is for clients, and PeerAddr for other members.
	ListenAddr, PeerAddr string
	// AdvertisedPeer is how other members reach PeerAddr. It also names this member.
	AdvertisedPeer string
	// Members is every member's AdvertisedPeer. It is read only when Dir is empty.
	Members []string
	// TLS is nil for plain ports.
	TLS *TLS
	// Hosts, if there are any, are the only names that a plain ListenAddr answers HTTP requests for.
	Hosts []string
	// QuotaBytes is the size at which writes stop; zero means 2 GiB.
	QuotaBytes int64
	Logger     *slog.Logger
}

// Etcd is a running member. It compacts and defragments itself.
type Etcd struct {
	config Config
	server *embed.Etcd
	client *clientv3.Client
	peers  peers
	// removed is set once the others have said that it is no longer one of them.
	removed atomic.Bool

	stopWork context.CancelFunc
	workers  sync.WaitGroup
}

var errStopped = errors.New("etcd has stopped")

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
	config.QuotaBytes = cmp.Or(config.QuotaBytes, storage.DefaultQuotaBytes)
	e, c := &Etcd{config: config}, memberConfig(config)
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(errorsToSlog{logger: config.Logger, tls: config.TLS, removed: &e.removed}))
	if err := checkNotHalfLost(config.Dir); err != nil {
		return nil, err
	}
	if e.peers = (peers{config.TLS, c.PeerTLSInfo}); config.ListenAddr != "" && !hasWAL(config.Dir) {
		if err := admit(ctx, config, c, e.peers); err != nil {
			return nil, err
		}
	}
	if e.server, err = embed.StartEtcd(c); err != nil {
		return nil, err
	}
	warnOfOtherScheme(e.server, config)
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	e.stopWork = stopWork
	if config.ListenAddr != "" {
		e.workers.Go(func() { e.hurryElection(work) })
	}
	if err := e.awaitReady(ctx); err != nil {
		// Close would wait for a member that is still looking for its peers.
		stopWork()
		e.server.Server.HardStop()
		e.server.Close()
		e.workers.Wait()
		return nil, err
	}
	e.client = v3client.New(e.server.Server)
	e.workers.Go(func() { e.purgeWAL(work) })
	e.workers.Go(func() { (&upkeep{Etcd: e}).run(work) })
	return e, nil
}

func (e *Etcd) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-e.Stopped():
			cancel(e.Cause())
		case <-ctx.Done():
		}
	}()
	select {
	case <-e.server.Server.ReadyNotify():
		return e.earnVote(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func memberConfig(config Config) *embed.Config {
	c := embed.NewConfig()
	c.Name, c.Dir = "standalone", config.Dir
	config.TLS.apply(c)
	urlOf := config.TLS.urlOf
	// Any web page could write through the JSON gateway. An empty list of origins would allow them all.
	c.EnableGRPCGateway, c.CORS = false, map[string]struct{}{"none": {}}
	c.HostWhitelist = map[string]struct{}{}
	for _, host := range config.Hosts {
		c.HostWhitelist[host] = struct{}{}
	}

	if config.ListenAddr == "" {
		// A member must advertise a peer address, though nothing listens on it or dials it.
		c.ListenPeerUrls, c.ListenClientUrls, c.AdvertiseClientUrls = nil, nil, nil
		c.AdvertisePeerUrls = urlOf("127.0.0.1:2380")
	} else {
		c.Name, c.ListenPeerUrls, c.AdvertisePeerUrls = config.AdvertisedPeer, urlOf(config.PeerAddr), urlOf(config.AdvertisedPeer)
		host, _, _ := net.SplitHostPort(config.AdvertisedPeer)
		_, port, _ := net.SplitHostPort(config.ListenAddr)
		c.ListenClientUrls, c.AdvertiseClientUrls = urlOf(config.ListenAddr), urlOf(net.JoinHostPort(host, port))
	}
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	if len(config.Members) > 1 {
		members := make([]string, len(config.Members))
		for i, member := range config.Members {
			members[i] = member + "=" + urlOf(member)[0].String()
		}
		c.InitialCluster = strings.Join(members, ",")
	} else if config.ListenAddr == "" {
		// A private member elects itself, so short ticks cost nothing and set the time to start.
		c.TickMs, c.ElectionMs = 20, 100
	}

	// upkeep compacts, and purgeWAL deletes old log files.
	c.QuotaBackendBytes, c.MaxWalFiles = config.QuotaBytes, 0
	// These bound the raft log that is held in memory, kept on disk and replayed at start.
	c.SnapshotCount, c.SnapshotCatchUpEntries = 500, 100
	return c
}

// Client calls the member in process.
func (e *Etcd) Client() *clientv3.Client { return e.client }

// Stopped is closed when the member has stopped, for any reason.
func (e *Etcd) Stopped() <-chan struct{} { return e.server.Server.StopNotify() }

// Close stops the member.
func (e *Etcd) Close() {
	e.stopWork()
	e.workers.Wait()
	_ = e.client.Close() // With no connection to close, it reports only its own cancellation.
	// A leader first tries to pass its place on, and waits for long if its peers are stopping too.
	defer time.AfterFunc(time.Second, e.server.Server.HardStop).Stop()
	e.server.Close()
}
