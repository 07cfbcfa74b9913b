// Package storetest gives tests a real etcd and real bookies, and ways to make them fail.
package storetest

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/metastore"
	"github.com/varve-io/varve/metastore/embedded"
)

// Etcd is a real etcd that lasts as long as a test.
type Etcd struct {
	member *embedded.Etcd
	spaces atomic.Int64
}

// StartEtcd starts one.
func StartEtcd(t testing.TB) *Etcd {
	t.Helper()
	member, err := embedded.Start(testkit.Context(t), embedded.Config{Dir: t.TempDir(), Logger: testkit.NewLog(t).Logger()})
	testkit.Must(t, err)
	t.Cleanup(member.Close)
	return &Etcd{member: member}
}

// NewKV returns an empty key space.
func (e *Etcd) NewKV() metastore.KV {
	return metastore.NewEtcd(e.member.Client(), fmt.Sprintf("/%d/", e.spaces.Add(1)))
}

// TxnFunc stands in for a KV's Txn.
type TxnFunc func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error)

// Intercept returns a KV through which a test can fail, delay or watch transactions.
func Intercept(kv metastore.KV, txn TxnFunc) metastore.KV { return intercepted{kv, txn} }

type intercepted struct {
	metastore.KV
	txn TxnFunc
}

func (i intercepted) Txn(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
	return i.txn(ctx, txn)
}

// LoseFirstReplies applies every transaction, but reports each one that changes a
// record as failed, so that its caller is left not knowing.
func LoseFirstReplies(kv metastore.KV) metastore.KV {
	return Intercept(kv, func(ctx context.Context, txn metastore.Txn) (metastore.TxnResult, error) {
		result, err := kv.Txn(ctx, txn)
		// A block of ids whose reservation is in doubt is abandoned, not asked for again.
		if result.Applied && len(txn.Writes) > 0 && txn.Writes[0].Key != "ledger-ids" {
			return metastore.TxnResult{}, testkit.ErrInjected
		}
		return result, err
	})
}
