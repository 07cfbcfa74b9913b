package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/metastore"
)

var errTimeout = errors.New("timed out")

// etcd is a metastore.KV that never fails.
type etcd struct {
	clock     *clock
	revision  int64
	values    map[string]metastore.Value
	leases    map[metastore.Lease]*lease
	leaseOf   map[string]metastore.Lease
	lastLease metastore.Lease
	watches   []watch
}

type lease struct{ ttl, ends time.Duration }

type watch struct {
	prefix  string
	changed func([]metastore.Value)
}

func newEtcd(c *clock) *etcd {
	return &etcd{
		clock: c, revision: 1, values: map[string]metastore.Value{}, leases: map[metastore.Lease]*lease{}, leaseOf: map[string]metastore.Lease{},
	}
}

func (e *etcd) Txn(_ context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	result := metastore.TxnResult{Applied: true}
	for _, condition := range txn.If {
		result.Applied = result.Applied && e.values[condition.Key].Revision == condition.Revision
	}
	if result.Applied && len(txn.Writes) > 0 {
		if slices.ContainsFunc(txn.Writes, func(w metastore.Write) bool { return w.Lease != 0 && e.leases[w.Lease] == nil }) {
			return metastore.TxnResult{}, metastore.ErrLeaseGone
		}
		e.write(txn.Writes)
	}
	for _, key := range txn.Reads {
		result.Values = append(result.Values, e.values[key])
	}
	return result, nil
}

func (e *etcd) write(writes []metastore.Write) {
	e.revision++
	for _, w := range writes {
		if e.values[w.Key] = (metastore.Value{Key: w.Key, Data: w.Value, Revision: e.revision}); w.Value == nil {
			delete(e.values, w.Key)
		}
		if e.leaseOf[w.Key] = w.Lease; w.Lease == 0 {
			delete(e.leaseOf, w.Key)
		}
	}
	for _, watching := range e.watches {
		var changes []metastore.Value
		for _, w := range writes {
			if strings.HasPrefix(w.Key, watching.prefix) {
				changes = append(changes, metastore.Value{Key: w.Key, Data: w.Value, Revision: e.revision})
			}
		}
		if len(changes) > 0 {
			watching.changed(changes)
		}
	}
}

func (e *etcd) List(_ context.Context, prefix string) (values []metastore.Value, revision int64, err error) {
	for key, value := range e.values {
		if strings.HasPrefix(key, prefix) {
			values = append(values, value)
		}
	}
	slices.SortFunc(values, func(a, b metastore.Value) int { return strings.Compare(a.Key, b.Key) })
	return values, e.revision, nil
}

func (e *etcd) Watch(_ context.Context, prefix string, changed func([]metastore.Value)) {
	e.watches = append(e.watches, watch{prefix, changed})
}

func (e *etcd) Grant(ctx context.Context, ttl time.Duration) (metastore.Lease, error) {
	e.lastLease++
	id, granted := e.lastLease, &lease{ttl, e.clock.now + ttl}
	e.leases[id] = granted
	var expire func()
	expire = func() {
		if left := granted.ends - e.clock.now; left > 0 {
			e.clock.after(left, expire)
		} else {
			_ = e.Revoke(ctx, id)
		}
	}
	expire()
	return id, nil
}

func (e *etcd) Renew(_ context.Context, id metastore.Lease) error {
	held := e.leases[id]
	if held == nil {
		return metastore.ErrLeaseGone
	}
	held.ends = e.clock.now + held.ttl
	return nil
}

func (e *etcd) Revoke(_ context.Context, id metastore.Lease) error {
	delete(e.leases, id)
	for _, key := range slices.Sorted(maps.Keys(e.leaseOf)) {
		if e.leaseOf[key] == id {
			e.write([]metastore.Write{{Key: key}})
		}
	}
	return nil
}
