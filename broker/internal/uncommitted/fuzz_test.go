package uncommitted

import (
	"testing"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/statepb"
	"github.com/varve-io/varve/internal/testkit/sectiontest"
)

func FuzzUncommitted(f *testing.F) {
	sectiontest.Subject[*Table]{New: func() *Table { return &Table{} }, Stored: &statepb.Uncommitted{}, Use: func(t testing.TB, table *Table, round int) {
		c := cursor.New(0)
		for i, id := range table.Open() {
			if table.Oldest(); round == 2 && i > 0 {
				break
			}
			for _, claim := range table.End(id, i%2 == 0).Claims {
				claim.Abort(c)
				claim.Commit(c)
			}
		}
		if end := table.Through(); len(table.Open()) == 0 && (table.VisibleEnd(end) != end || len(table.Claimed) > 0) {
			t.Fatalf("with nothing open, entries are visible up to %d of %d, and %d subscriptions have claims", table.VisibleEnd(end), end, len(table.Claimed))
		}
		for _, id := range []entry.TxnID{entry.TxnID(2*round + 1), entry.TxnID(2*round + 2)} {
			n := table.Through()
			if n >= 1<<62 {
				break
			}
			table.Observe([]entry.Entry{{Number: n, Envelope: entry.Envelope{Txn: id}}})
			if claim, err := table.Weigh(id, "s", c, Ack{Number: n, Messages: 3, Unacked: entry.Members{uint64(id % 2)}[:id%2]}); err == nil {
				table.Claim(id, "s", claim)
			}
		}
	}}.Fuzz(f)
}
