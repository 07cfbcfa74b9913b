package topic

import (
	"context"
	"sync"
	"time"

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
