package sim

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// membersEvery is how far out of date the list of bookies may be.
const membersEvery = 200 * time.Millisecond

// bookies is the ledger.Cluster of one process.
type bookies struct {
	world *world
	links map[ledger.BookieID]ledger.Bookie
}

func (w *world) bookiesFor(p *process, life context.Context) bookies { //nolint:revive // It is not the call's context.
	b := bookies{w, map[ledger.BookieID]ledger.Bookie{}}
	for _, h := range w.hosts {
		b.links[h.id] = link{wire{w, []float64{0, 0, 0.05, 0.3}[w.random.IntN(4)] * w.networkLoss}, h, p, life}
	}
	return b
}

func (b bookies) Members() []ledger.Member                { return *b.world.members.Load() }
func (b bookies) Bookie(id ledger.BookieID) ledger.Bookie { return b.links[id] }
func (bookies) Drop(ledger.BookieID, error)               {}

func (w *world) listMembers() {
	var members []ledger.Member
	for _, h := range w.hosts {
		cookie, _ := metastore.Get(context.Background(), w.etcd, metastore.Cookies.Of(h.id))
		standing := cookie.Record.GetStanding()
		members = append(members, ledger.Member{
			ID: h.id, Address: h.id, Live: !h.process.dead, GivenUp: cookie.Record.GetGivenUp(),
			Leaving: standing != metapb.Standing_STANDING_UNSPECIFIED, Retired: standing == metapb.Standing_STANDING_RETIRED,
			Condition: ledger.Condition{FreeBytes: 1 << 20, LimboBelow: h.bookie.Condition().LimboBelow},
		})
		if standing == metapb.Standing_STANDING_RETIRED && !h.gone {
			h.lose("has been decommissioned, and is switched off")
		}
	}
	w.members.Store(&members)
	w.after(membersEvery, w.listMembers)
}

func askCustodian[T any](ctx context.Context, l link, what string, id entry.LedgerID, work func(context.Context, ledger.Custodian) (T, error)) (T, error) {
	return askOver(ctx, l.from, l.wire, origin{who: l.host.id, what: what, number: int64(id)}, func(answer func(T, error)) {
		var (
			running, bookie = l.host.process, l.host.bookie
			result          T
			err             error
		)
		// A goroutine that waits for a mutex stops the bubble's clock, and a bookie sheds under one.
		if running.dead || what == "shed" && l.host.shedding == running {
			return
		} else if what == "shed" {
			l.host.shedding = running
		}
		l.world.spawn(l.host.life, func(ctx context.Context) { result, err = work(ctx, bookie) }, func() {
			if what == "shed" && l.host.shedding == running {
				l.host.shedding = nil
			}
			if !running.dead && err == nil && what != "inventory" {
				l.world.Done[what]++
			}
			if !running.dead {
				answer(result, err)
			}
		})
	})
}

func (l link) Inventory(ctx context.Context, from entry.LedgerID) (ledger.Inventory, error) {
	return askCustodian(ctx, l, "inventory", from, func(ctx context.Context, c ledger.Custodian) (ledger.Inventory, error) { return c.Inventory(ctx, from) })
}

func (l link) Copy(ctx context.Context, id entry.LedgerID, entries *roaring64.Bitmap, source ledger.BookieID) (int64, error) {
	wanted := entries.Clone()
	return askCustodian(ctx, l, "copy", id, func(ctx context.Context, c ledger.Custodian) (int64, error) { return c.Copy(ctx, id, wanted, source) })
}

func (l link) Shed(ctx context.Context, ids []entry.LedgerID) error {
	_, err := askCustodian(ctx, l, "shed", ids[0], func(ctx context.Context, c ledger.Custodian) (any, error) { return nil, c.Shed(ctx, ids) })
	return err
}

func (link) Scrub(context.Context) error { return errors.New("repair does not ask for that by itself") }

// ledgerRecords implements metastore.LedgerRecords, for an etcd that never goes back in time.
type ledgerRecords struct{ *etcd }

func ledgerIn(key string) entry.LedgerID {
	id, _ := strconv.ParseInt(strings.TrimPrefix(key, string(metastore.Ledgers)), 10, 64) // It was made so.
	return entry.LedgerID(id)
}

func (r ledgerRecords) WatchDeletedLedgers(ctx context.Context, deleted func(entry.LedgerID), missed func()) {
	missed()
	r.Watch(ctx, string(metastore.Ledgers), func(changes []metastore.Value) {
		for _, change := range changes {
			if change.Data == nil {
				deleted(ledgerIn(change.Key))
			}
		}
	})
}

func (r ledgerRecords) EachLedger(ctx context.Context, visit func(entry.LedgerID)) error {
	records, _, err := r.List(ctx, string(metastore.Ledgers))
	for _, record := range records {
		visit(ledgerIn(record.Key))
	}
	return err
}

func (r ledgerRecords) CheckLedgers(ctx context.Context, bookie string, ids []entry.LedgerID) (metastore.LedgerCheck, error) {
	counter, _ := metastore.Get(ctx, r, metastore.LedgerIDsKey) // Either may be absent.
	mark, _ := metastore.Get(ctx, r, metastore.Marks.Of(bookie))
	return metastore.LedgerCheck{
		ClusterID: clusterID, NextID: entry.LedgerID(max(counter.Record.GetNext(), 1)), Released: true, Mark: mark,
		Absent: slices.DeleteFunc(slices.Clone(ids), func(id entry.LedgerID) bool { return r.values[string(metastore.LedgerKey(id))].Revision != 0 }),
	}, nil
}

func (ledgerRecords) SkipLedgerIDs(context.Context, entry.LedgerID) error {
	return errors.New("etcd has not gone back in time")
}
