package server

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/varve-io/varve/internal/clash"
	"github.com/varve-io/varve/internal/reload"
	"github.com/varve-io/varve/metastore/embedded"
)

// Metastore is one member of etcd.
type Metastore struct {
	Process
	// ListenAddr is for brokers and bookies, and PeerAddr for other members. etcd binds them itself.
	ListenAddr, PeerAddr string
	// AdvertisedPeer, if empty, follows from PeerAddr.
	AdvertisedPeer string
	// Members is empty for a lone member.
	Members    []string
	QuotaBytes int64
}

// Run serves until ctx ends or etcd fails.
func (m *Metastore) Run(ctx context.Context) error {
	peer := advertise(m.AdvertisedPeer, m.PeerAddr)
	if len(m.Members) > 0 && !slices.Contains(m.Members, peer) {
		return clash.Errorf("--members must include this member, which is %s; see --advertised-peer-addr", peer)
	}
	role := traits{
		name: "metastore", hasPeers: true, advertised: []string{peer, m.ListenAddr}, etcd: []flagged{{"--listen-addr", m.ListenAddr}, {"--peer-addr", m.PeerAddr}},
	}
	return m.run(role, func(r *running) error {
		// Trying the ports first gives the same clear refusal as the other roles do.
		for _, address := range role.etcd {
			listener, err := listen(address.flag, address.value)
			if err != nil {
				return err
			}
			_ = listener.Close()
		}
		if len(m.Members) > 1 {
			m.Logger.Info("waiting for a majority of the members", "members", m.Members)
		}
		config := embedded.Config{
			Dir: filepath.Join(m.DataDir, "etcd"), ListenAddr: m.ListenAddr, PeerAddr: m.PeerAddr, AdvertisedPeer: peer, Members: m.Members,
			QuotaBytes: m.QuotaBytes, Logger: m.Logger,
		}
		if files := m.Security.TLS; r.certs != nil {
			config.TLS = &embedded.TLS{CertFile: files.Cert, KeyFile: files.Key, CAFile: files.MemberCA, OnFailure: r.certs.HandshakeFailed}
			if err := r.warnOfNewAuthority(); err != nil {
				return err
			}
		}
		if !beyondLoopback(m.ListenAddr) {
			config.Hosts = append(m.knownHosts(role), "localhost", "127.0.0.1", "::1")
		}
		etcd, err := embedded.Start(ctx, config)
		if err != nil {
			return err
		}
		defer etcd.Close()
		m.OnReady(Addresses{Listen: m.ListenAddr})
		select {
		case <-ctx.Done():
			m.Logger.Info("stopping")
			return nil
		case <-etcd.Stopped():
			return etcd.Cause()
		}
	})
}

func (r *running) warnOfNewAuthority() error {
	started := false
	_, err := reload.Files(r.watcher, "etcd's authority", func([][]byte) (none struct{}, err error) {
		if started {
			err = errors.New("etcd reads --tls-ca only at its start; restart this member")
		}
		started = true
		return none, err
	}, r.Security.TLS.MemberCA)
	return err
}
