package ledger

import (
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/idset"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// Span is the entries from First, and before End.
type Span struct {
	First int64 `json:"first"`
	End   int64 `json:"end"`
}

// maxSpans bounds the description of a set. A stripe of a full ledger has hundreds of thousands.
const maxSpans = 16

// Spans divides the start of a set into consecutive entries.
func Spans(entries *roaring64.Bitmap) (spans []Span) {
	for ids := entries.Iterator(); ids.HasNext() && len(spans) < maxSpans; ids.AdvanceIfNeeded(uint64(spans[len(spans)-1].End)) {
		first := int64(ids.PeekNext())
		spans = append(spans, Span{first, Stretch(entries, first) + 1})
	}
	return spans
}

// NextLost returns the first span of entries given up that ends after the given entry.
func (l Ledger) NextLost(entryID int64) (span Span, found bool) {
	if l.lost == nil || l.lost.Maximum() < uint64(entryID) {
		return Span{}, false
	}
	ids := l.lost.Iterator()
	ids.AdvanceIfNeeded(uint64(entryID))
	within := int64(ids.PeekNext())
	through := l.lost.Rank(uint64(within))
	first := sort.Search(int(within), func(id int) bool {
		return l.lost.Contains(uint64(id)) && through-l.lost.Rank(uint64(id)) == uint64(within)-uint64(id)
	})
	return Span{int64(first), Stretch(l.lost, within) + 1}, true
}

// IsPartial reports whether anything of the ledger has been given up.
func (l Ledger) IsPartial() bool { return l.lost != nil || l.record.GetEndLost() }

// InRecovery reports whether its writer can no longer change or close it.
func (l Ledger) InRecovery() bool { return !l.open() && !l.Closed() }

// ClosedByForce is for a ledger whose end recovery cannot find.
func (l Ledger) ClosedByForce(entries, bytes int64) Ledger {
	return l.closedAt(entries, bytes).edited(func(r *metapb.Ledger) { r.EndLost = true })
}

// Without gives up entries of a closed ledger. It returns the record of that too.
func (l Ledger) Without(entries *roaring64.Bitmap) (Ledger, *metapb.Gap) {
	lost := entries.Clone()
	if l.lost != nil {
		lost.Or(l.lost)
	}
	if lost.RunOptimize(); !lost.IsEmpty() {
		l = l.edited(func(r *metapb.Ledger) { r.Lost = idset.Encode(lost) })
		l.lost = lost
	}
	gap := &metapb.Gap{Topic: l.Topic(), State: l.record.GetHoldsState(), EndLost: l.record.GetEndLost(), Unlisted: int64(lost.GetCardinality())}
	for _, span := range Spans(lost) {
		gap.Lost, gap.Unlisted = append(gap.Lost, &metapb.Span{First: span.First, End: span.End}), gap.Unlisted-(span.End-span.First)
	}
	return l, gap
}
