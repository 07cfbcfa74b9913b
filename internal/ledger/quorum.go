package ledger

import (
	"fmt"
	"math/bits"
)

// maxEnsemble lets a set of slots fit in a word.
const maxEnsemble = 64

// Quorum says how a ledger is replicated: each entry goes to Write of the
// Ensemble's bookies, and is confirmed when Ack of them have it.
type Quorum struct {
	Ensemble, Write, Ack int
}

func (q Quorum) String() string { return fmt.Sprintf("%d/%d/%d", q.Ensemble, q.Write, q.Ack) }

// Check reports a quorum that cannot work.
func (q Quorum) Check() error {
	if q.Ack < 1 || q.Write < q.Ack || q.Ensemble < q.Write || q.Ensemble > maxEnsemble {
		return fmt.Errorf("quorum %v: ensemble, write quorum and ack quorum must satisfy %d >= E >= W >= A >= 1", q, maxEnsemble)
	}
	return nil
}

// slotSet is a set of positions in an ensemble.
type slotSet uint64

func (s slotSet) has(slot int) bool        { return s&(1<<slot) != 0 }
func (s slotSet) with(slot int) slotSet    { return s | 1<<slot }
func (s slotSet) without(slot int) slotSet { return s &^ (1 << slot) }
func (s slotSet) size() int                { return bits.OnesCount64(uint64(s)) }

// slot is where the nth copy of an entry goes.
func (q Quorum) slot(entryID int64, nth int) int {
	return int((entryID + int64(nth)) % int64(q.Ensemble))
}

func (q Quorum) writeSet(entryID int64) slotSet {
	var set slotSet
	for nth := range q.Write {
		set = set.with(q.slot(entryID, nth))
	}
	return set
}

// veto is how many of a write set leave too few others for an ack quorum.
func (q Quorum) veto() int { return q.Write - q.Ack + 1 }

// inEveryWriteSet reports whether each write set has at least n of the slots.
func (q Quorum) inEveryWriteSet(slots slotSet, n int) bool {
	for entryID := range int64(q.Ensemble) {
		if (q.writeSet(entryID) & slots).size() < n {
			return false
		}
	}
	return true
}
