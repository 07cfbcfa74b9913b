package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// Lookup returns a topic's owner, choosing one if it has none. The topic need not exist.
func (s *Service) Lookup(ctx context.Context, who Principal, name names.Topic) (Owner, error) {
	if err := s.allow(ctx, who, Look, policy.Target(name)); err != nil {
		return Owner{}, err
	}
	return s.config.Locator.Owner(ctx, name)
}

// IsOtherBroker reports whether a Pulsar address is another broker's, and fails if it is nobody's.
func (s *Service) IsOtherBroker(ctx context.Context, who Principal, address string) (bool, error) {
	if err := s.allow(ctx, who, Connect, policy.Target{}); err != nil {
		return false, err
	}
	return s.config.Locator.IsOther(ctx, address)
}

// Brokers is never empty.
func (s *Service) Brokers(ctx context.Context, who Principal) (all []Owner, err error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return nil, err
	}
	status, err := s.config.Locator.Status(ctx)
	for _, b := range status.Brokers {
		all = append(all, Owner{Pulsar: b.Pulsar, HTTP: b.HTTP, Self: b.Self})
	}
	if err == nil && len(all) == 0 {
		sole, err := s.config.Locator.Owner(ctx, names.Topic{})
		return []Owner{sole}, err
	}
	return all, err
}

// BundlesOf names those that a broker owns.
func (s *Service) BundlesOf(ctx context.Context, who Principal, broker Owner) (owned []string, err error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return nil, err
	}
	if broker.Sole {
		for _, namespace := range s.config.Policies.Each(policy.Namespace) {
			all, _ := s.config.Locator.Bundles(ctx, namespace.String()) // A sole broker's are fixed.
			for _, bundle := range all {
				owned = append(owned, bundle.String())
			}
		}
	}
	status, err := s.config.Locator.Status(ctx)
	for _, bundle := range status.Bundles {
		if bundle.Owner == broker.Pulsar {
			owned = append(owned, bundle.Name)
		}
	}
	return owned, err
}

// Bundles is all of a namespace's, in order.
func (s *Service) Bundles(ctx context.Context, who Principal, in policy.Target) ([]Bundle, error) {
	if err := s.allow(ctx, who, Look, in); err != nil {
		return nil, err
	}
	return s.config.Locator.Bundles(ctx, in.At(policy.Namespace).String())
}

// Bundle finds one by its span.
func (s *Service) Bundle(ctx context.Context, who Principal, namespace policy.Target, span string) (Bundle, error) {
	all, err := s.Bundles(ctx, who, namespace)
	if i := slices.IndexFunc(all, func(b Bundle) bool { return b.Span() == span }); i >= 0 {
		return all[i], nil
	} else if err == nil {
		err = refusal.New(refusal.NotFound, "%v has no bundle %s", namespace, names.Quote(span))
	}
	return Bundle{}, err
}

// SplitBundle halves one of this broker's. For another's it only returns the owner.
func (s *Service) SplitBundle(ctx context.Context, who Principal, whole Bundle) (Owner, error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return Owner{}, err
	}
	owner, err := s.config.Locator.Split(ctx, whole)
	if errors.Is(err, ownership.ErrIndivisible) {
		err = refusal.New(refusal.BadValue, "bundle %v cannot be split: %v", whole, err)
	}
	return owner, err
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
	Group     string `json:"group"`
	Live      bool   `json:"live"`
	FreeBytes int64  `json:"freeBytes"`
	ReadOnly  bool   `json:"readOnly"`
	// Standing is leaving, retired or replaced, or empty for an ordinary bookie.
	Standing       string `json:"standing"`
	DamagedEntries int64  `json:"damagedEntries"`
}

// ClusterStatus answers without etcd too.
func (s *Service) ClusterStatus(ctx context.Context, who Principal) (status ClusterStatus, err error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return status, err
	}
	status.Problems = []string{}
	problem := func(format string, args ...any) {
		status.Problems = append(status.Problems, fmt.Sprintf(format, args...))
	}
	ofMetastore := s.metastoreProblems(ctx)
	ping, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	if metastore.Ping(ping, s.config.KV) != nil {
		problem("This broker cannot reach a majority of etcd, so no topic can be loaded here, and this list may be out of date.")
	} else if lost := s.config.Repair.LostLedgers(ping); lost > 0 {
		problem("Ledgers with entries that no bookie has: %d. `varve repair status` lists their topics.", lost)
	}
	status.Problems = append(status.Problems, ofMetastore()...)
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

	if s.config.Repair.AwaitsRelease() {
		problem("etcd has been restored, and nothing from before is trimmed. Put back newer subscriptions and policies, then run `varve repair release`.")
	}

	status.Bookies = append([]BookieStatus{}, s.bookies()...)
	for _, b := range status.Bookies {
		switch {
		case b.Standing == retired:
		case b.Standing == replaced:
			problem("Bookie %s at %s has been replaced, and its ledgers are still being copied.", b.ID, b.Address)
		case !b.Live:
			problem("Bookie %s at %s is down.", b.ID, b.Address)
		case b.ReadOnly && b.Address != "":
			problem("Bookie %s at %s is read-only, with %d MiB free.", b.ID, b.Address, b.FreeBytes>>20)
		}
	}
	if err := (ledger.Layout{Quorum: s.config.Quorum}).CheckAmong(s.config.Bookies.Members()); err != nil {
		problem("No new ledger can be opened: %v.", err)
	}
	return status, nil
}
