package topic

import (
	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/broker/internal/uncommitted"
	"github.com/varve-io/varve/internal/entry"
)

// maxBatchSizes bounds the batches whose sizes a topic remembers. Past it, all are read again.
const maxBatchSizes = 4096

// sizedBatch is an entry as the log has it, or as the compacted view with that horizon does, which may have cut it short.
type sizedBatch struct{ n, horizon entry.Number }

func (c *Consumer) sized(n entry.Number) sizedBatch {
	if view := c.subscription.topic.compaction.view; c.attachment.Compacted && n < view.Horizon() {
		return sizedBatch{n, view.Horizon()}
	}
	return sizedBatch{n: n}
}

// claim is Ack in a transaction. What it takes is durable before done, since the commit may come to the next owner. If it
// fails, it may have taken the entries before the one that it names.
func (c *Consumer) claim(acks Acks, done func(error)) {
	s, t := c.subscription, c.subscription.topic
	switch {
	case c.attachment == nil:
		done(errDetached)
		return
	case !s.durable:
		done(refusal.New(refusal.Invalid, "subscription %q is not durable, so it takes no part in transactions", s.name))
		return
	case acks.Cumulative && s.dispatch.Type().IsShared():
		done(s.errNotCumulative())
		return
	}
	e := entrant{acks.Txn, c.about.Role, s.name}
	t.join(e, func(outcome Outcome, err error) {
		if err == nil && outcome != Undecided {
			err = ErrOver(e.txn, outcome)
		}
		if err != nil {
			done(err)
			return
		}
		c.claimEach(e, acks, func(err error) {
			if t.config.Metrics.acks.Add(float64(len(acks.Entries))); err != nil {
				done(err)
				return
			}
			t.state.Sync(done)
		})
	})
}

func (c *Consumer) claimEach(e entrant, acks Acks, done func(error)) {
	s, t := c.subscription, c.subscription.topic
	if c.attachment == nil {
		done(errDetached)
		return
	} else if !t.hasJoined(e) {
		done(refusal.New(refusal.TransactionOver, "transaction %v has ended", e.txn))
		return
	}
	for ; len(acks.Entries) > 0; acks.Entries = acks.Entries[1:] {
		ack := acks.Entries[0]
		n, exact := t.find(ack.ID, c.attachment.Compacted)
		switch {
		case !exact && t.log.WasTrimmed(ack.ID):
			done(refusal.New(refusal.TransactionConflict, "entry %v of %v has been deleted", ack.ID, t.name))
			return
		case !exact || n >= t.visibleEnd():
			done(refusal.New(refusal.Invalid, "%v has no entry %v to acknowledge", t.name, ack.ID))
			return
		}
		messages, known := t.batchSizes[c.sized(n)]
		isSplit := !s.cursor.IsAcked(n) && (len(ack.Unacked) > 0 || c.accumulated.IsUsed() || t.uncommitted.IsSplit(s.name, s.cursor, n))
		if isSplit && !known {
			t.readBatchSize(c.sized(n), s.cursor, func(err error) {
				if err != nil {
					done(err)
					return
				}
				c.claimEach(e, acks, done)
			})
			return
		}
		more, err := c.weigh(e.txn, uncommitted.Ack{Number: n, Messages: messages, Unacked: ack.Unacked, End: ack.End, Cumulative: acks.Cumulative}, acks.Accumulated && isSplit && !ack.alone)
		if err != nil {
			t.config.Metrics.transactionConflicts.Inc()
			done(refusal.New(refusal.TransactionConflict, "transaction %v cannot acknowledge %v for subscription %q: %v", e.txn, ack.ID, s.name, err))
			return
		}
		if !more.IsEmpty() {
			t.uncommitted.Claim(e.txn, s.name, more)
			t.state.Changed()
			t.noteActivity()
			s.dispatch.Settle(more.Touched())
		}
	}
	s.wake()
	done(nil)
}

func (c *Consumer) weigh(id entry.TxnID, ack uncommitted.Ack, accumulated bool) (_ *uncommitted.Claim, err error) {
	if accumulated && !ack.Cumulative {
		if ack, err = c.accumulated.Narrow(ack); err != nil {
			return nil, err
		}
	}
	s := c.subscription
	return s.topic.uncommitted.Weigh(id, s.name, s.cursor, ack)
}

// readBatchSize may find that compaction has left nothing of the entry, and so acknowledge it.
func (t *Topic) readBatchSize(batch sizedBatch, c *cursor.Cursor, done func(error)) {
	found := func(envelope entry.Envelope, err error) {
		if t.batchSizes == nil || len(t.batchSizes) >= maxBatchSizes {
			t.batchSizes = map[sizedBatch]uint32{}
		}
		if err == nil {
			t.batchSizes[batch] = envelope.Messages
		}
		done(err)
	}
	if batch.horizon == 0 {
		t.log.Envelope(batch.n, found)
		return
	}
	t.readThinned(batch.n, 0, c, func(entries []entry.Entry, err error) {
		found(append(entries, entry.Entry{})[0].Envelope, err)
	})
}

func (t *Topic) endClaim(subscription string, claim *uncommitted.Claim, committed bool) {
	c, s := t.cursors.Get(subscription), t.subscriptions.named(subscription)
	if c == nil {
		return
	}
	if committed {
		claim.Commit(c)
	} else {
		claim.Abort(c)
		if q := t.queueOf(subscription); q != nil {
			q.oldest = oldestWaiting{n: -1}
		}
	}
	if s != nil && committed {
		s.dispatch.Settle(claim.Touched())
	} else if s != nil {
		s.dispatch.Free(claim.Touched())
	}
}

func (t *Topic) claimed(subscription string) *cursor.Claim {
	return t.uncommitted.Claimed[subscription]
}
