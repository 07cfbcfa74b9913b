package index

import (
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

const (
	// blockEntries divides a ledger's ids into blocks that no run crosses. One block's
	// runs then hold every copy of an entry, however often it was written.
	blockEntries = ledger.BlockEntries
	// maxRunBytes bounds what is read in order to reach an entry inside a run.
	maxRunBytes = 64 << 10
)

// share is what one segment holds of one ledger. It goes as a whole, with either of them.
type share struct {
	segment uint32
	fenced  bool
	holes   holes
	// entries counts entry records, repeats included. Their ids are within first and last.
	entries, bytes int64
	first, last    int64
	lastConfirmed  int64
}

func emptyShare(number uint32) share {
	return share{segment: number, last: ledger.None, lastConfirmed: ledger.None}
}

// weight only ever grows, so a sum of weights shows whether a share is stale or missing.
func (s share) weight() int64 {
	if s.fenced {
		return s.entries + 1
	}
	return s.entries
}

func (s *share) addRun(run segment.Run, records []segment.Placed) {
	if s.entries == 0 || run.First < s.first {
		s.first = run.First
	}
	if s.entries > 0 && run.First != s.last+1 {
		s.holes.add(s.last+1, run.First)
	}
	s.last = max(s.last, run.First+int64(run.Count)-1)
	s.entries += int64(run.Count)
	s.bytes += int64(run.Bytes)
	for i := range records {
		s.lastConfirmed = max(s.lastConfirmed, records[i].LastConfirmed)
	}
}

type ledgerShare struct {
	ledger entry.LedgerID
	share
}

type block struct {
	ledger entry.LedgerID
	number int64
}

func blockOf(id entry.LedgerID, entryID int64) block { return block{id, entryID / blockEntries} }

// usage is what is live in a segment.
type usage struct {
	bytes   int64
	ledgers *roaring64.Bitmap
}

// memory is the live shares, one for each ledger in each segment, and the runs that are not on disk yet.
type memory struct {
	manifest *segment.Manifest
	shares   map[entry.LedgerID][]share // By segment.
	segments map[uint32]*usage
	held     *roaring64.Bitmap // The keys of shares.
	fenced   *roaring64.Bitmap
	batches  []*batch
}

func newMemory(manifest *segment.Manifest) *memory {
	return &memory{
		manifest: manifest, shares: map[entry.LedgerID][]share{}, segments: map[uint32]*usage{},
		held: roaring64.New(), fenced: manifest.Fenced.Clone(),
	}
}

func (m *memory) add(group segment.Group) {
	b, used := m.openBatch(group.End.Segment), m.usageOf(group.End.Segment)
	for records := group.Records; len(records) > 0; {
		id := records[0].Ledger
		if m.manifest.IsDead(id, group.End.Segment) {
			records = records[1:]
			continue
		}
		s, c := m.newestShare(id, group.End.Segment), b.changeOf(id)
		weight, taken := s.weight(), 1
		if records[0].Kind == segment.KindFence {
			s.fenced = true
			m.fenced.Add(uint64(id))
		} else {
			run := leadingRun(records)
			taken = run.Count
			s.addRun(run, records[:taken])
			used.bytes += int64(run.Bytes)
			b.addRun(c, run)
		}
		c.share, c.addedWeight = *s, c.addedWeight+s.weight()-weight
		records = records[taken:]
	}
	b.end = group.End
}

func (m *memory) usageOf(number uint32) *usage {
	if m.segments[number] == nil {
		m.segments[number] = &usage{ledgers: roaring64.New()}
	}
	return m.segments[number]
}

func (m *memory) newestShare(id entry.LedgerID, number uint32) *share {
	shares := m.shares[id]
	if len(shares) == 0 || shares[len(shares)-1].segment != number {
		m.appendShare(id, emptyShare(number))
		shares = m.shares[id]
	}
	return &shares[len(shares)-1]
}

func (m *memory) appendShare(id entry.LedgerID, s share) {
	m.shares[id] = append(m.shares[id], s)
	m.held.Add(uint64(id))
	if s.fenced {
		m.fenced.Add(uint64(id))
	}
	used := m.usageOf(s.segment)
	used.bytes += s.bytes
	used.ledgers.Add(uint64(id))
}

// forget drops what a newer manifest says is gone, and returns the shares that it had.
func (m *memory) forget(manifest *segment.Manifest) (dropped []ledgerShare) {
	m.manifest = manifest
	affected := roaring64.And(m.held, manifest.Deleted)
	for id := range manifest.Shed {
		if m.held.Contains(uint64(id)) {
			affected.Add(uint64(id))
		}
	}
	for number, used := range m.segments {
		if manifest.IsRemoved(number) {
			affected.Or(used.ledgers)
		}
	}
	for ids := affected.Iterator(); ids.HasNext(); {
		id := entry.LedgerID(ids.Next())
		m.shares[id] = slices.DeleteFunc(m.shares[id], func(s share) bool {
			if !manifest.IsDead(id, s.segment) {
				return false
			}
			dropped = append(dropped, ledgerShare{id, s})
			m.segments[s.segment].bytes -= s.bytes
			m.segments[s.segment].ledgers.Remove(uint64(id))
			return true
		})
		if len(m.shares[id]) == 0 {
			delete(m.shares, id)
			m.held.Remove(uint64(id))
		}
	}
	maps.DeleteFunc(m.segments, func(number uint32, _ *usage) bool { return manifest.IsRemoved(number) })
	m.fenced.Or(manifest.Fenced)
	m.fenced.AndNot(manifest.Deleted)

	m.batches = slices.DeleteFunc(m.batches, func(b *batch) bool { return manifest.IsRemoved(b.end.Segment) })
	for _, b := range m.batches {
		maps.DeleteFunc(b.changes, func(id entry.LedgerID, _ *change) bool { return manifest.IsDead(id, b.end.Segment) })
	}
	return dropped
}

func leadingRun(records []segment.Placed) segment.Run {
	first := records[0]
	run := segment.Run{First: first.ID, Count: 1, At: first.At, Bytes: first.Bytes}
	for _, r := range records[1:] {
		follows := r.Kind == segment.KindEntry && r.Ledger == first.Ledger && r.ID == run.First+int64(run.Count) && r.At.Offset == run.At.Offset+int64(run.Bytes)
		if !follows || r.ID%blockEntries == 0 || run.Bytes+r.Bytes > maxRunBytes {
			break
		}
		run.Count++
		run.Bytes += r.Bytes
	}
	return run
}
