// Package index finds a ledger's entries in a bookie's log.
//
// It is only a cache of what the log says. New runs collect in memory and move to
// Badger in the background, each batch with the log position that it reaches. Badger
// can lose keys without saying so, so totals are kept to check it against, and on any
// doubt it is rebuilt from the log.
package index

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// Config says where an index is and what it covers.
type Config struct {
	// Dir is empty for an index that stays in memory.
	Dir    string
	Log    segment.Files
	Logger *slog.Logger
	// OnRebuild is called each time the index is thrown away.
	OnRebuild func()
}

// Index is safe for concurrent use, with one caller of Add at a time.
type Index struct {
	config Config

	// storeMu is taken before mu. Its writer moves a batch from memory to the store,
	// so a reader sees each batch in exactly one of them.
	storeMu sync.RWMutex
	store   *store // Nil after a failed rebuild, and for an index in memory.
	stored  segment.Position

	mu     sync.Mutex
	memory *memory
}

// Open opens or creates an index. The caller then adds the log's groups from Stored on.
func Open(config Config) (*Index, error) {
	if config.Dir == "" {
		return &Index{config: config, stored: segment.Start, memory: newMemory()}, nil
	}
	disk := config.Log.Identity().Disk
	opened, saved, err := openStore(config.Dir, disk)
	if errors.Is(err, errNewerFormat) {
		return nil, err
	}
	if err != nil {
		config.Logger.Warn("the index is damaged; rebuilding it from the log", "dir", config.Dir, "error", err)
		config.OnRebuild()
		if opened, saved, err = recreateStore(config.Dir, disk); err != nil {
			return nil, err
		}
	}
	return &Index{config: config, store: opened, stored: saved.end, memory: saved}, nil
}

// Stored is how far into the log the index on disk reaches.
func (x *Index) Stored() segment.Position {
	x.storeMu.RLock()
	defer x.storeMu.RUnlock()
	return x.stored
}

// Add takes the log's next group, which must be synced. It does no I/O.
func (x *Index) Add(group segment.Group) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.memory.add(group)
}

func (x *Index) inMemory() bool { return x.config.Dir == "" }

// Unflushed is the number of batches waiting to go to disk. All but the last are full.
func (x *Index) Unflushed() int {
	if x.inMemory() {
		return 0
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.memory.batches)
}

// Ledger is what is known of a ledger.
func (x *Index) Ledger(id entry.LedgerID) LedgerState {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.memory.ledger(id)
}

// Fenced lists the fenced ledgers.
func (x *Index) Fenced() (ids []entry.LedgerID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for id, state := range x.memory.ledgers {
		if state.Fenced {
			ids = append(ids, id)
		}
	}
	return ids
}

// Flush moves the batches now in memory to disk.
func (x *Index) Flush() error {
	if x.inMemory() {
		return nil
	}
	x.mu.Lock()
	batches := x.memory.seal()
	x.mu.Unlock()

	x.storeMu.Lock()
	defer x.storeMu.Unlock()
	for _, b := range batches {
		if err := x.store.write(b); err != nil {
			if err = x.rebuild(err); err == nil {
				err = x.store.write(b)
			}
			if err != nil {
				return fmt.Errorf("cannot write the index in %s: %w", x.config.Dir, err)
			}
		}
		x.stored = b.end
		x.mu.Lock()
		x.memory.dropOldest()
		x.mu.Unlock()
	}
	return nil
}

// Runs returns, oldest first, the runs near an entry. At least one holds it, or the
// error is ledger.ErrNoEntry, which has been checked against the ledger's total.
func (x *Index) Runs(id entry.LedgerID, entryID int64) ([]segment.Run, error) {
	x.storeMu.RLock()
	runs, err := x.runs(id, entryID)
	x.storeMu.RUnlock()
	if err == nil || errors.Is(err, ledger.ErrNoEntry) {
		return runs, err
	}

	x.storeMu.Lock()
	defer x.storeMu.Unlock()
	// Another reader may have rebuilt it meanwhile.
	if runs, err = x.runs(id, entryID); err == nil || errors.Is(err, ledger.ErrNoEntry) {
		return runs, err
	}
	if err := x.rebuild(err); err != nil {
		return nil, err
	}
	return x.runs(id, entryID)
}

func (x *Index) runs(id entry.LedgerID, entryID int64) ([]segment.Run, error) {
	block := blockOf(id, entryID)
	x.mu.Lock()
	recent := x.memory.runs(block)
	wantStored := x.memory.ledger(id).entries - x.memory.unflushedEntries(id)
	x.mu.Unlock()

	holds := func(run segment.Run) bool { return run.Holds(entryID) }
	if x.inMemory() {
		if !slices.ContainsFunc(recent, holds) {
			return nil, ledger.ErrNoEntry
		}
		return recent, nil
	}
	runs, err := x.store.runs(block)
	if err != nil {
		return nil, err
	}
	if runs = append(runs, recent...); slices.ContainsFunc(runs, holds) {
		return runs, nil
	}
	stored, err := x.store.countEntries(id)
	if err != nil {
		return nil, err
	}
	if stored != wantStored {
		return nil, fmt.Errorf("it lists %d entries of ledger %d, and should list %d", stored, id, wantStored)
	}
	return nil, ledger.ErrNoEntry
}

// rebuild makes the store again, up to where it reached. Adds go on meanwhile; reads wait.
func (x *Index) rebuild(cause error) error {
	if x.store == nil {
		return cause
	}
	x.config.Logger.Warn("the index is damaged; rebuilding it from the log", "dir", x.config.Dir, "error", cause)
	x.config.OnRebuild()
	_ = x.store.close() // Its files are about to go.
	x.store = nil

	fresh, replayed, err := recreateStore(x.config.Dir, x.config.Log.Identity().Disk)
	if err != nil {
		return err
	}
	flush := func() error {
		for _, b := range replayed.seal() {
			if err := fresh.write(b); err != nil {
				return err
			}
			replayed.dropOldest()
		}
		return nil
	}
	err = x.config.Log.Scan(segment.Start, x.stored, func(group segment.Group) error {
		if replayed.add(group); len(replayed.batches) > 1 {
			return flush()
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("cannot rebuild the index: %w", err), fresh.close())
	}
	x.store = fresh
	return nil
}

// Close does not flush.
func (x *Index) Close() error {
	x.storeMu.Lock()
	defer x.storeMu.Unlock()
	return x.store.close()
}
