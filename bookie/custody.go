package bookie

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	// A page of the inventory takes no further ledger once it has this much.
	pageLedgers = 4096
	pageBytes   = 1 << 20
	// copyWindow is how many of one Copy's adds may wait for the disk while it reads on.
	copyWindow = 4
	// parallelCopies, with copyWindow, bounds the memory that copying takes.
	parallelCopies = 8
)

var _ ledger.Custodian = (*Bookie)(nil)

// custody is what a bookie needs for repair's calls.
type custody struct {
	kv     metastore.KV
	peers  ledger.Cluster // May be nil.
	copies chan struct{}

	// oneShed is held for the whole of a Shed. A ledger in shedding is in no inventory.
	oneShed  sync.Mutex
	mu       sync.Mutex
	shedding []entry.LedgerID
}

func (c *custody) setShedding(ids []entry.LedgerID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shedding = ids
}

func (c *custody) isShedding(id entry.LedgerID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.shedding, id)
}

func awaitChore[T any](ctx context.Context, b *Bookie, work func() (T, error)) (T, error) {
	return loop.Await(ctx, b.loop, func(done func(T, error)) { chore(b, work, done) })
}

func (b *Bookie) holding(id entry.LedgerID) (h ledger.Holding, err error) {
	if h.Ledger = id; b.custody.isShedding(id) {
		h.Entries = roaring64.New()
		return h, nil
	}
	h.Shed = b.index.Manifest().Shed[id] != 0
	if h.Entries, h.Bytes, err = b.index.Entries(id); err == nil {
		if !h.Entries.IsEmpty() {
			h.End = int64(h.Entries.Maximum()) + 1
		}
		h.Damage = b.damage.subtractFrom(id, h.Entries)
		h.Forgotten = b.collector != nil && b.collector.IsForgotten(id)
	}
	return h, err
}

// Inventory implements ledger.Custodian.
func (b *Bookie) Inventory(ctx context.Context, from entry.LedgerID) (ledger.Inventory, error) {
	return awaitChore(ctx, b, func() (ledger.Inventory, error) {
		page := ledger.Inventory{
			LimboBelow: b.core.limbo.Bound(), LostBelow: b.core.limbo.Below, LimboCause: b.core.limbo.Cause, ScrubBytesLeft: b.scrubber.bytesLeft.Load(),
		}
		held, _ := b.index.Ledgers()
		ids, bytes := held.Iterator(), uint64(0)
		for ids.AdvanceIfNeeded(uint64(max(from, 0))); ids.HasNext(); {
			id := entry.LedgerID(ids.Next())
			if len(page.Holdings) == pageLedgers || bytes >= pageBytes {
				page.Next = id
				break
			}
			h, err := b.holding(id)
			if err != nil {
				return ledger.Inventory{}, err
			}
			if h.Bytes > 0 || h.Shed {
				page.Holdings, bytes = append(page.Holdings, h), bytes+h.Entries.GetSerializedSizeInBytes()+uint64(len(h.Damage))
			}
		}
		return page, nil
	})
}

