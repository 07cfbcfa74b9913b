package ledger

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/protobuf/proto"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/idset"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Ledger is a ledger's metadata at one moment. It is a value: a change makes a new one.
type Ledger struct {
	ID       entry.LedgerID
	record   *metapb.Ledger
	revision int64
	// lost is nil unless entries have been given up. It never changes.
	lost *roaring64.Bitmap
}

// Of takes a record as it was read.
func Of(id entry.LedgerID, stored metastore.Stored[metapb.Ledger]) (Ledger, error) {
	found := Ledger{ID: id, record: stored.Record, revision: stored.Revision}
	err := found.check()
	if encoded := stored.Record.GetLost(); err == nil && len(encoded) > 0 {
		if found.lost, err = idset.Decode(encoded); err == nil && (found.lost.IsEmpty() || found.lost.Maximum() >= MaxEntries) {
			err = errors.New("its lost entries are none, or none that a ledger can have")
		}
	}
	if err != nil {
		return Ledger{}, fmt.Errorf("ledger %d has unusable metadata: %w", id, err)
	}
	return found, nil
}

// check makes sure of what readers, recovery and repair take for granted.
func (l Ledger) check() error {
	if state := l.record.GetState(); !l.open() && !l.Closed() && state != metapb.LedgerState_LEDGER_STATE_IN_RECOVERY {
		return fmt.Errorf("it has state %d, which this binary does not know", state)
	}
	if l.Entries() < 0 || l.Entries() > MaxEntries {
		return fmt.Errorf("it has %d entries", l.Entries())
	}
	quorum, previous := l.quorum(), None
	for i, fragment := range l.record.GetFragments() {
		first := fragment.GetFirstEntry()
		if first <= previous || first > MaxEntries || i == 0 && first != 0 || len(fragment.GetBookies()) != quorum.Ensemble {
			return fmt.Errorf("its fragment from entry %d is out of order, or has another number of bookies than the last", first)
		}
		previous = first
	}
	return quorum.Check()
}

// Topic is the name of the one that it belongs to.
func (l Ledger) Topic() string { return l.record.GetTopic() }

// Purpose is that of its writer's adds.
func (l Ledger) Purpose() Purpose {
	if l.record.GetHoldsState() {
		return ForState
	}
	return ForMessages
}

// IsAt reports whether its record was read at a revision.
func (l Ledger) IsAt(revision int64) bool { return l.revision == revision }

// IsNewerThan reports whether its record has been written since the other was read.
func (l Ledger) IsNewerThan(other Ledger) bool { return l.revision > other.revision }

// Closed reports whether the ledger's end is fixed.
func (l Ledger) Closed() bool { return l.record.GetState() == metapb.LedgerState_LEDGER_STATE_CLOSED }

func (l Ledger) open() bool { return l.record.GetState() == metapb.LedgerState_LEDGER_STATE_OPEN }

// Entries is the number of entries in a closed ledger.
func (l Ledger) Entries() int64 { return l.record.GetEntries() }

// Bytes is the size of a closed ledger's data.
func (l Ledger) Bytes() int64 { return l.record.GetBytes() }

// Delete is the write that removes a ledger. The owner commits it in the
// transaction that drops the last reference.
func Delete(id entry.LedgerID) metastore.Write { return metastore.Delete(metastore.LedgerKey(id)) }

func (l Ledger) write() metastore.Write { return metastore.Put(metastore.LedgerKey(l.ID), l.record) }

func (l Ledger) at(revision int64) Ledger {
	l.revision = revision
	return l
}

func (l Ledger) swap() metastore.Swap { return metastore.Swap{Write: l.write(), Revision: l.revision} }

// Layout is what it was created with.
func (l Ledger) Layout() Layout {
	return Layout{l.quorum(), Affinity{l.record.GetPrimaryGroups(), l.record.GetSecondaryGroups()}}
}

func (l Ledger) quorum() Quorum {
	return Quorum{
		Ensemble: len(l.lastFragment().GetBookies()),
		Write:    int(l.record.GetWriteQuorum()),
		Ack:      int(l.record.GetAckQuorum()),
	}
}

func (l Ledger) lastFragment() *metapb.Fragment {
	fragments := l.record.GetFragments()
	if len(fragments) == 0 {
		return nil
	}
	return fragments[len(fragments)-1]
}

// ensembleOf returns the bookies of the fragment that holds an entry, and where it ends.
func (l Ledger) ensembleOf(entryID int64) (bookies []BookieID, last int64) {
	last = math.MaxInt64
	for _, fragment := range slices.Backward(l.record.GetFragments()) {
		if fragment.GetFirstEntry() <= entryID {
			return fragment.GetBookies(), last
		}
		last = fragment.GetFirstEntry() - 1
	}
	return nil, last
}

func (l Ledger) edited(edit func(*metapb.Ledger)) Ledger {
	l.record = proto.CloneOf(l.record)
	edit(l.record)
	return l
}

// withFragment starts a fragment, in place of one that starts at the same entry.
func (l Ledger) withFragment(firstEntry int64, bookies []BookieID) Ledger {
	return l.edited(func(r *metapb.Ledger) {
		r.Fragments = slices.DeleteFunc(r.Fragments, func(f *metapb.Fragment) bool { return f.GetFirstEntry() == firstEntry })
		r.Fragments = append(r.Fragments, &metapb.Fragment{FirstEntry: firstEntry, Bookies: bookies})
	})
}

func (l Ledger) markedForRecovery() Ledger {
	return l.edited(func(r *metapb.Ledger) { r.State = metapb.LedgerState_LEDGER_STATE_IN_RECOVERY })
}

func (l Ledger) closedAt(entries, bytes int64) Ledger {
	return l.edited(func(r *metapb.Ledger) {
		r.State, r.Entries, r.Bytes = metapb.LedgerState_LEDGER_STATE_CLOSED, entries, bytes
	})
}
