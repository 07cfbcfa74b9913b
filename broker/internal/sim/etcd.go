package sim

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/metastore"
)

var errTimeout = errors.New("timed out")

// etcd has only transactions, which are all that the simulated parts use.
type etcd struct {
	metastore.KV
	revision int64
	values   map[string]metastore.Value
}

func newEtcd() *etcd { return &etcd{values: map[string]metastore.Value{}} }

func (e *etcd) Txn(_ context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	result := metastore.TxnResult{Applied: true}
	for _, condition := range txn.If {
		result.Applied = result.Applied && e.values[condition.Key].Revision == condition.Revision
	}
	if result.Applied {
		e.revision++
		for _, w := range txn.Writes {
			if e.values[w.Key] = (metastore.Value{Key: w.Key, Data: w.Value, Revision: e.revision}); w.Value == nil {
				delete(e.values, w.Key)
			}
		}
	}
	for _, key := range txn.Reads {
		result.Values = append(result.Values, e.values[key])
	}
	return result, nil
}

// flakyEtcd times out. A transaction that does may have been applied, may be later, or never.
type flakyEtcd struct {
	metastore.KV
	world *world
}

func (f flakyEtcd) Txn(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	w := f.world
	if !w.faulty || !w.chance(w.etcdLoss) {
		return f.KV.Txn(ctx, txn)
	}
	apply := func() { _, _ = f.KV.Txn(ctx, txn) }
	switch w.random.IntN(3) {
	case 0:
		apply()
	case 1:
		w.after(w.upTo(time.Second), apply)
	}
	return metastore.TxnResult{}, errTimeout
}
