package topic

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
)

const (
	// A topic asks about a transaction that it has heard no end of at its deadline, and at least this often.
	askEvery = 10 * time.Second
	// askAgainAfter follows a deadline that has passed, or a coordinator that does not answer.
	askAgainAfter = time.Second
	maxAskedAbout = 100_000
)

// Outcome is how a transaction has ended.
type Outcome int

// The outcomes.
const (
	Undecided Outcome = iota
	Committed
	Aborted
	// Forgotten means that its coordinator knows nothing of it.
	Forgotten
)

func (o Outcome) String() string { return [...]string{"open", "committed", "aborted", "unknown"}[o] }

// Standing is what a coordinator says of a transaction.
type Standing struct {
	Txn      entry.TxnID
	Outcome  Outcome
	Deadline time.Time
}

// Coordinators reaches the coordinator of any transaction. Its calls block.
type Coordinators interface {
	// Join adds a topic to a role's transaction, or with a subscription that of the topic. If it is still undecided, that is stored.
	Join(ctx context.Context, id entry.TxnID, role string, name names.Topic, subscription string) (Standing, error)
	// Ask leaves out those whose coordinators do not answer.
	Ask(ctx context.Context, ids []entry.TxnID) []Standing
}

// transactions is the open ones that the topic takes part in.
//
// Nothing of a transaction is stored here until its coordinator has stored that the topic is in it, and nothing more
// once its end is heard of. So a send that comes late can neither hold the topic up nor change what was committed.
type transactions struct {
	open   map[entry.TxnID]*membership
	ask    alarm
	asking bool
	// stale lasts from a load until the coordinators have answered, or failed to.
	stale   bool
	waiters []func()

	warnOfForgotten sync.Once

	// joined has a key for each entrant that may go ahead. Producers read it off the loop.
	joined sync.Map
}

type entrant struct {
	txn                entry.TxnID
	role, subscription string
}

type membership struct {
	joining map[entrant][]func(Outcome, error)
	joined  []entrant
	// writing counts its entries that have yet to be confirmed.
	writing int
	// ended is its outcome, from when that is heard of.
	ended Outcome
	askAt time.Time
}

func (t *Topic) membership(id entry.TxnID) *membership {
	ts := &t.transactions
	if ts.open == nil {
		ts.open = map[entry.TxnID]*membership{}
	}
	if ts.open[id] == nil {
		ts.open[id] = &membership{joining: map[entrant][]func(Outcome, error){}, askAt: t.loop.Now()}
	}
	return ts.open[id]
}

func (t *Topic) hasJoined(e entrant) bool {
	_, joined := t.transactions.joined.Load(e)
	return joined
}

// join gives Undecided if the entrant may go ahead.
func (t *Topic) join(e entrant, done func(Outcome, error)) {
	if t.name.Volatile {
		done(0, refusal.New(refusal.Unsupported, "a non-persistent topic takes no part in transactions"))
		return
	} else if t.hasJoined(e) {
		done(Undecided, nil)
		return
	}
	m := t.membership(e.txn)
	if m.joining[e] = append(m.joining[e], done); len(m.joining[e]) > 1 {
		return
	}
	loop.Call(t.loop, func(ctx context.Context) (Standing, error) {
		return t.config.Coordinators.Join(ctx, e.txn, e.role, t.name, e.subscription)
	}, func(s Standing, err error) {
		waiters := m.joining[e]
		switch delete(m.joining, e); {
		case t.closing:
			err = ErrClosed
		case m.ended != Undecided:
			s.Outcome, err = m.ended, nil // Its end has overtaken the answer.
		case err == nil && s.Outcome == Undecided:
			m.joined = append(m.joined, e)
			t.transactions.joined.Store(e, nil)
			t.askLater(m, s.Deadline)
		case len(m.joined)+len(m.joining) == 0 && t.uncommitted.Share(e.txn) == nil:
			delete(t.transactions.open, e.txn)
		default:
			t.askLater(m, time.Time{})
		}
		for _, done := range waiters {
			done(s.Outcome, err)
		}
	})
}

// ErrOver refuses to add to a transaction that has an outcome.
func ErrOver(id entry.TxnID, outcome Outcome) error {
	if outcome == Forgotten {
		return refusal.New(refusal.NoTransaction, "there is no transaction %v", id)
	}
	return refusal.New(refusal.TransactionOver, "transaction %v has been %v", id, outcome)
}

// HasJoined reports whether the producer can publish in a transaction with no Join. It does not block.
func (p *Producer) HasJoined(id entry.TxnID) bool { return p.topic.hasJoined(p.entrant(id)) }

// Join comes before a producer's first entry in a transaction, which must then be Undecided. It blocks.
func (p *Producer) Join(ctx context.Context, id entry.TxnID) (Outcome, error) {
	if p.request.From != "" {
		return 0, refusal.New(refusal.Invalid, "a link from another cluster sends nothing in transactions")
	}
	return awaitWithin(ctx, p.topic, func(done func(Outcome, error)) { p.topic.join(p.entrant(id), done) })
}

func (p *Producer) entrant(id entry.TxnID) entrant {
	return entrant{txn: id, role: p.request.About.Role}
}

// whileWriting keeps the end of a transaction from being applied ahead of one of its entries.
func (t *Topic) whileWriting(id entry.TxnID, done func(entry.ID, error)) func(entry.ID, error) {
	m := t.transactions.open[id]
	m.writing++
	return func(stored entry.ID, err error) {
		m.writing--
		done(stored, err)
	}
}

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
