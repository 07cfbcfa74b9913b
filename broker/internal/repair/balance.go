package repair

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// tolerance is how far a bookie's use of its disk may be from the mean, as a part of that.
const tolerance = 0.05

// balance evens out how full disks are. It does no I/O.
type balance struct {
	members    []ledger.Member
	used, size map[ledger.BookieID]float64
	mean       float64
}

func newBalance(s *survey) *balance {
	b := &balance{used: map[ledger.BookieID]float64{}, size: map[ledger.BookieID]float64{}}
	var used, size float64
	for id, bookie := range s.bookies {
		if bookie.Live && !bookie.Leaving && s.bookies.answers(id) {
			b.members, b.used[id], b.size[id] = append(b.members, bookie.Member), float64(s.placed[id]), float64(max(s.held[id]+bookie.FreeBytes, 1))
			used, size = used+b.used[id], size+b.size[id]
		}
	}
	slices.SortFunc(b.members, func(x, y ledger.Member) int { return cmp.Compare(x.ID, y.ID) })
	b.mean = used / max(size, 1)
	return b
}

func (b *balance) fullness(id ledger.BookieID) float64 { return b.used[id] / b.size[id] }

// excess is the bytes that are on fuller bookies than the mean.
func (b *balance) excess() (bytes int64) {
	for _, m := range b.members {
		bytes += int64(max(b.used[m.ID]-b.mean*b.size[m.ID], 0))
	}
	return bytes
}

// move takes a share from the ledger's fullest bookie that an emptier one is as well placed for. That
// one stays the emptier of the two, so moves come to an end.
func (b *balance) move(s *survey, h *health) (transfer, bool) {
	shares := slices.DeleteFunc(slices.Clone(h.shares), func(own share) bool { return b.size[own.Bookie] == 0 || own.Entries.IsEmpty() })
	slices.SortStableFunc(shares, func(x, y share) int { return cmp.Compare(b.fullness(y.Bookie), b.fullness(x.Bookie)) })
	for _, own := range shares {
		from, bytes := own.Bookie, float64(h.bytesOf(own.Entries))
		heirs, noWorse := h.Heirs(own.Share, b.members, func(to ledger.Member) bool {
			return to.Takes(ledger.ForMessages) && s.bookies.answers(to.ID) &&
				(b.fullness(from) > b.mean*(1+tolerance) || b.fullness(to.ID) < b.mean*(1-tolerance)) &&
				(b.used[to.ID]+bytes)/b.size[to.ID] <= (b.used[from]-bytes)/b.size[from]
		})
		if noWorse {
			to := slices.MinFunc(heirs, func(x, y ledger.Member) int { return cmp.Compare(b.fullness(x.ID), b.fullness(y.ID)) }).ID
			b.used[from], b.used[to] = b.used[from]-bytes, b.used[to]+bytes
			return transfer{own, to}, true
		}
	}
	return transfer{}, false
}

// Rebalance has the leader even out the bookies' disks.
func (r *Repair) Rebalance(ctx context.Context) error {
	order := metastore.Put(metastore.Orders.Of(metastore.RebalanceOrder), &metapb.Order{UnixMillis: time.Now().UnixMilli()})
	_, err := r.config.KV.Txn(ctx, metastore.Txn{Writes: []metastore.Write{order}})
	return err
}

// StopRebalance leaves the ledgers that have moved where they are.
func (r *Repair) StopRebalance(ctx context.Context) error {
	_, err := r.config.KV.Txn(ctx, metastore.Txn{Writes: []metastore.Write{metastore.Delete(metastore.Orders.Of(metastore.RebalanceOrder))}})
	return err
}

func (l *leader) endRebalance(ctx context.Context, revision int64) error {
	end := metastore.Delete(metastore.Orders.Of(metastore.RebalanceOrder))
	_, err := l.config.KV.Txn(ctx, metastore.Txn{If: []metastore.Condition{{Key: end.Key, Revision: revision}}, Writes: []metastore.Write{end}})
	return err
}
