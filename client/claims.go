package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/varve-io/varve/internal/grpcwire"
)

// claims is a transaction's acknowledgements for one partition. Each request costs the broker a
// write, so they are held until the transaction is flushed. The transaction's lock guards it.
type claims struct {
	// seeks is the consumer's count when the first was made.
	seeks int
	held  []ID
}

// claimed is one message of a subscription, whichever consumer has had it and whatever compaction has left of its batch.
type claimed struct {
	path, subscription string
	entry              entryID
	index              int32
}

// Ack acknowledges messages in the transaction. It does not wait: they are sent together by the commit, or by [Transaction.Flush].
// If it does not commit they are delivered again, as after a nack.
//
// It, or the commit, fails with [ErrConflict] if a message has been acknowledged before, even in this
// transaction. So a message that is delivered twice has its results committed once.
func (t *Transaction) Ack(deliveries ...*Delivery) (err error) {
	for _, d := range deliveries {
		if d.from == nil || d.from.isReader() {
			err = cmp.Or(err, t.fail(invalid("only a message of a subscription can be acknowledged in a transaction")))
		} else {
			err = cmp.Or(err, t.hold(d.from, d.seeks, d.ID))
		}
	}
	return err
}

// AckIDs is [Transaction.Ack] by id.
func (t *Transaction) AckIDs(s *Consumer, ids ...ID) (err error) {
	receivers, seeks := s.everyReceiver(), s.seeksSoFar()
	for _, id := range ids {
		r, failure := s.receiverOf(id, receivers)
		if t.fail(failure) == nil {
			failure = t.hold(r, seeks, id)
		}
		err = cmp.Or(err, failure)
	}
	return err
}

func (s *Consumer) seeksSoFar() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seeks
}

func (t *Transaction) hold(r *receiver, seeks int, id ID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	message, of := claimed{r.path, r.config.subscription, id.entryID(), id.Index}, t.claims[r]
	earlier, err := t.claimedBy[message], t.checkTaking()
	switch {
	case err != nil:
	case of != nil && of.seeks != seeks:
		err, earlier = t.fail(t.errSought(r)), nil
	case earlier != nil:
		err = t.fail(newError(grpcwire.TransactionConflict, "transaction %s has acknowledged %v of %s already", t.id, id, r.path))
	case of == nil:
		of = &claims{seeks: seeks}
		t.claims[r] = of
		t.expect(r.path, r.config.subscription)
	}
	if err == nil {
		of.held, t.claimedBy[message] = append(of.held, id), r
	} else if earlier != r {
		r.giveBack(seeks, []ID{id})
	}
	return err
}

func (t *Transaction) errSought(r *receiver) error {
	return newError(grpcwire.TransactionConflict, "subscription %q has been moved since a message of transaction %s was received", r.config.subscription, t.id)
}

// sendClaims needs the lock.
func (t *Transaction) sendClaims() {
	for r, of := range t.claims {
		if len(of.held) > 0 && r.seeksSoFar() != of.seeks {
			t.end(t.errSought(r))
			return
		}
		for some := range slices.Chunk(of.held, maxSettledAtOnce) {
			t.underWay++
			t.client.start(func() {
				err := r.claim(t.id, some)
				if err != nil {
					r.giveBack(of.seeks, some)
				}
				t.finishOne(err)
			})
		}
		of.held = nil
	}
}

// claim goes on through reconnections, for as long as the consumer does.
func (r *receiver) claim(transaction string, some []ID) error {
	s := &settlement{transaction: transaction}
	for _, id := range some {
		s.ack(id)
	}
	r.settleNow(s)
	_, err := r.await(context.Background(), s)
	return err
}

// giveBack is for those that were never sent. An abort itself brings again what a broker has.
func (t *Transaction) giveBack() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for r, of := range t.claims {
		r.giveBack(of.seeks, of.held)
		of.held = nil
	}
}

func (r *receiver) giveBack(seeks int, some []ID) {
	if len(some) == 0 {
		return
	}
	r.settleSoon(seeks, func(s *settlement) {
		for _, id := range some {
			s.nack(id, 0)
		}
	})
}
