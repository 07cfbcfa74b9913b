package service

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/varve-io/varve/broker/internal/geo"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

const maxClusters = 1000

// KnownCluster is how to reach a cluster. This one is known whether or not it has been described.
type KnownCluster = metapb.KnownCluster

// ClusterName is this cluster's.
func (s *Service) ClusterName() string { return s.config.Cluster }

// Clusters lists their names, in order.
func (s *Service) Clusters(ctx context.Context, who Principal) ([]string, error) {
	if err := s.allow(ctx, who, Connect, policy.Target{}); err != nil {
		return nil, err
	}
	return s.clusters(ctx)
}

func (s *Service) clusters(ctx context.Context) ([]string, error) {
	known, err := metastore.List(ctx, s.config.KV, metastore.KnownClusters)
	all := slices.AppendSeq([]string{s.config.Cluster}, maps.Keys(known.Records))
	slices.Sort(all)
	return slices.Compact(all), err
}

func (s *Service) checkClusters(ctx context.Context, field string, wanted []string) error {
	known, err := s.clusters(ctx)
	for _, name := range wanted {
		if err == nil && !slices.Contains(known, name) {
			err = refusal.New(refusal.BadValue, "%s: there is no cluster %s", field, names.Quote(name))
		}
	}
	return err
}

func errNoCluster(name string) error {
	return refusal.New(refusal.NotFound, "cluster %s does not exist", name)
}

// KnownCluster is nil for this cluster if nobody has described it.
func (s *Service) KnownCluster(ctx context.Context, who Principal, name string) (*KnownCluster, error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return nil, err
	}
	stored, err := metastore.Get(ctx, s.config.KV, metastore.KnownClusters.Of(name))
	if errors.Is(err, metastore.ErrNotFound) {
		if err = nil; name != s.config.Cluster {
			err = errNoCluster(name)
		}
	}
	return stored.Record, err
}

// EditCluster creates a cluster, or changes one.
func (s *Service) EditCluster(ctx context.Context, who Principal, name string, create bool, edit func(*KnownCluster)) error {
	all, err := s.Clusters(ctx, who)
	if err = errors.Join(s.allow(ctx, who, Operate, policy.Target{}), err); err != nil {
		return err
	}
	_, err = metastore.Edit(ctx, s.config.KV, metastore.KnownClusters.Of(name), func(known *KnownCluster, exists bool) ([]metastore.Condition, error) {
		switch exists = exists || name == s.config.Cluster; {
		case create && exists:
			return nil, refusal.New(refusal.Exists, "cluster %s already exists", name)
		case create && len(all) >= maxClusters:
			return nil, refusal.New(refusal.Full, "%d clusters are known, which is the limit", len(all))
		case !create && !exists:
			return nil, errNoCluster(name)
		}
		edit(known)
		for _, address := range [][3]string{
			{"serviceUrl", "http", known.HttpUrl}, {"serviceUrlTls", "https", known.HttpsUrl},
			{"brokerServiceUrl", "pulsar", known.PulsarUrl}, {"brokerServiceUrlTls", "pulsar+ssl", known.PulsarTlsUrl},
		} {
			if field, scheme, text := address[0], address[1], address[2]; text != "" && !hasScheme(text, scheme) {
				return nil, refusal.New(refusal.BadValue, "%s must be of the form %s://host:port", field, scheme)
			}
		}
		if err := geo.Check(known); err != nil {
			return nil, refusal.New(refusal.BadValue, "%v", err)
		}
		for _, peer := range known.Peers {
			if err := names.CheckIdentifier("peerClusterNames: cluster", peer); err != nil {
				return nil, refusal.New(refusal.InvalidName, "%v", err)
			}
		}
		return nil, nil
	})
	return err
}

// hasScheme looks only at the first of a list of hosts.
func hasScheme(text, scheme string) bool {
	first, _, _ := strings.Cut(text, ",")
	parsed, err := url.Parse(first)
	return err == nil && parsed.Scheme == scheme && parsed.Host != ""
}

// DeleteCluster takes only another cluster, on which no tenant is allowed by name.
func (s *Service) DeleteCluster(ctx context.Context, who Principal, name string) error {
	if _, err := s.KnownCluster(ctx, who, name); err != nil {
		return err
	}
	if name == s.config.Cluster {
		return refusal.New(refusal.InUse, "%s is this cluster", name)
	}
	scopes, err := metastore.List(ctx, s.config.KV, metastore.Scopes)
	for tenant, stored := range scopes.Records {
		if slices.Contains(stored.Record.GetAllowedClusters(), name) {
			return refusal.New(refusal.InUse, "cluster %s is among the allowedClusters of tenant %s", name, tenant)
		}
	}
	if err == nil {
		_, err = s.config.KV.Txn(ctx, metastore.Txn{Writes: []metastore.Write{metastore.Delete(metastore.KnownClusters.Of(name))}})
	}
	return err
}
