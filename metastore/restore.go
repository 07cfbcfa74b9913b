package metastore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// These keep a transaction within etcd's limits.
const (
	batchWrites = 100
	batchBytes  = 512 << 10
)

// errRestoring has a server wait, as it does for an etcd that is down.
var errRestoring = fmt.Errorf("%w is being restored; if that was interrupted, run `varve restore` again", ErrUnreachable)

// LastRestore is nil for a cluster that has had none.
func LastRestore(ctx context.Context, kv KV) (*metapb.Restore, error) {
	records, err := GetEach(ctx, kv, restoredKey)
	if err != nil {
		return nil, err
	}
	return records[0], nil
}

// CheckEmpty accepts an etcd that has none of our keys, or only those of a restore that did not finish.
func (e *Etcd) CheckEmpty(ctx context.Context) error {
	_, err := e.checkEmpty(ctx)
	return err
}

func (e *Etcd) checkEmpty(ctx context.Context) (restoring int64, err error) {
	const fix = "stop every broker and bookie, and restore to an etcd that starts with empty directories"
	if last, err := LastRestore(ctx, e); err != nil {
		return 0, err
	} else if last != nil {
		return 0, fmt.Errorf("this etcd was restored at %s, and holds a cluster; to restore again, %s", time.UnixMilli(last.GetUnixMillis()).UTC().Format(time.RFC3339), fix)
	}
	if err := e.checkNoServer(ctx); err != nil {
		return 0, err
	}
	all, err := e.get(ctx, e.prefix, false, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return 0, err
	}
	marker, err := Get(ctx, e, restoringKey)
	if errors.Is(err, ErrNotFound) && all.Count > 0 {
		return 0, fmt.Errorf("this etcd is not empty: it has %d keys under %s; %s", all.Count, e.prefix, fix)
	} else if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return marker.Revision, err
}

// checkNoServer looks for one that has outlived the last etcd. It would go by what it remembers of that.
func (e *Etcd) checkNoServer(ctx context.Context) error {
	for role, prefix := range map[string]string{"broker": string(Brokers), "bookie": string(Bookies)} {
		if live, _, err := e.List(ctx, prefix); err != nil {
			return err
		} else if len(live) > 0 {
			return fmt.Errorf("a %s is using this etcd; a restore needs one that is empty, with every broker and bookie stopped", role)
		}
	}
	return nil
}

// Restore fills an empty etcd. No server joins it before the last write, and a repeat starts over. Ledger ids go on from far
// past any given out since the backup. whole says that the bookies are as they were then, so that they hold nothing to be kept.
func (e *Etcd) Restore(ctx context.Context, dump Dump, taken, now time.Time, whole bool) error {
	if err := dump.CheckVersions(); err != nil {
		return err
	}
	record, last, err := lastWrites(dump, taken, now, whole)
	if err != nil {
		return err
	}
	marker, err := e.beginRestore(ctx, record)
	if err != nil {
		return err
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(dump)), func(key string) bool {
		return slices.ContainsFunc(last, func(w Write) bool { return w.Key == key })
	})
	for len(keys) > 0 {
		batch := Txn{If: []Condition{marker}}
		for size := 0; len(keys) > 0 && len(batch.Writes) < batchWrites && (size == 0 || size+len(dump[keys[0]]) < batchBytes); keys = keys[1:] {
			batch.Writes, size = append(batch.Writes, Write{Key: keys[0], Value: dump[keys[0]]}), size+len(keys[0])+len(dump[keys[0]])
		}
		if err := persist(ctx, func(ctx context.Context) (bool, error) {
			result, err := e.Txn(ctx, batch)
			return result.Applied, err
		}); err != nil {
			return err
		}
	}
	if err := e.checkNoServer(ctx); err != nil {
		return err
	}
	return persist(ctx, func(ctx context.Context) (bool, error) {
		_, err := Swap{Write: last[0], While: []Condition{marker}, Also: last[1:]}.Commit(ctx, e)
		if errors.Is(err, ErrConflict) {
			return false, nil
		}
		return true, err
	})
}

// lastWrites turn the records into a cluster.
func lastWrites(dump Dump, taken, now time.Time, whole bool) (*metapb.Restore, []Write, error) {
	cluster, clusterErr := dump.Cluster()
	counter, counterErr := In(dump, LedgerIDsKey)
	before, err := In(dump, restoredKey)
	if err := errors.Join(clusterErr, counterErr, err); err != nil {
		return nil, nil, err
	}
	// Soon after a restore the counter is about level with the clock, which then no longer tells two restores apart. The backup's age does.
	age := max(now.Sub(taken), 0)
	allReleased := counter.GetReleased() == counter.GetRestart()
	restarted := restart(cmp.Or(counter, &metapb.LedgerIds{}), entry.LedgerID(counter.GetNext()+age.Milliseconds()<<10), now)
	if whole && allReleased {
		restarted.Released = restarted.GetRestart()
	}
	record := &metapb.Restore{
		UnixMillis: max(now.UnixMilli(), taken.UnixMilli()+1, before.GetUnixMillis()+1), BackupUnixMillis: taken.UnixMilli(),
		FirstLedger: restarted.GetRestart(), Token: rand.Uint64(),
	}
	return record, []Write{Put(restoredKey, record), Put(clusterKey, cluster), Put(LedgerIDsKey, restarted), Delete(restoringKey)}, nil
}

// beginRestore drops what an earlier attempt left, and ends that attempt if it is still running.
func (e *Etcd) beginRestore(ctx context.Context, record *metapb.Restore) (marker Condition, err error) {
	earlier, err := e.checkEmpty(ctx)
	if err != nil {
		return marker, err
	}
	write := Put(restoringKey, record)
	key, marker := e.prefix+write.Key, Condition{Key: write.Key}
	err = persist(ctx, func(ctx context.Context) (bool, error) {
		response, err := e.client.Txn(ctx).
			If(clientv3.Compare(clientv3.ModRevision(key), "=", earlier), clientv3.Compare(clientv3.ModRevision(e.prefix+string(clusterKey)), "=", 0)).
			Then(clientv3.OpDelete(e.prefix, clientv3.WithRange(key)), clientv3.OpDelete(key+"\x00", clientv3.WithRange(clientv3.GetPrefixRangeEnd(e.prefix))),
				clientv3.OpPut(key, string(write.Value)), clientv3.OpGet(key)).
			Else(clientv3.OpGet(key)).Commit()
		if err != nil {
			return false, fromEtcd(err)
		}
		for _, found := range response.Responses[len(response.Responses)-1].GetResponseRange().GetKvs() {
			if bytes.Equal(found.Value, write.Value) {
				marker.Revision = found.ModRevision
			}
		}
		return marker.Revision != 0, nil
	})
	return marker, err
}

// persist repeats one step of a restore until etcd answers.
func persist(ctx context.Context, step func(context.Context) (applied bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return untilAnswered(func(ctx context.Context) error {
		applied, err := step(ctx)
		if err == nil && !applied {
			err = errors.New("another restore, or a server, has written to this etcd meanwhile")
		}
		return err
	})(ctx)
}
