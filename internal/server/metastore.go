package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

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
	Members []string
}

// Run serves until ctx ends or etcd fails.
func (m *Metastore) Run(ctx context.Context) error {
	peer := advertise(m.AdvertisedPeer, m.PeerAddr)
	if len(m.Members) > 0 && !slices.Contains(m.Members, peer) {
		return fmt.Errorf("--members must include this member, which is %s; see --advertised-peer-addr", peer)
	}
	return m.run(func(*running) error {
		// Trying the ports first gives the same clear refusal as the other roles do.
		for flag, address := range map[string]string{"--listen-addr": m.ListenAddr, "--peer-addr": m.PeerAddr} {
			listener, err := listen(flag, address)
			if err != nil {
				return err
			}
			_ = listener.Close()
		}
		if len(m.Members) > 1 {
			m.Logger.Info("waiting for a majority of the members", "members", m.Members)
		}
		etcd, err := embedded.Start(ctx, embedded.Config{
			Dir: filepath.Join(m.DataDir, "etcd"), ListenAddr: m.ListenAddr, PeerAddr: m.PeerAddr, AdvertisedPeer: peer, Members: m.Members, Logger: m.Logger,
		})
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
			return errors.New("etcd has stopped")
		}
	})
}
