package service

import (
	"cmp"
	"context"
	"errors"
	"slices"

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

// ClusterStatus is who is in the cluster, as etcd has it. A standalone server lists nobody.
type ClusterStatus struct {
	Brokers []BrokerStatus `json:"brokers"`
	Bookies []BookieStatus `json:"bookies"`
}

// BrokerStatus describes a broker that holds a lease.
type BrokerStatus struct {
	Pulsar   string `json:"pulsarAddress"`
	HTTP     string `json:"httpAddress"`
	Bundles  int    `json:"bundles"`
	Draining bool   `json:"draining"`
}

// BookieStatus describes a bookie that has ever served.
type BookieStatus struct {
	ID        string `json:"id"`
	Address   string `json:"address"`
	Rack      string `json:"rack"`
	Live      bool   `json:"live"`
	FreeBytes int64  `json:"freeBytes"`
}

// ClusterStatus asks etcd, not this broker's view.
func (s *Service) ClusterStatus(ctx context.Context, _ Principal) (status ClusterStatus, err error) {
	brokers, brokersErr := metastore.List(ctx, s.config.KV, metastore.Brokers)
	if brokersErr != nil {
		return status, brokersErr
	}
	bundles, bundlesErr := metastore.List(ctx, s.config.KV, metastore.Bundles)
	cookies, cookiesErr := metastore.List(ctx, s.config.KV, metastore.Cookies)
	bookies, bookiesErr := metastore.List(ctx, s.config.KV, metastore.Bookies)
	if err := errors.Join(bundlesErr, cookiesErr, bookiesErr); err != nil {
		return status, err
	}

	owned := map[string]int{}
	for _, bundle := range bundles.Records {
		owned[bundle.Record.GetBroker()]++
	}
	for id, b := range brokers.Records {
		status.Brokers = append(status.Brokers, BrokerStatus{
			Pulsar: b.Record.GetPulsarAddress(), HTTP: b.Record.GetHttpAddress(), Bundles: owned[id], Draining: b.Record.GetDraining(),
		})
	}
	for id, cookie := range cookies.Records {
		if live, isLive := bookies.Records[id]; cookie.Record.GetAddress() != "" {
			status.Bookies = append(status.Bookies, BookieStatus{
				ID: id, Address: cookie.Record.GetAddress(), Rack: cookie.Record.GetRack(), Live: isLive, FreeBytes: live.Record.GetFreeBytes(),
			})
		}
	}
	slices.SortFunc(status.Brokers, func(a, b BrokerStatus) int { return cmp.Compare(a.Pulsar, b.Pulsar) })
	slices.SortFunc(status.Bookies, func(a, b BookieStatus) int { return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.ID, b.ID)) })
	return status, nil
}
