package index

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// holes is the ids that a share skips, for as long as those are alike and evenly spaced, as in a striped
// ledger. Its entries are then known without a look at the store. The zero value is none.
type holes struct {
	// latest is where the last one starts. length is negative once there is no pattern, and period zero until the second.
	latest, length, period int64
}

// add takes a jump from the next id to another, which is back for a repeat.
func (h *holes) add(from, to int64) {
	switch period := from - h.latest; {
	case h.length == 0 && to > from:
		*h = holes{latest: from, length: to - from}
	case h.length > 0 && h.length == to-from && period <= ledger.MaxPeriod && (h.period == 0 || h.period == period):
		h.latest, h.period = from, period
	default:
		*h = holes{length: -1}
	}
}

// maxPatternedID bounds the memory that working out a share with holes takes, which goes by its ids and not their count.
const maxPatternedID = 1 << 24

// ids is nil unless they follow from the totals.
func (s share) ids() *roaring64.Bitmap {
	h := s.holes
	if h.length < 0 || h.length > 0 && s.last > maxPatternedID {
		return nil
	}
	ids := ledger.Stripes(s.first, s.last+1, int(max(h.period, 1)), func(id int64) bool {
		return h.period == 0 || ((id-h.latest)%h.period+h.period)%h.period >= h.length
	})
	if h.period == 0 && h.length > 0 {
		ids.RemoveRange(uint64(h.latest), uint64(h.latest+h.length))
	}
	// The pattern may stop short of either end.
	if int64(ids.GetCardinality()) != s.entries {
		return nil
	}
	return ids
}

// maxListedBytes bounds what is kept of shares that had to be read from the store.
const maxListedBytes = 32 << 20

type shareID struct {
	ledger  entry.LedgerID
	segment uint32
}

type listedShares struct {
	shares map[shareID]listedShare
	bytes  uint64
}

type listedShare struct {
	ids *roaring64.Bitmap
	// entries is the share's count at the time.
	entries int64
}

const listedShareOverheadBytes = 256

func (l *listedShares) drop(id shareID) {
	if old, found := l.shares[id]; found {
		l.bytes -= old.ids.GetSizeInBytes() + listedShareOverheadBytes
		delete(l.shares, id)
	}
}

func (l *listedShares) keep(id shareID, listed listedShare) {
	if l.drop(id); l.shares == nil {
		l.shares = map[shareID]listedShare{}
	}
	if l.bytes < maxListedBytes {
		l.shares[id], l.bytes = listed, l.bytes+listed.ids.GetSizeInBytes()+listedShareOverheadBytes
	}
}

// Entries returns the ids of a ledger's entries, damaged or not, and the size of their records.
func (x *Index) Entries(id entry.LedgerID) (all *roaring64.Bitmap, bytes int64, err error) {
	x.mu.Lock()
	shares := slices.Clone(x.memory.shares[id])
	x.mu.Unlock()
	all = roaring64.New()
	for _, s := range shares {
		ids := s.ids()
		if ids == nil {
			if ids, err = x.list(ledgerShare{id, s}); err != nil {
				return nil, 0, err
			}
		}
		if ids == nil {
			return x.Entries(id)
		}
		all.Or(ids)
		bytes += s.bytes
	}
	all.RunOptimize()
	return all, bytes, nil
}

// list gives nil if the share has gone meanwhile, as by compaction.
func (x *Index) list(s ledgerShare) (*roaring64.Bitmap, error) {
	id := shareID{s.ledger, s.segment}
	x.mu.Lock()
	known := x.listed.shares[id]
	x.mu.Unlock()
	if known.ids != nil && known.entries == s.entries {
		return known.ids, nil
	}
	runs, err := x.RunsIn(s.ledger, s.segment)
	if err != nil {
		return nil, err
	}
	ids := roaring64.New()
	for _, run := range runs {
		ids.AddRange(uint64(run.First), uint64(run.First)+uint64(run.Count))
	}
	ids.RunOptimize()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.memory.manifest.IsDead(s.ledger, s.segment) {
		return nil, nil
	}
	x.listed.keep(id, listedShare{ids, s.entries})
	return ids, nil
}
