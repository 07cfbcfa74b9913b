package topic

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

func (t *Topic) startTransactions() {
	for _, id := range t.uncommitted.Open() {
		t.membership(id)
	}
	t.transactions.stale = len(t.transactions.open) > 0
	t.askCoordinators()
}

// whenCurrent waits, just after a load, to hear of commits that were answered and that the last owner had yet to store.
func (t *Topic) whenCurrent(then func()) {
	if ts := &t.transactions; ts.stale {
		ts.waiters = append(ts.waiters, then)
	} else {
		then()
	}
}

func (t *Topic) whenSureAndCurrent(then func()) { t.whenSure(func() { t.whenCurrent(then) }) }

func (ts *transactions) noteCurrent() {
	waiters := ts.waiters
	ts.stale, ts.waiters = false, nil
	for _, then := range waiters {
		then()
	}
}

func (t *Topic) askLater(m *membership, deadline time.Time) {
	now := t.loop.Now()
	m.askAt = now.Add(min(max(deadline.Sub(now), askAgainAfter), askEvery))
	t.transactions.ask.setBy(t.loop, m.askAt, t.askCoordinators)
}

// askCoordinators is what loads one whose broker has died, and so ends its transactions.
func (t *Topic) askCoordinators() {
	ts := &t.transactions
	if ts.asking || t.closing {
		return
	}
	var due []entry.TxnID
	for id, m := range ts.open {
		if m.askAt.After(t.loop.Now()) {
			ts.ask.setBy(t.loop, m.askAt, t.askCoordinators)
		} else {
			due = append(due, id)
		}
	}
	if slices.Sort(due); len(due) == 0 {
		return
	}
	due, ts.asking = due[:min(len(due), maxAskedAbout)], true
	loop.Call(t.loop, func(ctx context.Context) ([]Standing, error) { return t.config.Coordinators.Ask(ctx, due), nil }, func(answers []Standing, _ error) {
		defer ts.noteCurrent()
		if ts.asking = false; t.closing {
			return
		}
		deadlines := map[entry.TxnID]time.Time{}
		for _, s := range answers {
			deadlines[s.Txn] = s.Deadline
		}
		for _, id := range due {
			if m := ts.open[id]; m != nil {
				t.askLater(m, deadlines[id])
			}
		}
		t.resolve(slices.DeleteFunc(answers, func(s Standing) bool { return s.Outcome == Undecided }), func(error) { t.askCoordinators() })
	})
}

// Resolve applies outcomes that their coordinator has stored. With durable, it returns once they are stored here too.
func (t *Topic) Resolve(ctx context.Context, ended []Standing, durable bool) error {
	_, err := awaitWithin(ctx, t, func(done func(struct{}, error)) {
		t.resolve(ended, func(err error) {
			if err != nil || !durable || t.name.Volatile {
				done(struct{}{}, err)
				return
			}
			// Even with nothing new to store, only a write shows that no other broker has the topic, and the transaction.
			t.state.Changed()
			t.state.Sync(func(err error) { done(struct{}{}, err) })
		})
	})
	return err
}

func (t *Topic) resolve(ended []Standing, done func(error)) {
	ts, writing := &t.transactions, false
	for _, s := range ended {
		if m := ts.open[s.Txn]; m != nil {
			for _, e := range m.joined {
				ts.joined.Delete(e)
			}
			m.joined, m.ended = nil, s.Outcome
			writing = writing || m.writing > 0
		}
	}
	apply := func(err error) {
		if err == nil && t.closing {
			err = ErrClosed
		}
		if err == nil {
			t.endAll(ended)
		}
		done(err)
	}
	if writing {
		t.log.Sync(apply)
	} else {
		apply(nil)
	}
}

func (t *Topic) endAll(ended []Standing) {
	changed := false
	for _, s := range ended {
		if m := t.transactions.open[s.Txn]; m != nil && m.ended != Undecided {
			delete(t.transactions.open, s.Txn)
			changed = t.endOne(s) || changed
		}
	}
	if !changed {
		return
	}
	t.state.Changed()
	t.noteActivity()
	t.wakeAll()
	t.tendSoon()
	for _, l := range t.links {
		l.wake(nil)
	}
}

// endOne reports whether the transaction had anything here.
//
// A coordinator forgets one that a topic has yet to end only if state has been lost. Its
// messages are then delivered and its acknowledgements dropped, so that nothing confirmed is lost too.
func (t *Topic) endOne(s Standing) bool {
	share := t.uncommitted.End(s.Txn, s.Outcome == Aborted)
	if share == nil {
		return false
	}
	if s.Outcome == Forgotten {
		t.config.Metrics.forgottenTransactions.Inc()
		t.transactions.warnOfForgotten.Do(func() {
			t.logger.Warn("a coordinator has lost the outcome of a transaction, so its messages are delivered", "transaction", s.Txn.String())
		})
	}
	for _, name := range slices.Sorted(maps.Keys(share.Claims)) {
		t.endClaim(name, share.Claims[name], s.Outcome == Committed)
	}
	if s.Outcome == Aborted && !share.Entries.IsEmpty() {
		// The state is what counts. With this the log tells the same, should that be lost.
		if !t.terminated && t.log.CheckRoom() == nil {
			t.log.Append(entry.AbortMarker(s.Txn), func(entry.ID, error) {})
		}
		t.dropAborted(&share.Entries)
	}
	return true
}

// dropAborted keeps them out of every backlog.
func (t *Topic) dropAborted(entries *roaring64.Bitmap) {
	for _, c := range t.cursors.All() {
		c.DropAll(entries)
	}
	for s := range t.subscriptions.all {
		s.cursor.DropAll(entries)
	}
	for _, l := range t.links {
		l.cursor.AckAll(entries)
	}
}

// hideAborted is for a cursor that is new, or has moved back.
func (t *Topic) hideAborted(c *cursor.Cursor) {
	if !t.uncommitted.Aborted.IsEmpty() {
		c.DropAll(&t.uncommitted.Aborted)
	}
}
