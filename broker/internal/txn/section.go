package txn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/statepb"
)

// maxOutcomeBytes is passed when a snapshot is next taken. Outcomes take two bits each at worst, and almost
// nothing while they are all the same, so that is at least the last quarter of a million.
const maxOutcomeBytes = 256 << 10

// outcomes is the sequence numbers of transactions that are finished.
type outcomes struct{ committed, aborted roaring64.Bitmap }

func (o *outcomes) add(s topic.Standing) {
	if s.Outcome == topic.Committed {
		o.committed.Add(s.Txn.Sequence())
	} else {
		o.aborted.Add(s.Txn.Sequence())
	}
}

func (o *outcomes) of(id entry.TxnID) topic.Outcome {
	switch {
	case o.committed.Contains(id.Sequence()):
		return topic.Committed
	case o.aborted.Contains(id.Sequence()):
		return topic.Aborted
	}
	return topic.Forgotten
}

// bound forgets the older half while they take too much.
func (o *outcomes) bound() {
	o.committed.RunOptimize()
	for o.aborted.RunOptimize(); o.committed.GetSerializedSizeInBytes()+o.aborted.GetSerializedSizeInBytes() > maxOutcomeBytes; {
		all := roaring64.Or(&o.committed, &o.aborted)
		middle, _ := all.Select(all.GetCardinality() / 2) // It has that many.
		o.committed.RemoveRange(0, middle)
		o.aborted.RemoveRange(0, middle)
	}
}

// journal is what has changed since the last Delta.
type journal struct {
	changed  map[entry.TxnID]*transaction
	finished outcomes
}

var storedOutcomes = [...]statepb.Transaction_Outcome{
	topic.Committed: statepb.Transaction_OUTCOME_COMMITTED, topic.Aborted: statepb.Transaction_OUTCOME_ABORTED,
}

func (*coordinator) Tag() int { return 7 }

func (c *coordinator) Snapshot() []byte {
	c.finished.bound()
	return c.encode(c.unfinished, &c.finished, func(*transaction) int { return 0 })
}

func (c *coordinator) Delta() []byte {
	j := &c.unsaved
	if len(j.changed) == 0 && j.finished.committed.IsEmpty() && j.finished.aborted.IsEmpty() {
		return nil
	}
	delta := c.encode(j.changed, &j.finished, func(t *transaction) (from int) {
		from, t.journaled = t.journaled, len(t.Participants)
		return from
	})
	*j = journal{changed: map[entry.TxnID]*transaction{}}
	return delta
}

func (c *coordinator) encode(transactions map[entry.TxnID]*transaction, finished *outcomes, firstParticipant func(*transaction) int) []byte {
	section := statepb.Coordinator{Next: c.next, Committed: cursor.EncodeSet(&finished.committed), Aborted: cursor.EncodeSet(&finished.aborted)}
	for _, id := range slices.Sorted(maps.Keys(transactions)) {
		t := transactions[id]
		stored := &statepb.Transaction{
			Sequence: id.Sequence(), Role: t.Role, BeganUnixMillis: t.Began.UnixMilli(), TimeoutMillis: t.Deadline.Sub(t.Began).Milliseconds(), Outcome: storedOutcomes[t.Outcome],
		}
		for _, p := range t.Participants[firstParticipant(t):] {
			stored.Participants = append(stored.Participants, &statepb.Transaction_Participant{Topic: p.Topic, Subscription: p.Subscription})
		}
		section.Transactions = append(section.Transactions, stored)
	}
	encoded, _ := section.MarshalVT() // It cannot fail.
	return encoded
}

func (c *coordinator) Apply(data []byte) error {
	var (
		section statepb.Coordinator
		more    outcomes
	)
	err := section.UnmarshalVT(data)
	if err = cmp.Or(err, cursor.DecodeInto(&more.committed, section.GetCommitted()), cursor.DecodeInto(&more.aborted, section.GetAborted())); err != nil {
		return fmt.Errorf("cannot decode the coordinator's transactions: %w", err)
	}
	if _, possible := entry.NewTxnID(c.index, max(section.GetNext(), 1)); !possible {
		return fmt.Errorf("coordinator %d cannot have come to transaction %d", c.index, section.GetNext())
	}
	c.next = section.GetNext()
	for _, stored := range section.GetTransactions() {
		if err := c.applyOne(stored); err != nil {
			return fmt.Errorf("cannot decode transaction %d:%d: %w", c.index, stored.GetSequence(), err)
		}
	}
	c.finished.committed.Or(&more.committed)
	c.finished.aborted.Or(&more.aborted)
	if !more.committed.IsEmpty() || !more.aborted.IsEmpty() {
		for id, t := range c.unfinished {
			if more.of(id) != topic.Forgotten {
				c.untrack(t)
			}
		}
	}
	return nil
}

func (c *coordinator) applyOne(stored *statepb.Transaction) error {
	id, possible := entry.NewTxnID(c.index, stored.GetSequence())
	outcome := slices.Index(storedOutcomes[:], stored.GetOutcome())
	switch {
	case !possible || stored.GetTimeoutMillis() < 0 || stored.GetTimeoutMillis() > MaxTimeout.Milliseconds():
		return errors.New("its number or its timeout is impossible")
	case outcome < 0:
		// Taken for open, it would be aborted.
		return fmt.Errorf("it has outcome %d, which this binary does not know", stored.GetOutcome())
	}
	t := c.unfinished[id]
	if began := time.UnixMilli(stored.GetBeganUnixMillis()); t == nil {
		t = c.track(Info{Standing: topic.Standing{Txn: id, Deadline: began.Add(time.Duration(stored.GetTimeoutMillis()) * time.Millisecond)}, Role: stored.GetRole(), Began: began})
	}
	t.Outcome = cmp.Or(topic.Outcome(outcome), t.Outcome)
	for _, p := range stored.GetParticipants() {
		if _, err := names.ParseTopic(p.GetTopic()); err != nil {
			return err
		} else if t.add(Participant{p.GetTopic(), p.GetSubscription()}) {
			c.participants++
		}
	}
	t.journaled = len(t.Participants)
	return nil
}
