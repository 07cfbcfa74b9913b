// Package metastore keeps Varve's metadata in etcd: the key layout, typed
// records and compare-and-swap. It exports only what the other roles need, and
// is not a public API.
package metastore

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// KV is all that the store asks of etcd.
type KV interface {
	// Txn is linearizable. After an error it may still take effect, even much later.
	Txn(ctx context.Context, txn Txn) (TxnResult, error)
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
			result.Values[i] = Value{Data: found[0].Value, Revision: found[0].ModRevision}
		}
	}
	return result, nil
}
