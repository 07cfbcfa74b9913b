package sim

import (
	"fmt"
	"time"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// receipts is what a site's clients have sent and been told. It fails the run at the first thing that contradicts another.
type receipts struct {
	world        *world
	messages     []*message
	byPayload    map[string]*message
	byPlace      map[place]*message
	transactions map[entry.TxnID]bool
}

type place struct {
	topic  names.Topic
	number entry.Number
}

type message struct {
	topic             names.Topic
	producer, payload string
	envelope          entry.Envelope
	transaction       *transaction
	// copyOf is what the transformer made it from, and copy the one made from it that has been delivered.
	copyOf, copy *message

	// isConfirmed means that a receipt was given, and isHeard that its producer got one.
	isConfirmed, isHeard bool
	// id is zero until a receipt or a delivery has named it.
	id entry.ID
	// acks has, by subscription, when each that was asked for was confirmed, or zero.
	acks map[string]time.Duration
}

type transaction struct {
	id                        entry.TxnID
	commitAsked, wasDelivered bool
	outcome                   topic.Outcome
}

func newReceipts(w *world) receipts {
	return receipts{world: w, byPayload: map[string]*message{}, byPlace: map[place]*message{}, transactions: map[entry.TxnID]bool{}}
}

func (r *receipts) add(m *message) *message {
	r.messages, r.byPayload[m.payload], m.acks = append(r.messages, m), m, map[string]time.Duration{}
	return m
}

func (r *receipts) locate(m *message, id entry.ID) {
	if m.id == (entry.ID{}) {
		r.world.tracef("%q is %v of %s", m.payload, id, m.topic.Local)
	} else if m.id != id {
		r.world.failf("%q is stored twice, as %v and as %v", m.payload, m.id, id)
	}
	m.id = id
}

func (r *receipts) confirmed(m *message, id entry.ID) {
	if m.isConfirmed = true; id == entry.Earliest {
		r.world.Done["repeats dropped"]++
	} else {
		r.locate(m, id)
	}
}

func (r *receipts) delivered(to *attachment, e *entry.Entry) {
	w, m, at := r.world, r.byPayload[string(e.Payload)], place{to.name, e.Number}
	if m == nil || m.topic != to.name || r.byPlace[at] != nil && r.byPlace[at] != m {
		w.failf("entry %d of %s is delivered as %q, which it was not", e.Number, to.name.Local, e.Payload)
		return
	}
	r.locate(m, e.ID)
	r.byPlace[at] = m
	// A load that began earlier may not have heard of it.
	if acked := m.acks[to.subscription]; acked != 0 && acked < to.load.began {
		w.failf("%q is delivered to %s again, though it was acknowledged at %v", m.payload, to.subscription, acked)
	}
	// It may have fallen due under an earlier owner, whose clock was ahead.
	if to.subscription != reader && epoch.Add(w.now+to.site.maxSkew).UnixMilli() < m.envelope.DueMillis {
		w.failf("%q is delivered before it is due", m.payload)
	}
	if t := m.transaction; t != nil {
		if t.wasDelivered = true; !t.commitAsked || t.outcome == topic.Aborted {
			w.failf("%q is delivered, and its transaction %v has not committed", m.payload, t.id)
		}
	}
	if original := m.copyOf; original != nil {
		if original.copy != nil && original.copy != m {
			w.failf("%q has been copied twice, as %q and as %q", original.payload, original.copy.payload, m.payload)
		}
		original.copy = m
	}
}

func (r *receipts) acking(subscription string, entries []entry.Entry) {
	for _, e := range entries {
		if m := r.byPayload[string(e.Payload)]; m != nil {
			m.acks[subscription] += 0
		}
	}
}

func (r *receipts) acked(subscription string, entries []entry.Entry) {
	for _, e := range entries {
		if m := r.byPayload[string(e.Payload)]; m != nil && m.acks[subscription] == 0 {
			m.acks[subscription] = r.world.now
		}
	}
}

func (r *receipts) begun(id entry.TxnID) *transaction {
	if r.transactions[id] {
		r.world.failf("transaction %v has been begun twice", id)
	}
	r.transactions[id] = true
	return &transaction{id: id}
}

func (r *receipts) ended(t *transaction) {
	r.world.tracef("transaction %v is %v", t.id, t.outcome)
	if r.world.Done[fmt.Sprint("transactions ", t.outcome)]++; t.outcome == topic.Aborted && t.wasDelivered {
		r.world.failf("transaction %v is aborted, and has been delivered", t.id)
	}
}

// isOwed reports whether consumers must get it.
func (m *message) isOwed() bool {
	return m.transaction == nil || m.transaction.outcome == topic.Committed
}

// outstanding says what the clients are still waiting for, if anything.
func (r *receipts) outstanding() string {
	for _, m := range r.messages {
		_, acked := m.acks[plain]
		switch t := m.transaction; {
		case t != nil && t.commitAsked && t.outcome == topic.Undecided:
			return fmt.Sprintf("transaction %v has no outcome", t.id)
		case !m.isOwed():
		case !m.isConfirmed:
			return fmt.Sprintf("%q is not confirmed", m.payload)
		case !acked:
			return fmt.Sprintf("%q does not reach its consumer", m.payload)
		case t == nil && m.copy == nil:
			return fmt.Sprintf("%q has no copy", m.payload)
		}
	}
	return ""
}

func (r *receipts) checkOrder() {
	last := map[[2]string]*message{}
	for _, m := range r.messages {
		if stream := [2]string{m.topic.Local, m.producer}; m.isOwed() {
			if before := last[stream]; before != nil && (m.id.Ledger < before.id.Ledger || m.id.Ledger == before.id.Ledger && m.id.Entry <= before.id.Entry) {
				r.world.failf("%q is stored before %q", m.payload, before.payload)
			}
			last[stream] = m
			r.world.Done["messages"]++
		}
	}
}
