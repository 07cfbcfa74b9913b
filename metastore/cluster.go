package metastore

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// JoinCluster joins with the format versions that this binary knows.
func JoinCluster(ctx context.Context, kv KV, name, freshID string) (string, error) {
	return Formats{}.JoinCluster(ctx, kv, name, freshID)
}

// JoinCluster returns the cluster's id, or ErrUnknownFormat. In an empty etcd it first creates the
// cluster, as freshID, with the newest format version and the default tenant and namespace.
// The first name given is the cluster's for good; a bookie gives none.
func (f Formats) JoinCluster(ctx context.Context, kv KV, name, freshID string) (string, error) {
	fresh := &metapb.Cluster{Id: freshID, Name: name, FormatVersion: f.OrBuiltIn().Newest}
	for {
		cluster, _, err := EnsureWhile(ctx, kv, clusterKey, fresh, []Condition{{Key: string(restoringKey)}},
			Put(Scopes.Of(names.DefaultTenant), &metapb.Scope{}),
			Put(Scopes.Of(names.DefaultTenant+"/"+names.DefaultNamespace), &metapb.Scope{}))
		if errors.Is(err, ErrConflict) {
			return "", errRestoring
		} else if err != nil {
			return "", err
		}
		if err := f.checkCluster(cluster.Record); err != nil {
			return "", err
		}
		switch stored := cluster.Record.GetName(); {
		case name == "" || name == stored:
			return cluster.Record.GetId(), nil
		case stored != "":
			return "", fmt.Errorf("this cluster is named %q, not %q; start with --cluster %s", stored, name, stored)
		}
		cluster.Record.Name = name
		if _, err := (Swap{Write: Put(clusterKey, cluster.Record), Revision: cluster.Revision}).Commit(ctx, kv); err != nil && !errors.Is(err, ErrConflict) {
			return "", err
		}
	}
}

// Ping succeeds if a majority of etcd's members answers.
func Ping(ctx context.Context, kv KV) error {
	_, err := Get(ctx, kv, clusterKey)
	return err
}
