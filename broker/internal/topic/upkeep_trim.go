package topic

import (
	"time"

	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/internal/entry"
)

// needed is the first entry that must be kept, whatever retention says.
func (t *Topic) needed() entry.Number { return min(t.unconsumed(), t.uncompacted()) }

// unconsumed is the first entry that anything but compaction needs.
func (t *Topic) unconsumed() entry.Number {
	return min(t.floor(), t.unreplicated(), t.visibleEnd(), t.outbox.Oldest())
}

// isUnwanted reports whether a ledger may go, and sees to a round when time will make it so.
func (t *Topic) isUnwanted(s log.Segment, floor entry.Number) bool {
	if s.End > floor {
		return false
	}
	at, ever := releaseAt(&t.policies, time.UnixMilli(s.EndMillis), s.BytesAfter)
	return ever && t.isDue(at) && !t.isKept(s.Ledger)
}

// isKept is true of a ledger from before a restore, until an operator releases it. It sees to another round.
func (t *Topic) isKept(id entry.LedgerID) bool {
	kept := id < t.config.KeptBelow()
	if kept {
		t.upkeepAt(t.loop.Now())
	}
	return kept
}

// closeOldLedger lets the last ledger go too, and a new quorum take effect.
func (t *Topic) closeOldLedger(next func(error)) {
	open, isOpen := t.log.OpenSegment()
	if isOpen && (t.isOutdated(open) || t.isDue(t.log.OpenSince().Add(t.config.LedgerMaxAge)) || t.isOpenTooLong(open) ||
		t.isUnwanted(open, t.needed()) && t.isDue(time.UnixMilli(open.EndMillis).Add(quietBeforeClosing))) {
		t.log.Park(next)
		return
	}
	next(nil)
}

func (t *Topic) isOutdated(open log.Segment) bool {
	if t.upkeep.layoutChecked != open.Ledger && !t.log.OpenIsOutdated() {
		t.upkeep.layoutChecked = open.Ledger
	}
	return t.upkeep.layoutChecked != open.Ledger
}

// trim follows durable state only, so that no load finds a cursor or a replay without its entries.
func (t *Topic) trim(next func(error)) {
	saved := t.needed()
	if first, found := t.log.FirstSegment(); !found || first.Open || !t.isUnwanted(first, saved) {
		next(nil)
		return
	}
	if t.hadClients && !t.isDue(t.loadedAt.Add(t.config.ReaderGrace)) {
		next(nil)
		return
	}
	if t.claim.Record().GetCompacted() != nil && t.compaction.view == nil {
		// A piece may turn out to be lost, and to need the log.
		inTurn([]step{t.openView, t.trim}, next)
		return
	}
	t.checkpoint()
	t.state.Sync(func(err error) {
		if err != nil || t.closing || !t.policies.Understood {
			next(err)
			return
		}
		floor := min(saved, t.needed())
		var count int
		count = t.log.Trim(func(s log.Segment) bool { return t.isUnwanted(s, floor) }, t.policies.While, func(err error) {
			if err != nil {
				next(err)
				return
			}
			t.config.Metrics.trimmedLedgers.Add(float64(count))
			t.pruneOrigins()
			t.trim(next)
		})
		if count == 0 {
			t.upkeepAt(t.loop.Now())
			next(nil)
		}
	})
}
