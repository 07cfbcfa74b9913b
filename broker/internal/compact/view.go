// Package compact builds and reads a topic's compacted view: the last value of each key, under its original id.
//
// A view is a row of pieces, each a ledger. A round takes in as many new entries as a table of fixed size has room for the keys of.
// It finds the pieces that have any of those keys from their hashes alone, and writes only those again. Nothing
// counts until the topic's record names the new row, so a crash loses only that round's work.
package compact

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sort"

	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/compactedpb"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// View never changes, and is safe for concurrent use. Calls that take a context block.
type View struct {
	store   Store
	record  *metapb.Compacted
	pieces  []piece
	sources []*compactedpb.Index_Source
}

// Empty is the view of a topic that has never been compacted.
func Empty(store Store) *View { return newView(store, &metapb.Compacted{}, nil) }

func newView(store Store, record *metapb.Compacted, pieces []piece) *View {
	v := &View{store: store, record: record, pieces: pieces}
	record.Pieces = nil
	for _, p := range pieces {
		record.Pieces = append(record.Pieces, p.Compacted_Piece)
		for _, source := range p.index.GetSources() {
			if len(v.sources) == 0 || v.sources[len(v.sources)-1].GetLedger() != source.GetLedger() {
				v.sources = append(v.sources, source)
			}
		}
	}
	return v
}

// Open reads each piece's index. It goes on without those that have been given up, and counts them. If the
// log, which starts at logStart, still has entries of one, the horizon moves back for them to be compacted again.
func Open(ctx context.Context, store Store, stored *metapb.Compacted, logStart entry.Number) (v *View, lost int, err error) {
	record := proto.CloneOf(stored)
	var (
		pieces []piece
		start  int64
	)
	for _, described := range record.GetPieces() {
		p := piece{described, &compactedpb.Index{}}
		if err := p.readIndex(ctx, store); err == nil {
			pieces = append(pieces, p)
		} else if !errors.Is(err, ErrLost) {
			return nil, 0, err
		} else if lost++; p.GetEnd() > int64(logStart) {
			record.Horizon = max(start, int64(logStart))
			record.ForgetBefore, record.NextForgetBefore = min(record.ForgetBefore, record.Horizon), min(record.NextForgetBefore, record.Horizon)
			break
		}
		start = p.GetEnd()
	}
	return newView(store, record, pieces), lost, nil
}

// Knowing gives the view with more that Find knows: the ledgers of an earlier one, and of the log with the numbers of their
// first entries, as far as those have any entry from one on.
func (v *View) Knowing(earlier *View, from entry.Number, ledgers iter.Seq2[entry.LedgerID, entry.Number]) *View {
	if from >= v.Horizon() {
		return v
	}
	more := slices.Clone(earlier.sources)
	for id, first := range ledgers {
		if first < v.Horizon() {
			more = append(more, &compactedpb.Index_Source{Ledger: int64(id), Number: int64(first)})
		}
	}
	more = inOrder(more)
	more = more[max(sort.Search(len(more), func(i int) bool { return more[i].GetNumber() > int64(from) })-1, 0):]
	return &View{v.store, v.record, v.pieces, inOrder(append(more, v.sources...))}
}

func inOrder(sources []*compactedpb.Index_Source) []*compactedpb.Index_Source {
	slices.SortFunc(sources, func(a, b *compactedpb.Index_Source) int { return cmp.Compare(a.GetLedger(), b.GetLedger()) })
	return slices.CompactFunc(sources, func(a, b *compactedpb.Index_Source) bool { return a.GetLedger() == b.GetLedger() })
}

// Record is what the topic stores of it. The caller must not change it.
func (v *View) Record() *metapb.Compacted { return v.record }

// Horizon is the first entry that it does not cover.
func (v *View) Horizon() entry.Number { return entry.Number(v.record.GetHorizon()) }

// Find returns the first entry at or after an id, as far as the view knows the log's ledgers, and whether that is the id's.
func (v *View) Find(id entry.ID) (n entry.Number, exact bool) {
	startOf := func(i int) entry.Number {
		if i == len(v.sources) {
			return v.Horizon()
		}
		return entry.Number(v.sources[i].GetNumber())
	}
	i := sort.Search(len(v.sources), func(i int) bool { return v.sources[i].GetLedger() >= int64(id.Ledger) })
	switch {
	case id.Ledger <= 0:
		return 0, false
	case i == len(v.sources) || v.sources[i].GetLedger() > int64(id.Ledger) || id.Entry < 0:
		return startOf(i), false
	case id.Entry >= int64(startOf(i+1)-startOf(i)):
		return startOf(i + 1), false
	}
	return startOf(i) + entry.Number(id.Entry), true
}

