package repair

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	// An open ledger's writer has this long to close it, and more for each other that etcd must hear of, before it is fenced.
	writerGrace, graceForEach = 5 * time.Second, 10 * time.Millisecond

	parallelRecoveries = 16
	recoveryPatience   = 20 * time.Second
)

func (r *Repair) followOrders(ctx context.Context) {
	seen := map[string]int64{}
	metastore.Follow(ctx, loop.NewSerial(ctx), r.config.KV, metastore.Orders, r.config.Logger, func(orders metastore.Listing[metapb.Order]) {
		for name, order := range orders.Records {
			if seen[name] == order.Revision {
				continue
			}
			if seen[name] = order.Revision; name != metastore.CloseOrder {
				r.surveySoon()
				continue
			}
			r.config.CloseLedgers(func(id entry.LedgerID) bool {
				_, wanted := slices.BinarySearch(order.Record.GetLedgers(), int64(id))
				return wanted
			})
		}
	})
}

// closing is the open ledgers that repair is waiting for.
type closing struct {
	asked   map[entry.LedgerID]asked
	ordered bool
}

type asked struct {
	since time.Time
	// fenced means that a recovery has been tried, and so that nothing is expected soon.
	fenced bool
}

func (c closing) isExpectant() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.asked)), func(a asked) bool { return !a.fenced })
}

// closeLedgers asks their writers, and in the end fences them. A ledger whose owner has died has none.
func (l *leader) closeLedgers(ctx context.Context, ledgers []ledger.Ledger) error {
	var overdue []entry.LedgerID
	order, all, isNew := &metapb.Order{UnixMillis: time.Now().UnixMilli()}, map[entry.LedgerID]asked{}, false
	for _, open := range ledgers {
		a, known := l.closing.asked[open.ID]
		if !known {
			a.since, isNew = time.Now(), true
		} else if a.fenced || time.Since(a.since) >= min(writerGrace, l.config.After)+time.Duration(len(ledgers))*graceForEach {
			overdue, a.fenced = append(overdue, open.ID), true
		}
		order.Ledgers, all[open.ID] = append(order.Ledgers, int64(open.ID)), a
	}
	write := metastore.Put(metastore.Orders.Of(metastore.CloseOrder), order)
	if len(ledgers) == 0 {
		write.Value = nil
	}
	if isNew || len(ledgers) == 0 && l.closing.ordered {
		if _, err := l.config.KV.Txn(ctx, metastore.Txn{Writes: []metastore.Write{write}}); err != nil {
			return err
		}
	}
	l.closing = closing{all, len(ledgers) > 0}
	open, cause := l.recoverAll(ctx, overdue)
	if len(open) > 0 {
		l.complain("repair cannot close ledgers yet", cause, "ledgers", len(open))
	}
	if len(open) < len(overdue) {
		l.surveySoon()
	}
	return nil
}

// recoverAll returns those that are still open, and why one is.
func (r *Repair) recoverAll(ctx context.Context, ids []entry.LedgerID) (open []entry.LedgerID, cause error) {
	var recoveries errgroup.Group
	recoveries.SetLimit(parallelRecoveries)
	ctx, cancel := context.WithTimeout(ctx, recoveryPatience)
	defer cancel()
	failures := make([]error, len(ids))
	for i, id := range ids {
		recoveries.Go(func() error {
			l := loop.NewSerial(ctx)
			_, failures[i] = loop.Await(ctx, l, func(done func(ledger.Ledger, error)) { r.config.Ledgers.Recover(l, id, done) })
			return nil
		})
	}
	_ = recoveries.Wait() // They return no error.
	for i, err := range failures {
		if err != nil && !errors.Is(err, metastore.ErrNotFound) {
			open, cause = append(open, ids[i]), err
		}
	}
	return open, cause
}
