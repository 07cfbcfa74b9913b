package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

// Lookup returns a topic's owner, choosing one if it has none. The topic need not exist.
func (s *Service) Lookup(ctx context.Context, _ Principal, name names.Topic) (Owner, error) {
	if err := s.checkNamespace(ctx, name.NamespacePath()); err != nil {
		return Owner{}, err
	}
	return s.config.Locator.Owner(ctx, name)
}

// IsOtherBroker reports whether a Pulsar address is another broker's, and fails if it is nobody's.
func (s *Service) IsOtherBroker(ctx context.Context, _ Principal, address string) (bool, error) {
	return s.config.Locator.IsOther(ctx, address)
}

// etcdPatience is how long a status waits to hear from etcd.
const etcdPatience = 4 * time.Second

// ClusterStatus is the cluster as this broker sees it. A standalone server lists no broker.
type ClusterStatus struct {
	ownership.Status
	Bookies []BookieStatus `json:"bookies"`
	// Problems is empty for a healthy cluster.
	Problems []string `json:"problems"`
}

// BookieStatus describes a bookie that has ever served.
type BookieStatus struct {
	ID        string `json:"id"`
	Address   string `json:"address"`
	Rack      string `json:"rack"`
	Live      bool   `json:"live"`
	FreeBytes int64  `json:"freeBytes"`
}

// ClusterStatus answers without etcd too.
func (s *Service) ClusterStatus(ctx context.Context, _ Principal) (status ClusterStatus, err error) {
	status.Problems = []string{}
	problem := func(format string, args ...any) {
		status.Problems = append(status.Problems, fmt.Sprintf(format, args...))
	}
	ping, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	if metastore.Ping(ping, s.config.KV) != nil {
		problem("This broker cannot reach a majority of etcd, so no topic can be loaded here, and this list may be out of date.")
	}
	if status.Status, err = s.config.Locator.Status(ctx); err != nil {
		return status, err
	}
	for _, b := range status.Brokers {
		switch b.State {
		case ownership.Silent:
			problem("Broker %s does not answer heartbeats at %s.", b.Pulsar, b.HTTP)
		case ownership.InDoubt:
			problem("Broker %s has not renewed its lease in etcd.", b.Pulsar)
		case ownership.Unreached:
			problem("Clients do not reach broker %s, so it is given no bundles; check its --advertised-pulsar-addr.", b.Pulsar)
		case ownership.Up, ownership.Stopping:
		}
	}

	for _, m := range s.config.Bookies.Members() {
		status.Bookies = append(status.Bookies, BookieStatus{ID: m.ID, Address: m.Address, Rack: m.Rack, Live: m.Live, FreeBytes: m.FreeBytes})
	}
	slices.SortStableFunc(status.Bookies, func(a, b BookieStatus) int { return cmp.Compare(a.Address, b.Address) })
	for _, b := range status.Bookies {
		if !b.Live {
			problem("Bookie %s at %s is down.", b.ID, b.Address)
		}
	}
	if err := s.config.Quorum.CheckAmong(s.config.Bookies.Members()); err != nil {
		problem("No new ledger can be opened: %v.", err)
	}
	return status, nil
}
