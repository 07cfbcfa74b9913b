// Package metastore keeps Varve's metadata in etcd: the key layout, typed
// records and compare-and-swap. It exports only what the other roles need, and
// is not a public API.
package metastore

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// KV is all that the store asks of etcd.
type KV interface {
	// Txn is linearizable. After an error it may still take effect, even much later.
	Txn(ctx context.Context, txn Txn) (TxnResult, error)
	// List returns the keys under a prefix, in order and as of one moment.
	List(ctx context.Context, prefix string) ([]Value, error)
}

// Txn writes if every condition holds, and then reads either way.
type Txn struct {
	If     []Condition
	Writes []Write
	Reads  []string
}

// Condition holds while a key's last write is at Revision. Zero means absent.
type Condition struct {
	Key      string
	Revision int64
}

// Write sets a key, or deletes it when Value is nil.
type Write struct {
	Key   string
	Value []byte
}

// TxnResult is what a Txn did and saw.
type TxnResult struct {
	Applied bool
	// Values answers Reads, in order.
	Values []Value
}

// Value is a key's contents. Revision is zero if the key is absent.
type Value struct {
	Key      string
	Data     []byte
	Revision int64
}

// requestTimeout is needed because etcd's client waits for a connection without limit.
const requestTimeout = 10 * time.Second

// Etcd is the real KV.
type Etcd struct {
	client clientv3.KV
	prefix string
}

// NewEtcd keeps every key under prefix.
func NewEtcd(client clientv3.KV, prefix string) *Etcd { return &Etcd{client: client, prefix: prefix} }

// Txn implements KV.
func (e *Etcd) Txn(ctx context.Context, txn Txn) (TxnResult, error) {
	conditions := make([]clientv3.Cmp, len(txn.If))
	for i, c := range txn.If {
		conditions[i] = clientv3.Compare(clientv3.ModRevision(e.prefix+c.Key), "=", c.Revision)
	}
	ops := make([]clientv3.Op, 0, len(txn.Writes)+len(txn.Reads))
	for _, w := range txn.Writes {
		if w.Value == nil {
			ops = append(ops, clientv3.OpDelete(e.prefix+w.Key))
		} else {
			ops = append(ops, clientv3.OpPut(e.prefix+w.Key, string(w.Value)))
		}
	}
	for _, key := range txn.Reads {
		ops = append(ops, clientv3.OpGet(e.prefix+key))
	}

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := e.client.Txn(ctx).If(conditions...).Then(ops...).Else(ops[len(txn.Writes):]...).Commit()
	if err != nil {
		return TxnResult{}, fmt.Errorf("etcd: %w", err)
	}
	result := TxnResult{Applied: response.Succeeded, Values: make([]Value, len(txn.Reads))}
	for i, read := range response.Responses[len(response.Responses)-len(txn.Reads):] {
		if found := read.GetResponseRange().GetKvs(); len(found) > 0 {
			result.Values[i] = e.valueOf(found[0])
		}
	}
	return result, nil
}

// listPage bounds one response: etcd has no limit of its own.
const listPage = 1000

// List implements KV.
func (e *Etcd) List(ctx context.Context, prefix string) (values []Value, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	from, end, revision := e.prefix+prefix, clientv3.GetPrefixRangeEnd(e.prefix+prefix), int64(0)
	for {
		page, err := e.client.Get(ctx, from, clientv3.WithRange(end), clientv3.WithLimit(listPage), clientv3.WithRev(revision))
		if err != nil {
			return nil, fmt.Errorf("etcd: %w", err)
		}
		for _, found := range page.Kvs {
			values, from = append(values, e.valueOf(found)), string(found.Key)+"\x00"
		}
		if revision = cmp.Or(revision, page.Header.Revision); !page.More {
			return values, nil
		}
	}
}

func (e *Etcd) valueOf(found *mvccpb.KeyValue) Value {
	return Value{Key: string(found.Key[len(e.prefix):]), Data: found.Value, Revision: found.ModRevision}
}
