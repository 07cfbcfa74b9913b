package collect

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/idset"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Why a round kept everything.
const (
	unanswered   = "error"
	noCluster    = "no_cluster"
	otherCluster = "other_cluster"
	rolledBack   = "rolled_back"
)

var reasons = []string{unanswered, noCluster, otherCluster, rolledBack}

type refusal struct{ reason, detail string }

func (r refusal) Error() string { return r.detail }

const memoryNote = "etcd"

// memory is what a bookie knows of etcd's past. It is stored as a note.
type memory struct {
	// Marks is a count that this bookie's mark in etcd has reached.
	Marks int64 `json:"marks"`
	// Restart is the last restart of ledger ids that has been dealt with, and Forgotten the ledgers that etcd had lost by then.
	Restart   entry.LedgerID `json:"restart"`
	Forgotten []byte         `json:"forgotten"`
}

// guard decides whether to believe etcd. It takes one caller at a time.
//
// An etcd that has gone back in time gives itself away by a counter below a ledger that is here, or by an old
// mark. Ledger ids then restart far ahead, which tells every bookie to keep the ledgers that etcd has forgotten.
type guard struct {
	config Config
	memory memory
	loaded bool
	// marked is the ledgers as of the last mark that memory has.
	marked    *roaring64.Bitmap
	forgotten atomic.Pointer[roaring64.Bitmap]
}

func (g *guard) load() error {
	if g.loaded {
		return nil
	}
	if err := g.config.Files.ReadNote(memoryNote, &g.memory); err != nil {
		return err
	}
	forgotten := roaring64.New()
	if len(g.memory.Forgotten) > 0 {
		var err error
		if forgotten, err = idset.Decode(g.memory.Forgotten); err != nil {
			return fmt.Errorf("%s: %w", g.config.Files.Dir().Path(memoryNote), err)
		}
	}
	g.forgotten.Store(forgotten)
	g.loaded = true
	return nil
}

func (g *guard) remember(next memory) error {
	err := g.config.Files.WriteNote(memoryNote, next)
	if err == nil {
		g.memory = next
	}
	return err
}

// check asks etcd about some ledgers, and says whether it has gone back in time. highest was stored here before the call.
func (g *guard) check(ctx context.Context, ids []entry.LedgerID, highest entry.LedgerID) (check metastore.LedgerCheck, behind bool, err error) {
	switch check, err = g.config.Records.CheckLedgers(ctx, g.config.Bookie, ids); {
	case err != nil:
	case check.ClusterID == "":
		err = refusal{noCluster, "etcd holds no cluster; bring back the one that goes with this bookie with `varve restore`"}
	case check.ClusterID != g.config.ClusterID:
		err = refusal{otherCluster, fmt.Sprintf("etcd holds cluster %s, and this bookie belongs to %s", check.ClusterID, g.config.ClusterID)}
	}
	return check, check.NextID <= highest || check.Restart < g.memory.Restart ||
		check.Restart == g.memory.Restart && check.Mark.Record.GetCount() < g.memory.Marks, err
}

// settle deals with any rollback, and marks how far the bookie has got. It reports whether ledgers have been released.
func (g *guard) settle(ctx context.Context) (released bool, err error) {
	if err := g.load(); err != nil {
		return false, err
	}
	held, highest := g.config.Held()
	check, behind, err := g.check(ctx, nil, highest)
	if err == nil && behind {
		g.config.Logger.Warn("etcd has gone back in time, as from a backup; moving ledger ids past any given out since")
		if err = g.config.Records.SkipLedgerIDs(ctx, max(highest, g.memory.Restart)); err == nil {
			check, behind, err = g.check(ctx, nil, highest)
		}
	}
	switch {
	case err != nil:
	case behind:
		err = errBehind
	case check.Restart != g.memory.Restart:
		err = g.noteRestart(ctx, check, held.Clone())
	case check.Released && len(g.memory.Forgotten) > 0:
		if err, released = g.remember(memory{Marks: g.memory.Marks, Restart: g.memory.Restart}), true; err == nil {
			g.forgotten.Store(roaring64.New())
		}
	}
	if err != nil {
		return false, err
	}
	return released, g.mark(ctx, check.Mark, held)
}

var errBehind = refusal{rolledBack, "etcd has gone back in time, as from a backup"}

func (g *guard) noteRestart(ctx context.Context, check metastore.LedgerCheck, forgotten *roaring64.Bitmap) error {
	if err := g.config.Records.EachLedger(ctx, func(id entry.LedgerID) { forgotten.Remove(uint64(id)) }); err != nil {
		return err
	}
	for !forgotten.IsEmpty() && forgotten.Maximum() >= uint64(check.Restart) {
		forgotten.Remove(forgotten.Maximum())
	}
	next := memory{Marks: check.Mark.Record.GetCount(), Restart: check.Restart}
	if !forgotten.IsEmpty() {
		g.config.Logger.Warn("keeping the ledgers that etcd has forgotten; `varve repair status` lists them", "ledgers", forgotten.GetCardinality())
		next.Forgotten = idset.Encode(forgotten)
	}
	g.marked = nil
	g.forgotten.Store(forgotten)
	return g.remember(next)
}

// mark tells etcd how far the log is synced, so that a start can tell a disk that has gone back. The count
// is kept here too whenever there is a new ledger, which a copy of etcd from before it would lack.
func (g *guard) mark(ctx context.Context, last metastore.Stored[metapb.Mark], held *roaring64.Bitmap) error {
	synced, gained := g.config.Synced(), g.marked == nil || !roaring64.AndNot(held, g.marked).IsEmpty()
	if !gained && synced == (segment.Position{Segment: last.Record.GetSegment(), Offset: last.Record.GetOffset()}) {
		return nil
	}
	next := g.memory
	next.Marks = last.Record.GetCount() + 1
	write := metastore.Put(metastore.Marks.Of(g.config.Bookie), &metapb.Mark{Count: next.Marks, Segment: synced.Segment, Offset: synced.Offset})
	_, err := metastore.Swap{Write: write, Revision: last.Revision}.Commit(ctx, g.config.KV)
	if err == nil && gained {
		if err = g.remember(next); err == nil {
			g.marked = held
		}
	}
	if errors.Is(err, metastore.ErrConflict) {
		return nil // An earlier try of ours has landed late.
	}
	return err
}

// absent returns those of the ids that are deleted. highest is at least as high as any of
// them, and was stored on this bookie before the call.
func (g *guard) absent(ctx context.Context, ids []uint64, highest entry.LedgerID) ([]entry.LedgerID, error) {
	asked := make([]entry.LedgerID, len(ids))
	for i, id := range ids {
		asked[i] = entry.LedgerID(id)
	}
	check, behind, err := g.check(ctx, asked, highest)
	if err == nil && (behind || check.Restart != g.memory.Restart) {
		err = errBehind
	}
	return check.Absent, err
}
