package log

import (
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// roll is the move from a full ledger to the next. At no step does writing depend on etcd:
//
//  1. The successor is created, and named in the topic's record. The full ledger stays open.
//  2. Once all that was added to the full one is confirmed, writing moves to the successor.
//  3. The full one is closed, and the successor linked after it.
//
// A load recovers both. If the successor has any entry, the other lacks none.
type roll struct {
	// storing is set while step 1 or step 3 waits for etcd.
	storing   bool
	successor *ledger.Ledger
	patience  loop.Timer
	// overdue lets the full ledger take more, rather than keep producers waiting.
	overdue bool
}

func (r *roll) stopWaiting() {
	if r.patience != nil {
		r.patience.Stop()
	}
	r.patience, r.overdue = nil, false
}

func (l *Log) create(record func(*metapb.Topic, entry.LedgerID) []metastore.Write, then func(ledger.Ledger)) {
	creation := ledger.Creation{Claim: l.claim, Layout: func() ledger.Layout { return l.config.Layout(l.claim.Name()) }, After: l.chain.lastLedger(), Link: record}
	l.config.Ledgers.Create(l.loop, creation, func(created ledger.Ledger, err error) {
		if err != nil || l.stopped != nil {
			l.fail(err)
			return
		}
		then(created)
		l.advance()
	})
}

func (l *Log) startWriting(created ledger.Ledger, start point) {
	l.chain.extend(link{created.ID, start})
	l.openSince, l.openLayout = l.loop.Now(), created.Layout()
	l.writer = l.config.Ledgers.NewWriter(l.loop, created, ledger.Events{Confirmed: l.onConfirmed, Failed: l.fail})
}

// openLedger is for a log that has none open.
func (l *Log) openLedger() {
	l.switching = true
	start := l.chain.end
	l.create(func(record *metapb.Topic, id entry.LedgerID) []metastore.Write {
		return storeLink(l.claim, record, link{id, start})
	}, func(created ledger.Ledger) {
		l.switching = false
		l.startWriting(created, start)
	})
}

// closeLedger leaves the log with none open.
func (l *Log) closeLedger() {
	l.switching = true
	l.roll.stopWaiting()
	l.writer.Close(func(closed ledger.Ledger) {
		l.remember(closed)
		l.writer, l.switching, l.writing = nil, false, nil
		if len(l.queued) == 0 {
			l.queued = nil // An idle topic keeps no buffer.
		}
		l.parks.answer(l.End(), nil)
		l.events.Closed()
		l.advance()
	})
}

func (l *Log) prepareSuccessor() {
	if l.roll.patience == nil && l.config.RollPatience > 0 {
		l.roll.patience = l.loop.After(l.config.RollPatience, func() {
			l.roll.overdue = true
			l.advance()
		})
	}
	if l.roll.storing {
		return
	}
	l.roll.storing = true
	l.create(func(record *metapb.Topic, id entry.LedgerID) []metastore.Write {
		record.NextLedger = int64(id)
		return nil
	}, func(created ledger.Ledger) { l.roll.storing, l.roll.successor = false, &created })
}

func (l *Log) moveToSuccessor() {
	full, next := l.writer, link{l.roll.successor.ID, l.chain.end}
	l.remember(full.Ledger())
	l.startWriting(*l.roll.successor, next.start)
	l.roll.stopWaiting()
	l.roll = roll{storing: true}
	full.Close(func(ledger.Ledger) {
		l.linkSuccessor(next, func(err error) {
			if err != nil {
				l.fail(err)
				return
			}
			l.roll.storing = false
			l.events.Closed()
			l.advance()
		})
	})
	l.advance()
}

func (l *Log) linkSuccessor(next link, done func(error)) {
	l.claim.Update(func(record *metapb.Topic) []metastore.Write {
		record.NextLedger = 0
		return storeLink(l.claim, record, next)
	}, func(_ int64, err error) { done(err) })
}

// recoverSuccessor finishes a roll that the last owner began.
func (l *Log) recoverSuccessor(id entry.LedgerID, done func(error)) {
	next := link{id, l.chain.end}
	l.linkSuccessor(next, func(err error) {
		if err != nil {
			done(err)
			return
		}
		l.chain.extend(next)
		l.recoverEnd(done)
	})
}
