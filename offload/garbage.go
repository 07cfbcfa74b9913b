package offload

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	parallelRemovals = 8
	// An abandoned upload is removed at once, and again after this many sweeps, in case its writer was only frozen.
	lingerSweeps = 120
)

// Collect deletes the objects that etcd has as garbage, until ctx ends. It never lists a store, so it cannot take
// what the cluster did not write. Every broker does this, and each step can be repeated.
func (t *Tier) Collect(ctx context.Context, kv metastore.KV, every time.Duration) {
	for warned := false; t.IsSetUp(); {
		if metastore.Sleep(ctx, every); ctx.Err() != nil {
			return
		}
		t.recheck(ctx, kv)
		err := t.sweep(ctx, kv, time.Now().Add(-lingerSweeps*every))
		if err != nil && !warned && ctx.Err() == nil && !errors.Is(err, metastore.ErrUnreachable) {
			t.config.Logger.Warn("cannot delete every object that is no longer wanted, and will try again", "error", err)
		}
		warned = err != nil
	}
}

func (t *Tier) sweep(ctx context.Context, kv metastore.KV, settledBefore time.Time) error {
	garbage, err := metastore.List(ctx, kv, metastore.Garbage)
	if err != nil {
		return err
	}
	left := 0
	// Starting by the clock keeps brokers apart.
	all := slices.Sorted(maps.Keys(garbage.Records))
	first := int(time.Now().UnixMicro() % int64(max(len(all), 1)))
	for _, name := range slices.Concat(all[first:], all[:first]) {
		stored := garbage.Records[name]
		if stored.Record.GetRemovedUnixMillis() > settledBefore.UnixMilli() {
			continue
		}
		failed, failure := t.collect(ctx, kv, metastore.Garbage.Of(name), stored)
		if left, err = left+failed, cmp.Or(err, failure); errors.Is(failure, metastore.ErrUnreachable) || ctx.Err() != nil {
			return err
		}
	}
	t.metrics.garbage.Set(float64(left))
	return err
}

func (t *Tier) collect(ctx context.Context, kv metastore.KV, key metastore.Key[metapb.Garbage], stored metastore.Stored[metapb.Garbage]) (failed int, err error) {
	garbage := stored.Record
	abandoned := garbage.GetAbandoned()
	var keys []metastore.Key[metapb.Object]
	forget := metastore.Txn{If: []metastore.Condition{{Key: string(key), Revision: stored.Revision}}, Writes: []metastore.Write{metastore.Delete(key)}}
	if garbage.GetUnfinished() {
		forget.Writes[0] = metastore.Put(key, &metapb.Garbage{Abandoned: abandoned, RemovedUnixMillis: time.Now().UnixMilli()})
	}
	for _, id := range garbage.GetLedgers() {
		keys = append(keys, metastore.ObjectKey(entry.LedgerID(id)))
		forget.Writes = append(forget.Writes, metastore.Delete(keys[len(keys)-1]))
	}
	objects, err := metastore.GetEach(ctx, kv, append(keys, metastore.ObjectKey(entry.LedgerID(abandoned.GetLedger())))...)
	if err != nil {
		return max(len(keys), 1), err
	}
	// An object that is recorded is never taken for an abandoned one, whatever else has gone wrong.
	if last := len(keys); objects[last].GetKey() == abandoned.GetKey() {
		objects[last] = nil
	} else {
		objects[last] = abandoned
	}

	var removals errgroup.Group
	var failures atomic.Int64
	removals.SetLimit(parallelRemovals)
	for _, object := range slices.DeleteFunc(objects, func(object *metapb.Object) bool { return object == nil }) {
		removals.Go(func() error {
			err := t.remove(ctx, object)
			if err != nil {
				failures.Add(1)
			}
			return err
		})
	}
	if err := removals.Wait(); err != nil {
		return int(failures.Load()), err
	}
	_, err = kv.Txn(ctx, forget)
	return 0, err
}

func (t *Tier) remove(ctx context.Context, object *metapb.Object) error {
	return t.with(object, "delete", func(store Store) error {
		folder, _, _ := strings.Cut(object.GetKey(), "/")
		if folder+"/" != clusterFolder(t.config.Cluster, t.config.ClusterID) || !strings.HasSuffix(object.GetKey(), keySuffix) {
			return errors.New("this cluster would not have written such a key")
		}
		err := t.health.attempt(object.GetDestination(), func() error { return store.Remove(ctx, object.GetKey()) })
		if err == nil {
			t.metrics.removed.Inc()
		}
		return err
	})
}