// IDOf is exact for an entry that the view has. For any other it keeps its order with those.
func (v *View) IDOf(n entry.Number) entry.ID {
	i := sort.Search(len(v.sources), func(i int) bool { return v.sources[i].GetNumber() > int64(n) }) - 1
	if i < 0 {
		return entry.Earliest
	}
	return entry.ID{Ledger: entry.LedgerID(v.sources[i].GetLedger()), Entry: int64(n) - v.sources[i].GetNumber()}
}

// shown reports false if nothing of the entry is.
func (k *kept) shown(tombstonesFrom entry.Number) (t entry.Thinned, found bool) {
	if t = (entry.Thinned{Entry: k.Entry, Left: k.values}); k.Number >= tombstonesFrom {
		t.Left = k.values.With(k.tombstones)
	}
	count := t.Left.Count()
	if count == int(max(k.Messages, 1)) {
		t.Left = nil
	}
	return t, count > 0
}

// Last is the last entry that Read would give, without its payload.
func (v *View) Last(tombstonesFrom entry.Number) (last entry.Thinned, found bool) {
	for i := len(v.pieces) - 1; i >= 0; i-- {
		for _, stored := range []*compactedpb.Kept{v.pieces[i].index.GetLast(), v.pieces[i].index.GetLastValue()} {
			if k, err := decodeKept(stored); err == nil {
				if last, found = k.shown(tombstonesFrom); found {
					return last, true
				}
			}
		}
	}
	return entry.Thinned{}, false
}

// Read gives a stretch that starts at an entry before the horizon. It has no tombstone from before tombstonesFrom.
func (v *View) Read(ctx context.Context, from, tombstonesFrom entry.Number) (entry.Sparse, error) {
	stretch := entry.Sparse{Start: from, End: v.Horizon()}
	i := sort.Search(len(v.pieces), func(i int) bool { return v.pieces[i].GetEnd() > int64(from) })
	if i == len(v.pieces) {
		return stretch, nil
	}
	p, blocks := v.pieces[i], v.pieces[i].index.GetBlocks()
	j := max(sort.Search(len(blocks), func(j int) bool { return blocks[j].GetNumber() > int64(from) })-1, 0)
	if stretch.End = entry.Number(p.GetEnd()); j+1 < len(blocks) {
		stretch.End = entry.Number(blocks[j+1].GetNumber())
	}
	err := v.eachIn(ctx, p, blocks[j], from, func(k *kept) error {
		if t, found := k.shown(tombstonesFrom); found {
			stretch.Entries = append(stretch.Entries, t)
		}
		return nil
	})
	return stretch, err
}

func (v *View) eachIn(ctx context.Context, p piece, place *compactedpb.Index_Place, from entry.Number, visit func(*kept) error) error {
	var block compactedpb.Block
	if err := read(ctx, v.store, p.GetLedger(), place.GetAt(), &block); err != nil {
		return err
	}
	for _, stored := range block.GetEntries() {
		if stored.GetNumber() < int64(from) {
			continue
		}
		k, err := decodeKept(stored)
		if err != nil {
			return inLedger(p.GetLedger(), err)
		} else if err := visit(&k); err != nil {
			return err
		}
	}
	return nil
}

// FindTime returns the first entry that was stored at or after a time, or the horizon.
func (v *View) FindTime(ctx context.Context, unixMillis int64) (entry.Number, error) {
	var from entry.Number
	for _, p := range v.pieces {
		for _, place := range p.index.GetBlocks() {
			if place.GetUnixMillis() < unixMillis {
				from = entry.Number(place.GetNumber())
			}
		}
	}
	for from < v.Horizon() {
		stretch, err := v.Read(ctx, from, 0)
		if err != nil {
			return 0, err
		}
		for _, e := range stretch.Entries {
			if e.UnixMillis >= unixMillis {
				return e.Number, nil
			}
		}
		from = stretch.End
	}
	return from, nil
}
