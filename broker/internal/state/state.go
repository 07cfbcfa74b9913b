// Package state keeps a topic's mutable state in one ledger, as a snapshot and then
// deltas, so that etcd sees no traffic per message or ack. A Store lives on its
// topic's loop.
package state

import (
	"context"
	"fmt"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

// Section is one owner's part of the state.
type Section interface {
	// Tag is stored, and so never changes. Subscriptions have 1, dedup 2, delay 3, origin 4, links 5, transactions 6, a guest 7 and the outbox 8.
	Tag() int
	// Snapshot encodes everything, as a delta from nothing.
	Snapshot() []byte
	// Delta encodes the changes since it was last called; empty if there are none.
	Delta() []byte
	// Apply replays a snapshot or a delta.
	Apply([]byte) error
}

// Config is what all of a broker's stores share.
type Config struct {
	Ledgers *ledger.Client
	Layout  func(names.Topic) ledger.Layout
	// A ledger is replaced by a snapshot once it has this many entries, or this many
	// bytes of deltas and more than its own snapshot. They bound the time to load.
	MaxEntries, MaxDeltaBytes int64
	// ReturnMemory, if set, follows the replay of a large ledger. That leaves garbage of a few times
	// its size, which a quiet process would keep. It may block.
	ReturnMemory func()
}

const largeLedgerBytes = 16 << 20

// Store makes a topic's sections durable.
type Store struct {
	config   *Config
	loop     loop.Loop
	claim    *metastore.Claim
	sections []Section
	onFailed func(error)
	// OnCreate may add to the topic's record as a ledger is created.
	OnCreate func(*metapb.Topic)
	partial  bool

	writer        *ledger.Writer // Nil until there is something to write.
	snapshotBytes int64
	// successor is an empty ledger, which the next step starts with a snapshot.
	successor *ledger.Ledger
	preparing bool
	onWritten func() // Waits for the writer to confirm all that it was given.

	dirty bool
	timer loop.Timer
	due   bool
	// One step is under way at a time; what comes meanwhile shares the next.
	busy        bool
	stepWaiters []func(error)
	syncWaiters []func(error)
	parkWaiters []func(error)
	stopped     error
}

// Load fences the previous owner's state ledger and replays it into the sections.
// The topic's log must have been recovered first. onFailed means that the topic has
// a new owner, and that the store has stopped.
func Load(config *Config, l loop.Loop, claim *metastore.Claim, sections []Section, onFailed func(error), done func(*Store, error)) {
	s := &Store{config: config, loop: l, claim: claim, sections: sections, onFailed: onFailed}
	finish := func(err error) { done(s, err) }
	next := entry.LedgerID(claim.Record().GetNextStateLedger())
	if next == 0 {
		s.loadCurrent(finish)
		return
	}
	// Its writer moved to the successor without waiting for etcd to hear of it.
	s.replayLedger(next, func(whole bool, err error) {
		switch {
		case err != nil:
			finish(err)
		case whole:
			s.promoteSuccessor(finish)
		default:
			s.loadCurrent(finish)
		}
	})
}

func (s *Store) loadCurrent(done func(error)) {
	switch id, parked := entry.LedgerID(s.claim.Record().GetStateLedger()), s.claim.Record().GetParkedState(); {
	case id != 0:
		s.replayLedger(id, func(whole bool, err error) {
			if err == nil && !whole && !s.partial {
				err = fmt.Errorf("%w: state ledger %d has lost its snapshot", ledger.ErrCorrupt, id)
			}
			done(err)
		})
	case len(parked) > 0:
		done((&replayer{sections: s.sections}).takeParked(parked))
	default:
		done(nil)
	}
}

// replayLedger recovers a ledger first. It applies nothing unless the snapshot is whole.
func (s *Store) replayLedger(id entry.LedgerID, done func(whole bool, err error)) {
	s.config.Ledgers.Recover(s.loop, id, func(closed ledger.Ledger, err error) {
		if err != nil {
			done(false, err)
			return
		}
		s.partial = s.partial || closed.IsPartial()
		replay := &replayer{sections: s.sections}
		s.replayFrom(closed, 0, replay, func(err error) {
			finish := func() { done(replay.records > 0, err) }
			if replay.bytes < largeLedgerBytes || s.config.ReturnMemory == nil {
				finish()
				return
			}
			s.loop.Go(func(context.Context) { s.config.ReturnMemory() }, finish)
		})
	})
}

func (s *Store) replayFrom(source ledger.Ledger, next int64, replay *replayer, done func(error)) {
	end := source.Entries()
	if span, found := source.NextLost(0); found {
		end = span.First // Later deltas build on what is lost.
	}
	if next == end {
		done(nil)
		return
	}
	s.config.Ledgers.Read(s.loop, source, next, end-1, ledger.MaxCallBytes, func(entries []ledger.Entry, err error) {
		for i := 0; i < len(entries) && err == nil; i++ {
			err = replay.take(entries[i].Data)
		}
		if err != nil {
			done(fmt.Errorf("state ledger %d: %w", source.ID, err))
			return
		}
		s.replayFrom(source, next+int64(len(entries)), replay, done)
	})
}

// IsPartial reports whether some of the state had been given up, so that the sections are as at an earlier time, or empty.
func (s *Store) IsPartial() bool { return s.partial }

// Writer is that of the open ledger, or nil.
func (s *Store) Writer() *ledger.Writer { return s.writer }

// Stop fails all who wait, and leaves the ledger to recovery.
func (s *Store) Stop(cause error) {
	if s.stopped != nil {
		return
	}
	s.stopped = cause
	s.stopTimer()
	if s.writer != nil {
		s.writer.Abandon()
	}
	answer(&s.stepWaiters, cause)
	answer(&s.syncWaiters, cause)
	answer(&s.parkWaiters, cause)
}

func (s *Store) fail(err error) {
	if s.stopped == nil {
		err = fmt.Errorf("cannot go on saving subscriptions: %w", err)
		s.Stop(err)
		s.onFailed(err)
	}
}

func answer(waiters *[]func(error), err error) {
	taken := *waiters
	*waiters = nil
	for _, done := range taken {
		done(err)
	}
}
