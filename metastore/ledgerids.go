package metastore

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// readCounter gives an empty record where there is none. Callers change it in place, which keeps fields that they do not know.
func readCounter(ctx context.Context, kv KV) (Stored[metapb.LedgerIds], error) {
	counter, err := Get(ctx, kv, LedgerIDsKey)
	if errors.Is(err, ErrNotFound) {
		return Stored[metapb.LedgerIds]{Record: &metapb.LedgerIds{}}, nil
	}
	return counter, err
}

// NextLedgerID is above every id that this etcd has given out, or zero if it has given out none.
func NextLedgerID(ctx context.Context, kv KV) (entry.LedgerID, error) {
	counter, err := readCounter(ctx, kv)
	return entry.LedgerID(counter.Record.GetNext()), err
}

// ReserveLedgerIDs returns the first of count ids that nobody else will be given,
// all above any reserved before. token must be random.
func ReserveLedgerIDs(ctx context.Context, kv KV, count int64, token uint64) (entry.LedgerID, error) {
	for {
		counter, err := readCounter(ctx, kv)
		if err != nil {
			return 0, err
		}
		first := max(counter.Record.GetNext(), 1)
		counter.Record.Next, counter.Record.Token = first+count, token
		reserve := Swap{Write: Put(LedgerIDsKey, counter.Record), Revision: counter.Revision}
		if _, err := reserve.Commit(ctx, kv); !errors.Is(err, ErrConflict) {
			return entry.LedgerID(first), err
		}
	}
}

// restart moves a counter which has gone back past every id given out since.
// It goes by the clock too, so that two restores of one backup do not lead to the same ids.
func restart(counter *metapb.LedgerIds, known entry.LedgerID, now time.Time) *metapb.LedgerIds {
	counter.Restart = max(int64(known)+1<<32, now.Unix()<<20)
	counter.Next, counter.Token, counter.Released = counter.GetRestart(), 0, 0
	return counter
}

// RestartLedgerIDs is the write of a new counter, far past a known id, as a restore would leave it.
func RestartLedgerIDs(known entry.LedgerID, now time.Time) Write {
	return Put(LedgerIDsKey, restart(&metapb.LedgerIds{}, known, now))
}

// SkipLedgerIDs implements LedgerRecords.
func (e *Etcd) SkipLedgerIDs(ctx context.Context, used entry.LedgerID) error {
	for {
		counter, err := readCounter(ctx, e)
		if err != nil || counter.Record.GetRestart() > int64(used) {
			return err
		}
		known := max(entry.LedgerID(counter.Record.GetNext()), used)
		skip := Swap{Write: Put(LedgerIDsKey, restart(counter.Record, known, time.Now())), Revision: counter.Revision}
		if _, err := skip.Commit(ctx, e); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
