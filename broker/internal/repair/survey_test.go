package repair

import (
	"context"
	"runtime"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// manyLedgers lists so many copies of one record.
type manyLedgers struct {
	metastore.KV
	count int
}

func (m manyLedgers) List(context.Context, string) (values []metastore.Value, revision int64, err error) {
	record := &metapb.Ledger{
		State: metapb.LedgerState_LEDGER_STATE_CLOSED, Topic: "persistent://tenant/namespace/orders-partition-12", WriteQuorum: 3, AckQuorum: 2, Entries: 1000,
		Fragments: []*metapb.Fragment{{Bookies: []string{"0123456789abcdef", "123456789abcdef0", "23456789abcdef01"}}},
	}
	for id := range m.count {
		write := metastore.Put(metastore.LedgerKey(entry.LedgerID(id+1)), record)
		values = append(values, metastore.Value{Key: write.Key, Data: write.Value, Revision: 1})
	}
	return values, 1, nil
}

func TestSurveyTakesTheStatedMemoryForEachLedger(t *testing.T) {
	const count = 10_000
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	ledgers, err := (&Repair{config: Config{KV: manyLedgers{count: count}}}).listLedgers(t.Context())
	runtime.GC()
	runtime.ReadMemStats(&after)
	held, taken := (int64(after.HeapAlloc)-int64(before.HeapAlloc))/count, (after.TotalAlloc-before.TotalAlloc)/count
	if t.Logf("%d bytes are held for each, and %d taken", held, taken); err != nil || len(ledgers) != count || held > 600 || taken > 1600 {
		t.Fatalf("%d ledgers: %v", len(ledgers), err)
	}
	runtime.KeepAlive(ledgers)
}
