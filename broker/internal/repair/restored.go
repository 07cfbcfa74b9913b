package repair

import (
	"context"
	"math"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// A restored etcd lacks the newer ledgers, and the subscriptions and policies that were keeping the older ones.
// So nothing from before the restore is deleted unasked until an operator releases it.

func (r *Repair) followRelease(ctx context.Context) {
	r.keptBelow.Store(math.MaxInt64)
	metastore.Follow(ctx, loop.NewSerial(ctx), r.config.KV, metastore.LedgerIDsKey, r.config.Logger, func(listed metastore.Listing[metapb.LedgerIds]) {
		if counter := listed.Records[""].Record; counter.GetReleased() < counter.GetRestart() {
			r.keptBelow.Store(counter.GetRestart())
		} else {
			r.keptBelow.Store(0)
		}
	})
}

// KeptBelow is the first ledger that policies may delete. Until etcd has answered, none may. It does not block.
func (r *Repair) KeptBelow() entry.LedgerID { return entry.LedgerID(r.keptBelow.Load()) }

// AwaitsRelease reports whether etcd is known to have been restored, with no release since.
func (r *Repair) AwaitsRelease() bool { return r.KeptBelow() != 0 && r.KeptBelow() != math.MaxInt64 }

// Release lets bookies delete the ledgers that etcd forgot by going back in time, and policies those that it did not.
func (r *Repair) Release(ctx context.Context) error {
	_, err := metastore.Edit(ctx, r.config.KV, metastore.LedgerIDsKey, func(counter *metapb.LedgerIds, _ bool) ([]metastore.Condition, error) {
		if counter.GetRestart() == 0 {
			return nil, refusal.New(refusal.BadValue, "etcd has never been restored, so nothing is being kept")
		}
		counter.Released = counter.GetRestart()
		return nil, nil
	})
	return err
}
