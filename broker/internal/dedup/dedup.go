// Package dedup recognises what a producer has already stored in a topic, by its sequence
// ids. It does no I/O.
package dedup

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/entry"
)

// None is the last sequence id of a producer that has stored nothing.
const None int64 = -1

// A producer that is not attached is forgotten after this long without a message, or
// sooner, oldest first, if there are too many.
const (
	ForgetAfter  = 6 * time.Hour
	MaxProducers = 10_000
	// forgetMoverAfter is for another topic's outbox. That repeats itself however long it has been down.
	forgetMoverAfter = 90 * 24 * time.Hour
)

// ProducerID is what entries know a producer by. It is never zero.
func ProducerID(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:]) | 1
}

// Table is a topic's marks, and their section of its state.
type Table struct {
	// enabled gives every producer a mark, and onRequest the idempotent ones.
	enabled, onRequest bool
	// stored covers the entries before through. admitted also covers those being written,
	// and is never saved: if one of them fails, the topic ends.
	stored, admitted map[uint64]*mark
	through          entry.Number

	changed map[uint64]bool
	due     bool
}

// New returns a table that is off.
func New() *Table { return &Table{} }

// Enabled reports whether the table is on for every producer.
func (t *Table) Enabled() bool { return t.enabled }

// Observes reports whether it is on for any.
func (t *Table) Observes() bool { return t.enabled || t.onRequest }

// Through is the first entry that has yet to be observed.
func (t *Table) Through() entry.Number { return t.through }

// Enable counts every producer's entries from the log's end on.
func (t *Table) Enable(end entry.Number) {
	if !t.enabled {
		t.start(end)
		t.enabled, t.due = true, true
	}
}

// EnableOnRequest counts those of idempotent producers, for good. It must be saved before one is written.
func (t *Table) EnableOnRequest(end entry.Number) (changed bool) {
	if changed = !t.onRequest; changed {
		t.start(end)
		t.onRequest, t.due = true, true
	}
	return changed
}

func (t *Table) start(end entry.Number) {
	if t.stored == nil {
		t.stored, t.admitted, t.changed = map[uint64]*mark{}, map[uint64]*mark{}, map[uint64]bool{}
	}
	if !t.Observes() {
		t.through = end
	}
}

// Disable forgets every producer that is not idempotent.
func (t *Table) Disable() {
	if !t.enabled {
		return
	}
	t.enabled, t.due = false, true
	maps.DeleteFunc(t.admitted, func(_ uint64, m *mark) bool { return !m.idempotent })
	for producer, m := range t.stored {
		if !m.idempotent {
			delete(t.stored, producer)
			t.changed[producer] = true
		}
	}
}

func (t *Table) applies(e *entry.Envelope) bool {
	return (t.enabled || t.onRequest && e.Idempotent) && e.Producer != 0 && e.Sequence >= 0
}

// Admit reports whether an entry is new, and if so counts on its being appended.
func (t *Table) Admit(e *entry.Envelope) bool {
	if !t.applies(e) {
		return true
	}
	own := t.admittedMark(e.Producer, 0)
	within := own
	if key, scoped := scopeOf(e); scoped {
		within = t.admittedMark(key, e.Txn)
	}
	if within.has(e) {
		return false
	}
	if within.add(e); own != within {
		own.add(e)
	}
	return true
}

// scopeOf gives the key of a producer's mark for one transaction. An entry in that repeats only another of the same: an application
// that sends again after an abort may use the same ids. An idempotent producer never does. Unlike a producer's, the key is even.
func scopeOf(e *entry.Envelope) (key uint64, scoped bool) {
	if e.Txn == 0 || e.Idempotent {
		return 0, false
	}
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, e.Producer), uint64(e.Txn)))
	return binary.BigEndian.Uint64(sum[:]) &^ 1, true
}

func (t *Table) admittedMark(key uint64, txn entry.TxnID) *mark {
	m := t.admitted[key]
	if m == nil {
		if m = newMark(txn); t.stored[key] != nil {
			m = t.stored[key].clone()
		}
		t.admitted[key] = m
	}
	return m
}

func (t *Table) store(key uint64, txn entry.TxnID, e *entry.Envelope) {
	if t.stored[key] == nil {
		t.stored[key] = newMark(txn)
	}
	t.stored[key].add(e)
	t.changed[key] = true
}

// Observe takes consecutive confirmed entries, and ignores those that it has seen.
func (t *Table) Observe(entries []entry.Entry) {
	for i := range entries {
		e := &entries[i]
		if e.Number < t.through {
			continue
		}
		if t.through = e.Number + 1; !t.applies(&e.Envelope) {
			continue
		}
		t.store(e.Producer, 0, &e.Envelope)
		if key, scoped := scopeOf(&e.Envelope); scoped {
			t.store(key, e.Txn, &e.Envelope)
		}
	}
}

// LastSequence is the highest id that a producer has stored, or None.
func (t *Table) LastSequence(producer uint64) int64 {
	if m := t.stored[producer]; m != nil {
		return m.highest
	}
	return None
}

// Checkpoint puts all that has been observed in the next Delta. It forgets no producer that is
// attached, or that has entries being written, and nothing of a transaction that is open.
func (t *Table) Checkpoint(now time.Time, attached map[uint64]bool, isOpen func(entry.TxnID) bool) {
	if !t.Observes() {
		return
	}
	t.due = true
	var idle []uint64
	for producer, m := range t.stored {
		if m.txn != 0 && !isOpen(m.txn) {
			t.forget(producer)
		} else if admitted := t.admitted[producer]; m.txn == 0 && !attached[producer] && (admitted == nil || admitted.highest == m.highest) {
			idle = append(idle, producer)
		}
	}
	counts := map[bool]int{}
	for _, m := range t.stored {
		counts[m.mover]++
	}
	slices.SortFunc(idle, func(a, b uint64) int {
		return cmp.Or(t.stored[a].keptUntil().Compare(t.stored[b].keptUntil()), cmp.Compare(a, b))
	})
	for _, producer := range idle {
		// Movers are counted by themselves, so that neither kind crowds out the other.
		if m := t.stored[producer]; counts[m.mover] > MaxProducers || !now.Before(m.keptUntil()) {
			counts[m.mover]--
			t.forget(producer)
		}
	}
}

func (t *Table) forget(key uint64) {
	delete(t.stored, key)
	delete(t.admitted, key)
	t.changed[key] = true
}
