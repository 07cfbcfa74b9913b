package topic

import (
	"context"
	"slices"

	"github.com/varve-io/varve/broker/internal/compact"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

func (t *Topic) pieceStore() compact.Store {
	creation := ledger.Creation{
		Claim: t.claim, Layout: func() ledger.Layout { return t.config.Log.Layout(t.name) },
		Link: func(record *metapb.Topic, id entry.LedgerID) []metastore.Write {
			record.SpareLedgers = append(record.SpareLedgers, int64(id))
			return nil
		},
	}
	return &compact.Ledgers{Client: t.config.Log.Ledgers, New: func(ctx context.Context) (ledger.Ledger, error) {
		return awaitWithin(ctx, t, func(done func(ledger.Ledger, error)) {
			creation := creation
			if t.log.CheckRoom() != nil {
				creation.Purpose = ledger.ForState // Retention may be waiting for this to make room.
			}
			t.config.Log.Ledgers.Create(t.loop, creation, done)
		})
	}}
}

// openView calls done once the topic has its compacted view, which may be empty.
func (t *Topic) openView(done func(error)) {
	c, stored := &t.compaction, t.claim.Record().GetCompacted()
	if c.view == nil && stored == nil {
		c.view = compact.Empty(t.pieceStore())
	}
	if c.view != nil {
		done(nil)
		return
	}
	if c.opening = append(c.opening, done); len(c.opening) > 1 {
		return
	}
	store, start, lost := t.pieceStore(), t.log.Start(), 0
	loop.Call(t.loop, func(ctx context.Context) (v *compact.View, err error) {
		v, lost, err = compact.Open(ctx, store, stored, start)
		return v, err
	}, func(v *compact.View, err error) {
		if t.closing {
			err = ErrClosed
		} else if err == nil && c.view == nil {
			if c.view = v; lost > 0 {
				t.logger.Warn("ledgers of the compacted view are lost; what the log still has is compacted again", "ledgers", lost)
				c.target = max(c.target, entry.Number(stored.GetHorizon()))
				t.upkeepAt(t.loop.Now())
			}
		}
		waiters := c.opening
		c.opening = nil
		for _, done := range waiters {
			done(err)
		}
	})
}

// find is log.Find. For a reader of the compacted view it also knows ledgers that have been trimmed.
func (t *Topic) find(id entry.ID, compacted bool) (n entry.Number, exact bool) {
	if !compacted || id.Ledger > 0 && !t.log.WasTrimmed(id) {
		return t.log.Find(id)
	}
	n, exact = t.compaction.view.Find(id)
	return min(n, t.log.Start()), exact && n < t.log.Start()
}

func (t *Topic) idOf(n entry.Number, compacted bool) entry.ID {
	if compacted && n < t.log.Start() {
		return t.compaction.view.IDOf(n)
	}
	return t.log.IDOf(n)
}

// findCompactedTime looks among the entries that have been trimmed.
func (t *Topic) findCompactedTime(unixMillis int64, done func(entry.Number, error)) {
	v, start := t.compaction.view, t.log.Start()
	loop.Call(t.loop, func(ctx context.Context) (entry.Number, error) { return v.FindTime(ctx, unixMillis) }, func(n entry.Number, err error) {
		done(min(n, start), err)
	})
}

// withKnownLedgers lets consumers go on acknowledging what they were sent, though the next view may have nothing of those ledgers.
func (t *Topic) withKnownLedgers(next *compact.View) *compact.View {
	from := next.Horizon()
	for s := range t.subscriptions.all {
		if s.cursor.Details().Compacted {
			from = min(from, s.cursor.Mark())
		}
	}
	return next.Knowing(t.compaction.view, from, func(yield func(entry.LedgerID, entry.Number) bool) {
		for s := range t.log.Segments {
			if !yield(s.Ledger, s.Start) {
				return
			}
		}
	})
}

// replaceView makes spare whatever ledgers the new one, which may be nil, does not have.
func replaceView(record *metapb.Topic, next *metapb.Compacted) {
	for _, p := range record.GetCompacted().GetPieces() {
		record.SpareLedgers = append(record.SpareLedgers, p.GetLedger())
	}
	record.Compacted, record.SpareLedgers = next, slices.DeleteFunc(record.SpareLedgers, func(id int64) bool {
		return slices.ContainsFunc(next.GetPieces(), func(p *metapb.Compacted_Piece) bool { return p.GetLedger() == id })
	})
}

// editCompacted is a step that changes the record, and deletes some spare ledgers with that. No round may be writing to any.
func (t *Topic) editCompacted(change func(*metapb.Topic)) step {
	return func(next func(error)) {
		t.claim.Update(func(record *metapb.Topic) []metastore.Write {
			change(record)
			return deleteSpares(record)
		}, func(_ int64, err error) {
			if err != nil {
				t.fail(err)
			}
			next(err)
		})
	}
}

func deleteSpares(record *metapb.Topic) (writes []metastore.Write) {
	for len(record.SpareLedgers) > 0 && len(writes) < sparesPerTxn {
		writes, record.SpareLedgers = append(writes, ledger.Delete(entry.LedgerID(record.SpareLedgers[0]))), record.SpareLedgers[1:]
	}
	return writes
}

// eraseView is a step of the topic's deletion.
func (t *Topic) eraseView(done func(error)) {
	if record := t.claim.Record(); record.GetCompacted() == nil && len(record.GetSpareLedgers()) == 0 {
		done(nil)
		return
	}
	t.claim.Update(func(record *metapb.Topic) []metastore.Write {
		replaceView(record, nil)
		return deleteSpares(record)
	}, func(_ int64, err error) {
		if err != nil {
			done(err)
			return
		}
		t.eraseView(done)
	})
}
