// Package metastore keeps Varve's metadata in etcd: the key layout, typed
// records and compare-and-swap. It exports only what the other roles need, and
// is not a public API.
package metastore

import (
	"context"
	"time"
)

// KV is all that the store asks of etcd.
type KV interface {
	// Txn is linearizable. After an error it may still take effect, even much later.
	// Concurrent ones that write different keys may get the same revision.
	Txn(ctx context.Context, txn Txn) (TxnResult, error)
	// List returns the keys under a prefix, in order and as of one moment.
	List(ctx context.Context, prefix string) (values []Value, revision int64, err error)
	// Watch returns at once. Until ctx ends it calls changed, which must not block, with the changes
	// under a prefix, in order, and with none whenever it may have missed one. A deletion has nil Data.
	Watch(ctx context.Context, prefix string, changed func([]Value))

	Grant(ctx context.Context, ttl time.Duration) (Lease, error)
	// Renew returns ErrLeaseGone if the lease has expired or been revoked.
	Renew(ctx context.Context, lease Lease) error
	// Revoke deletes the lease and its keys. One that is gone already is no error.
	Revoke(ctx context.Context, lease Lease) error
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
	// Lease, if not zero, takes the key with it when it ends.
	Lease Lease
}

// TxnResult is what a Txn did and saw.
type TxnResult struct {
	Applied bool
	// Values answers Reads, in order.
	Values []Value
	// Revision is that of the whole store when they were read.
	Revision int64
}

// Value is a key's contents. Revision is zero if the key is absent.
type Value struct {
	Key      string
	Data     []byte
	Revision int64
}