// Copy implements ledger.Custodian. It passes over entries that the source turns out to lack, and fails in the end.
func (b *Bookie) Copy(ctx context.Context, id entry.LedgerID, entries *roaring64.Bitmap, source ledger.BookieID) (int64, error) {
	select {
	case b.custody.copies <- struct{}{}:
		defer func() { <-b.custody.copies }()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	if b.custody.peers == nil {
		return 0, errors.New("this bookie has no peers")
	}
	if !entries.IsEmpty() && entries.Maximum() >= ledger.MaxEntries {
		return 0, fmt.Errorf("there can be no entry %d", entries.Maximum())
	}
	if b.custody.isShedding(id) {
		return 0, fmt.Errorf("ledger %d is being dropped from this bookie", id)
	}
	var err error
	c := copying{b: b, id: id, source: b.custody.peers.Bookie(source), wanted: entries.Clone(), added: make(chan error, copyWindow)}
	for !c.wanted.IsEmpty() && err == nil {
		err = c.fetchSome(ctx)
	}
	for ; c.adding > 0; c.adding-- {
		err = cmp.Or(<-c.added, err)
	}
	b.metrics.copiedBytes.Add(float64(c.bytes))
	return c.bytes, cmp.Or(err, c.skipped)
}

type copying struct {
	b      *Bookie
	id     entry.LedgerID
	source ledger.Bookie
	wanted *roaring64.Bitmap

	added   chan error
	adding  int
	bytes   int64
	skipped error
}

func (c *copying) fetchSome(ctx context.Context) error {
	if room := c.b.space.measure(); room.readOnly {
		return room.full()
	}
	first := int64(c.wanted.Minimum())
	entries, err := ledger.Fetch(ctx, c.source, ledger.ReadRequest{Ledger: c.id, First: first, Last: ledger.Stretch(c.wanted, first), MaxBytes: ledger.MaxCallBytes})
	if errors.Is(err, ledger.ErrCorrupt) {
		c.wanted.Remove(uint64(first))
		c.skipped = err
		return nil
	} else if err != nil {
		return err
	}
	if err := checkShape(entries); err != nil {
		return err
	}
	if c.adding == copyWindow {
		c.adding--
		if err := <-c.added; err != nil {
			return err
		}
	}
	c.wanted.RemoveRange(uint64(first), uint64(first)+uint64(len(entries)))
	c.adding, c.bytes = c.adding+1, c.bytes+int64(recordBytes(entries))
	c.b.enqueue(entries[0].Ledger, entries, ledger.ForRecovery, func(err error) { c.added <- err })
	return nil
}

// Shed implements ledger.Custodian.
func (b *Bookie) Shed(ctx context.Context, ids []entry.LedgerID) error {
	if len(ids) > ledger.MaxShed {
		return fmt.Errorf("at most %d ledgers can be shed at once, not %d", ledger.MaxShed, len(ids))
	}
	if b.collector != nil && !b.collector.Believes() {
		return errors.New("this bookie does not trust its etcd, and keeps everything")
	}
	b.custody.oneShed.Lock()
	defer b.custody.oneShed.Unlock()
	b.custody.setShedding(ids)
	defer b.custody.setShedding(nil)

	surplus := roaring64.New()
	for _, id := range ids {
		if left, err := b.leave(ctx, id); err != nil {
			return err
		} else if left {
			surplus.Add(uint64(id))
		}
	}
	if surplus.IsEmpty() {
		return nil
	}
	// The ledgers must stay out of sight until they are gone, whether or not the caller waits.
	return loop.Do(context.WithoutCancel(ctx), b.loop, func(done func(error)) { b.reclaimer.shed(surplus, done) })
}

// leave reports whether the ledger does not name this bookie, and cannot come to on the strength of an earlier inventory.
func (b *Bookie) leave(ctx context.Context, id entry.LedgerID) (bool, error) {
	stored, err := metastore.Get(ctx, b.custody.kv, metastore.LedgerKey(id))
	if err == nil && (stored.Record.GetState() != metapb.LedgerState_LEDGER_STATE_CLOSED ||
		slices.ContainsFunc(stored.Record.GetFragments(), func(f *metapb.Fragment) bool { return slices.Contains(f.GetBookies(), b.id) })) {
		return false, nil
	}
	if err == nil {
		_, err = metastore.Swap{Write: metastore.Put(metastore.LedgerKey(id), stored.Record), Revision: stored.Revision}.Commit(ctx, b.custody.kv)
	}
	if errors.Is(err, metastore.ErrNotFound) || errors.Is(err, metastore.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// Scrub implements ledger.Custodian.
func (b *Bookie) Scrub(ctx context.Context) error {
	return loop.Do(ctx, b.loop, func(done func(error)) {
		b.scrubber.begin(true)
		done(b.stopped)
	})
}
