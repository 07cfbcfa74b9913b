package state

import (
	"slices"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

const (
	// saveDelay gathers changes that nobody waits for. With the write, they are
	// durable within 200 ms.
	saveDelay = 100 * time.Millisecond
	// maxParkedBytes is the most that an idle topic keeps in etcd in place of a ledger.
	maxParkedBytes = 16 << 10
)

// Changed says that a section has something new.
func (s *Store) Changed() {
	if s.dirty || s.stopped != nil {
		return
	}
	s.dirty = true
	s.timer = s.loop.After(saveDelay, func() {
		s.due = true
		s.advance()
	})
}

// Sync calls done once every change so far is durable.
func (s *Store) Sync(done func(error)) { s.wait(&s.syncWaiters, done) }

// Park is Sync, after which the store has no open ledger.
func (s *Store) Park(done func(error)) { s.wait(&s.parkWaiters, done) }

func (s *Store) wait(waiters *[]func(error), done func(error)) {
	if s.stopped != nil {
		done(s.stopped)
		return
	}
	*waiters = append(*waiters, done)
	s.advance()
}

func (s *Store) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

func (s *Store) advance() {
	if s.busy || s.stopped != nil {
		return
	}
	parking := len(s.parkWaiters) > 0
	if parking && (s.dirty || s.writer != nil) {
		s.park()
		return
	}
	switch wanted := parking || s.due || len(s.syncWaiters) > 0; {
	case s.dirty && wanted && s.needsSnapshot():
		s.replaceLedger()
	case s.dirty && wanted:
		s.write(s.beginStep(), s.endStep)
	case wanted:
		// Both are taken first, since an answer may bring a new change and a new waiter.
		settled := slices.Concat(s.syncWaiters, s.parkWaiters)
		s.syncWaiters, s.parkWaiters = nil, nil
		answer(&settled, nil)
	}
}

// beginStep takes on every change so far, and returns them as a delta.
func (s *Store) beginStep() []byte {
	s.stopTimer()
	s.busy, s.dirty, s.due = true, false, false
	s.stepWaiters, s.syncWaiters = append(s.stepWaiters, s.syncWaiters...), nil
	return encodeRecord(s.sections, Section.Delta)
}

func (s *Store) endStep() {
	answer(&s.stepWaiters, nil)
	s.busy = false
	s.advance()
}

func (s *Store) needsSnapshot() bool {
	if s.writer == nil {
		return true
	}
	entries, bytes := s.writer.Added()
	return entries >= s.config.MaxEntries || bytes-s.snapshotBytes >= max(s.config.MaxDeltaBytes, s.snapshotBytes)
}

func (s *Store) write(record []byte, written func()) {
	s.onWritten = written
	s.writer.Add(cutRecord(record)...)
}

func (s *Store) onConfirmed(last int64) {
	if entries, _ := s.writer.Added(); last+1 == entries {
		s.onWritten()
	}
}

// replaceLedger starts a ledger with a snapshot. The old one stays the topic's state
// until that snapshot is confirmed.
func (s *Store) replaceLedger() {
	s.beginStep()
	snapshot := encodeRecord(s.sections, Section.Snapshot)
	s.dropWriter()
	s.config.Ledgers.Create(s.loop, ledger.Creation{
		Claim: s.claim, Quorum: s.config.Quorum,
		Link: func(record *metapb.Topic, id entry.LedgerID) []metastore.Write {
			abandoned := deleteLedgers(record.NextStateLedger)
			record.NextStateLedger = int64(id)
			return abandoned
		},
	}, func(created ledger.Ledger, err error) {
		if err != nil || s.stopped != nil {
			s.fail(err)
			return
		}
		s.writer = s.config.Ledgers.NewWriter(s.loop, created, ledger.Events{Confirmed: s.onConfirmed, Failed: s.fail})
		s.snapshotBytes = int64(len(snapshot))
		s.write(snapshot, func() {
			s.commit(func(record *metapb.Topic) []metastore.Write {
				replaced := deleteLedgers(record.StateLedger)
				record.StateLedger, record.NextStateLedger, record.ParkedState = record.NextStateLedger, 0, nil
				return replaced
			})
		})
	})
}

// park moves small state to the topic's record, and closes the ledger of large state.
func (s *Store) park() {
	snapshot := encodeRecord(s.sections, Section.Snapshot)
	large := len(snapshot) > maxParkedBytes
	if large && s.writer == nil {
		s.replaceLedger()
		return
	}
	delta := s.beginStep()
	s.stepWaiters, s.parkWaiters = append(s.stepWaiters, s.parkWaiters...), nil
	if large {
		s.write(delta, func() {
			s.writer.Close(func(ledger.Ledger) {
				s.writer = nil
				s.endStep()
			})
		})
		return
	}
	s.dropWriter()
	s.commit(func(record *metapb.Topic) []metastore.Write {
		replaced := deleteLedgers(record.StateLedger, record.NextStateLedger)
		record.StateLedger, record.NextStateLedger, record.ParkedState = 0, 0, cutRecord(snapshot)[0]
		return replaced
	})
}

// dropWriter leaves a ledger open that is about to be deleted, or else recovered.
func (s *Store) dropWriter() {
	if s.writer != nil {
		s.writer.Abandon()
		s.writer = nil
	}
}

// commit ends the step with a change to the topic's record.
func (s *Store) commit(edit func(*metapb.Topic) []metastore.Write) {
	s.claim.Update(edit, func(_ int64, err error) {
		if err != nil {
			s.fail(err)
			return
		}
		s.endStep()
	})
}

func deleteLedgers(ids ...int64) (writes []metastore.Write) {
	for _, id := range ids {
		if id != 0 {
			writes = append(writes, ledger.Delete(entry.LedgerID(id)))
		}
	}
	return writes
}
