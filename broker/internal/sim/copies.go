package sim

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/metastore"
)

// shortOfCopies names the first entry of a ledger, up to an end, of which its write set has fewer than wanted. It reads from the bookies themselves.
func (w *world) shortOfCopies(id entry.LedgerID, end int64, wanted int) string {
	stored, err := metastore.Get(context.Background(), w.etcd, metastore.LedgerKey(id))
	if err != nil {
		return fmt.Sprintf("ledger %d: %v", id, err)
	}
	readTo := map[ledger.BookieID]int64{}
	for n := range end {
		var ensemble []ledger.BookieID
		for _, fragment := range stored.Record.GetFragments() {
			if fragment.GetFirstEntry() <= n {
				ensemble = fragment.GetBookies()
			}
		}
		waiting, copies := 0, 0
		for nth := range w.quorum.Write {
			switch holder := w.host(ensemble[(int(n)+nth)%len(ensemble)]); {
			case n < readTo[holder.id]:
				copies++
			case !holder.gone:
				waiting++
				holder.bookie.Read(ledger.ReadRequest{Ledger: id, First: n, Last: end - 1, MaxBytes: math.MaxInt32}, func(found []ledger.Entry, _ error) {
					waiting, copies, readTo[holder.id] = waiting-1, copies+min(len(found), 1), n+int64(len(found))
				})
			}
		}
		if w.runUntil(w.now+time.Second, func() bool { return waiting == 0 }); copies < wanted {
			return fmt.Sprintf("entry %d of ledger %d has %d copies in its write set, under quorum %v", n, id, copies, w.quorum)
		}
	}
	return ""
}
