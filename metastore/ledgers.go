package metastore

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// MaxCheckedLedgers keeps CheckLedgers within the 128 operations of an etcd transaction.
const MaxCheckedLedgers = 100

// LedgerRecords tells a bookie which ledgers have been deleted. Only CheckLedgers is
// proof; the others say where to look.
type LedgerRecords interface {
	// WatchDeletedLedgers returns at once. Until ctx ends it reports deletions, and calls
	// missed whenever there may have been others, as at the start. Neither may block.
	WatchDeletedLedgers(ctx context.Context, deleted func(entry.LedgerID), missed func())
	// EachLedger visits at least the ledgers that exist throughout the call.
	EachLedger(ctx context.Context, visit func(entry.LedgerID)) error
	// CheckLedgers is one linearizable read.
	CheckLedgers(ctx context.Context, bookie string, ids []entry.LedgerID) (LedgerCheck, error)
	// SkipLedgerIDs moves the counter far past an id that is in use, unless it has restarted beyond that.
	SkipLedgerIDs(ctx context.Context, used entry.LedgerID) error
}

// LedgerCheck is which ledgers had no record, and whose word that is.
type LedgerCheck struct {
	Absent []entry.LedgerID
	// ClusterID is empty if etcd holds no cluster.
	ClusterID string
	// NextID is above every id that this etcd has given out.
	NextID entry.LedgerID
	// Restart is where the counter last jumped to, or zero. Released means that an operator has
	// given up the ledgers that etcd had forgotten by then.
	Restart  entry.LedgerID
	Released bool
	// Mark is that of the bookie that asks. Its record is nil if there is none.
	Mark Stored[metapb.Mark]
}

// CheckLedgers implements LedgerRecords.
func (e *Etcd) CheckLedgers(ctx context.Context, bookie string, ids []entry.LedgerID) (LedgerCheck, error) {
	reads := []string{string(clusterKey), string(LedgerIDsKey), string(Marks.Of(bookie))}
	for _, id := range ids {
		reads = append(reads, string(LedgerKey(id)))
	}
	result, err := e.Txn(ctx, Txn{Reads: reads})
	if err != nil {
		return LedgerCheck{}, err
	}
	cluster, err := decode(clusterKey, result.Values[0])
	if err != nil && !errors.Is(err, ErrNotFound) {
		return LedgerCheck{}, err
	}
	counter, err := decode(LedgerIDsKey, result.Values[1])
	if err != nil && !errors.Is(err, ErrNotFound) {
		return LedgerCheck{}, err
	}
	mark, err := decode(Marks.Of(bookie), result.Values[2])
	if err != nil && !errors.Is(err, ErrNotFound) {
		return LedgerCheck{}, err
	}
	check := LedgerCheck{
		Released: counter.Record.GetReleased() >= counter.Record.GetRestart(), Mark: mark,
		ClusterID: cluster.Record.GetId(), NextID: entry.LedgerID(max(counter.Record.GetNext(), 1)), Restart: entry.LedgerID(counter.Record.GetRestart()),
	}
	for i, record := range result.Values[3:] {
		if record.Revision == 0 {
			check.Absent = append(check.Absent, ids[i])
		}
	}
	return check, nil
}

// EachLedger implements LedgerRecords. It reads keys alone, a page at a time.
func (e *Etcd) EachLedger(ctx context.Context, visit func(entry.LedgerID)) error {
	from, end := e.prefix+string(Ledgers), clientv3.GetPrefixRangeEnd(e.prefix+string(Ledgers))
	for {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		// etcd counts all the keys that are left for each page, so the pages are large.
		page, err := e.client.Get(attempt, from, clientv3.WithRange(end), clientv3.WithLimit(10*listPage), clientv3.WithKeysOnly())
		if cancel(); err != nil {
			return fromEtcd(err)
		}
		for _, found := range page.Kvs {
			e.visitLedgerKey(found.Key, visit)
			from = string(found.Key) + "\x00"
		}
		if !page.More {
			return nil
		}
	}
}

// WatchDeletedLedgers implements LedgerRecords. etcd sends nothing for other changes.
func (e *Etcd) WatchDeletedLedgers(ctx context.Context, deleted func(entry.LedgerID), missed func()) {
	e.watch(ctx, string(Ledgers), func(response clientv3.WatchResponse) {
		if response.Created {
			missed()
		}
		for _, event := range response.Events {
			e.visitLedgerKey(event.Kv.Key, deleted)
		}
	}, clientv3.WithFilterPut())
}

func (e *Etcd) visitLedgerKey(key []byte, visit func(entry.LedgerID)) {
	if id, ok := ledgerAt(string(key[len(e.prefix):])); ok {
		visit(id)
	}
}
