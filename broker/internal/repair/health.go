package repair

import (
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/ledger"
)

// health is one ledger's record beside what bookies hold of it. It does no I/O.
type health struct {
	ledger.Ledger
	// holdings are those of the bookies that answered, whether or not the record names them.
	holdings map[ledger.BookieID]ledger.Holding
	// end is where a closed ledger ends, and how far an open one had got shortly before.
	end    int64
	shares []share
	// nowhere is the entries with no copy, and lost those of them that may have been confirmed.
	nowhere, lost *roaring64.Bitmap
	// stuck means that it is open, and that too few of its bookies can be believed to find its end.
	stuck bool
	// frail means that it is open and not stuck, and that one of those bookies cannot be believed, whatever it holds.
	frail bool
}

type share struct {
	ledger.Share
	answers bool
	// missing is what its bookie lacks and another has.
	missing *roaring64.Bitmap
}

func examine(l ledger.Ledger, end int64, holdings map[ledger.BookieID]ledger.Holding, bookies inventories) *health {
	h := &health{Ledger: l, holdings: holdings, end: end, nowhere: roaring64.New(), lost: roaring64.New()}
	denial := func(id ledger.BookieID) error { return bookies.denial(id, l.ID, holdings[id]) }
	believed := func(id ledger.BookieID) bool {
		return errors.Is(denial(id), ledger.ErrNoEntry) || errors.Is(denial(id), ledger.ErrTorn)
	}
	for _, s := range l.Shares(end) {
		lacked := h.lackedBy(s.Bookie, s.Entries)
		nowhere := lacked.Clone()
		for _, other := range holdings {
			nowhere.AndNot(other.Entries)
		}
		lacked.AndNot(nowhere)
		h.shares = append(h.shares, share{s, bookies.answers(s.Bookie), lacked})
		// A writer that died may have left entries after one that it never stored.
		if h.nowhere.Or(nowhere); l.Closed() || !s.Last || !believed(s.Bookie) || holdings[s.Bookie].Damage != "" {
			h.lost.Or(nowhere)
		}
	}
	h.stuck = !l.Closed() && !l.CanBeRecovered(denial)
	h.frail = !l.Closed() && !h.stuck && slices.ContainsFunc(h.shares, func(s share) bool { return s.Last && !errors.Is(denial(s.Bookie), ledger.ErrNoEntry) })
	return h
}

func (h *health) lackedBy(id ledger.BookieID, entries *roaring64.Bitmap) *roaring64.Bitmap {
	if held, found := h.holdings[id]; found {
		return roaring64.AndNot(entries, held.Entries)
	}
	return entries.Clone()
}

func (h *health) hasLoss() bool { return h.stuck || !h.lost.IsEmpty() }

// isWeak reports whether a copy is missing that can be made, or it would outlast fewer failures until it is closed.
func (h *health) isWeak() bool {
	return h.frail || slices.ContainsFunc(h.shares, func(s share) bool { return !s.missing.IsEmpty() })
}

// couldGive reports whether a bookie has anything that another should have, and lacks.
func (h *health) couldGive(id ledger.BookieID) bool {
	held, found := h.holdings[id]
	return found && slices.ContainsFunc(h.shares, func(s share) bool { return s.missing.Intersects(held.Entries) })
}

func (h *health) names(id ledger.BookieID) bool {
	return slices.ContainsFunc(h.shares, func(s share) bool { return s.Bookie == id })
}

// fewestCopies is that of any entry that has one, among the bookies that the record names, except some.
func (h *health) fewestCopies(except func(ledger.BookieID) bool) int {
	all, write := roaring64.New(), h.Layout().Write
	atLeast := make([]*roaring64.Bitmap, write+1)
	for copies := range atLeast {
		atLeast[copies] = roaring64.New()
	}
	for _, s := range h.shares {
		all.Or(s.Entries)
		if held, found := h.holdings[s.Bookie]; found && !except(s.Bookie) {
			has := roaring64.And(s.Entries, held.Entries)
			for copies := write; copies > 1; copies-- {
				atLeast[copies].Or(roaring64.And(atLeast[copies-1], has))
			}
			atLeast[1].Or(has)
		}
	}
	all.AndNot(h.nowhere)
	fewest := write
	for fewest > 0 && atLeast[fewest].GetCardinality() < all.GetCardinality() {
		fewest--
	}
	return fewest
}

// entryBytes is the size of a typical entry's record.
func (h *health) entryBytes() int64 {
	bytes, entries := int64(1), int64(1)
	for _, held := range h.holdings {
		if count := int64(held.Entries.GetCardinality()); count > entries || count == entries && held.Bytes > bytes {
			bytes, entries = held.Bytes, count
		}
	}
	return max(bytes/entries, 1)
}

func (h *health) bytesOf(entries *roaring64.Bitmap) int64 {
	return int64(entries.GetCardinality()) * h.entryBytes()
}

// canMove reports whether a share has anything that could be copied, or nothing at all.
func (h *health) canMove(s share) bool {
	return s.Entries.IsEmpty() || s.Entries.AndCardinality(h.nowhere) < s.Entries.GetCardinality()
}
