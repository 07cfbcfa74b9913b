// Package embedded runs etcd inside this process. It is not a public API.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
)

// Config describes a member. With no addresses it is private: alone, with no listener at all.
type Config struct {
	Dir string
	// ListenAddr is for clients, and PeerAddr for other members.
	ListenAddr, PeerAddr string
	// AdvertisedPeer is how other members reach PeerAddr. It also names this member.
	AdvertisedPeer string
	// Members is every member's AdvertisedPeer. It is read only at the first start.
	Members []string
	// TLS is nil for plain ports.
	TLS *TLS
	// Hosts, if there are any, are the only names that a plain ListenAddr answers HTTP requests for.
	Hosts  []string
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
	warnOfOtherScheme(server, config)
	select {
	case <-server.Server.ReadyNotify():
		return &Etcd{server: server, client: v3client.New(server.Server)}, nil
	case <-server.Server.StopNotify():
		err = errors.New("it stopped while starting")
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	// Close would wait for a member that is still looking for its peers.
	server.Server.HardStop()
	server.Close()
	return nil, err
}

func memberConfig(config Config) *embed.Config {
	c := embed.NewConfig()
	c.Name, c.Dir = "standalone", config.Dir
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(errorsToSlog{logger: config.Logger, tls: config.TLS}))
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
	} else {
		// A lone member elects itself, so short ticks cost nothing and set the time to start.
		c.TickMs, c.ElectionMs = 20, 100
	}

	// etcd keeps every old revision unless told otherwise, until its quota stops all writes.
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModeRevision, "10000"
	// These bound the raft log that is held in memory and replayed at start.
	c.SnapshotCount, c.SnapshotCatchUpEntries = 2000, 100
	return c
}

// Client calls the member in process.
func (e *Etcd) Client() *clientv3.Client { return e.client }

// Stopped is closed when the member has stopped, for any reason.
func (e *Etcd) Stopped() <-chan struct{} { return e.server.Server.StopNotify() }

// Close stops the member.
func (e *Etcd) Close() {
	_ = e.client.Close() // With no connection to close, it reports only its own cancellation.
	// A leader first tries to pass its place on, and waits for long if its peers are stopping too.
	defer time.AfterFunc(time.Second, e.server.Server.HardStop).Stop()
	e.server.Close()
}
