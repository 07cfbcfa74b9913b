package metastore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/pb/metapb"
)

// The format versions that this binary reads and writes. docs/formats.md says what each allows. The newest
// is text so that a build can play a later release:
//
//	-ldflags "-X github.com/varve-io/varve/metastore.newestFormat=2"
const oldestFormat = 1

var newestFormat = "1"

// ErrUnknownFormat means that a cluster, or a backup of one, uses a format version which a node does not know.
var ErrUnknownFormat = errors.New("unknown format version")

// Formats is the format versions that a node knows. The zero value stands for this binary's.
type Formats struct{ Oldest, Newest uint32 }

// OrBuiltIn gives this binary's for the zero value, and any other as it is.
func (f Formats) OrBuiltIn() Formats {
	if f != (Formats{}) {
		return f
	}
	newest, err := strconv.ParseUint(newestFormat, 10, 32)
	if err != nil || newest < oldestFormat {
		panic(fmt.Sprintf("metastore: this binary was built with %q for its newest format version", newestFormat))
	}
	return Formats{Oldest: oldestFormat, Newest: uint32(newest)}
}

// Check fails with ErrUnknownFormat unless it knows the version that something uses.
func (f Formats) Check(what string, version uint32) error {
	f = f.OrBuiltIn()
	fix := "run a newer release"
	switch {
	case version < f.Oldest:
		fix = "run `varve cluster finalize` under an earlier release first"
	case version <= f.Newest:
		return nil
	}
	return fmt.Errorf("%w: %s uses format version %d, and this binary knows %d to %d; %s", ErrUnknownFormat, what, version, f.Oldest, f.Newest, fix)
}

// stated takes a record that states no version for one of the first.
func stated(version uint32) uint32 { return max(version, 1) }

// FormatOf is the version in use.
func FormatOf(cluster *metapb.Cluster) uint32 { return stated(cluster.GetFormatVersion()) }

func (f Formats) checkCluster(cluster *metapb.Cluster) error {
	return f.Check("the cluster", FormatOf(cluster))
}

// Admit fails with ErrUnknownFormat if etcd holds a cluster whose version is not among these. It writes nothing.
func (f Formats) Admit(ctx context.Context, kv KV) error {
	_, err := f.admit(ctx, kv)
	return err
}

// admit returns the revision of the cluster's record, which is zero if there is none.
func (f Formats) admit(ctx context.Context, kv KV) (int64, error) {
	cluster, err := Get(ctx, kv, clusterKey)
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return cluster.Revision, f.checkCluster(cluster.Record)
}

// Register commits a transaction that makes a node known, provided that the node knows the cluster's version
// at that moment. A Finalize that has not seen what it wrote starts over.
func (f Formats) Register(ctx context.Context, kv KV, txn Txn) (TxnResult, error) {
	for {
		revision, err := f.admit(ctx, kv)
		if err != nil {
			return TxnResult{}, err
		}
		guarded := Txn{
			If:     append(slices.Clip(txn.If), Condition{Key: string(clusterKey), Revision: revision}),
			Writes: txn.Writes,
			Reads:  append(slices.Clip(txn.Reads), string(clusterKey)),
		}
		// An etcd with no cluster must be empty again once the node has gone, or nothing could be restored to it.
		if revision != 0 {
			guarded.Writes = append(slices.Clip(txn.Writes), Put(joinsKey, &metapb.Joins{}))
		}
		result, err := kv.Txn(ctx, guarded)
		if err != nil {
			return TxnResult{}, err
		}
		if own := len(txn.Reads); result.Values[own].Revision == revision {
			result.Values = result.Values[:own]
			return result, nil
		}
	}
}

// RegisterBookie edits a bookie's cookie as Edit would, and states in it the newest version that the bookie knows.
func (f Formats) RegisterBookie(ctx context.Context, kv KV, id string, edit func(cookie *metapb.Cookie, exists bool) error) error {
	key := Cookies.Of(id)
	for {
		cookie, err := Get(ctx, kv, key)
		if errors.Is(err, ErrNotFound) {
			cookie.Record = &metapb.Cookie{}
		} else if err != nil {
			return err
		}
		before := proto.CloneOf(cookie.Record)
		if err := edit(cookie.Record, cookie.Revision != 0); err != nil {
			return err
		}
		if cookie.Record.NewestFormatVersion = f.OrBuiltIn().Newest; proto.Equal(before, cookie.Record) {
			return f.Admit(ctx, kv)
		}
		result, err := f.Register(ctx, kv, Txn{If: []Condition{{Key: string(key), Revision: cookie.Revision}}, Writes: []Write{Put(key, cookie.Record)}})
		if err != nil || result.Applied {
			return err
		}
	}
}

// FormatInUse is the cluster's format version, as far as this node has heard. It is safe for concurrent use.
type FormatInUse struct{ version atomic.Uint32 }

// Version is the newest that a writer may use. It never falls, and is never one that the node does not know.
func (u *FormatInUse) Version() uint32 { return u.version.Load() }

// Follow reads the cluster's version, and keeps up with it until ctx ends. It calls outgrown, once, if that is
// raised beyond what this node knows, as it can be while the node's lease has lapsed. The node must then stop.
func (f Formats) Follow(ctx context.Context, kv KV, logger *slog.Logger, outgrown func(error)) (*FormatInUse, error) {
	cluster, err := Get(ctx, kv, clusterKey)
	if err == nil {
		err = f.checkCluster(cluster.Record)
	}
	if err != nil {
		return nil, err
	}
	inUse := &FormatInUse{}
	inUse.version.Store(FormatOf(cluster.Record))
	changes := make(chan struct{}, 1)
	// The watch also covers keys that only begin alike, so it is taken as a hint.
	kv.Watch(ctx, string(clusterKey), func([]Value) {
		select {
		case changes <- struct{}{}:
		default:
		}
	})
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changes:
			case <-time.After(relistEvery):
			}
			cluster, err := Get(ctx, kv, clusterKey)
			version := cluster.Record.GetFormatVersion()
			if err != nil || version <= inUse.Version() {
				continue // Others report an etcd that is down.
			}
			if err := f.checkCluster(cluster.Record); err != nil {
				outgrown(err)
				return
			}
			inUse.version.Store(version)
			logger.Info("the cluster has been finalized", "format_version", version)
		}
	}()
	return inUse, nil
}
