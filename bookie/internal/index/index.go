// Package index finds a ledger's entries in a bookie's log.
//
// It is only a cache of what the log and its manifest say. New runs collect in memory and move to
// Badger in the background, each batch with the log position that it reaches. Badger
// can lose keys without saying so, so totals are kept to check it against, and on any
// doubt it is rebuilt from the log.
package index

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/vfs"
)

// Config says where an index is and what it covers.
type Config struct {
	// Dir is empty for an index that stays in memory.
	Dir    string
	Log    segment.Files
	Logger *slog.Logger
	// OnRebuild is called each time the index is thrown away.
	OnRebuild func()
	// BeforeWrite may be nil. It is the last chance to free some of a full disk.
	BeforeWrite func()
}

// Index is safe for concurrent use, with one caller of Add at a time.
type Index struct {
	config Config

	// storeMu is taken before mu. Its writer moves a batch from memory to the store,
	// so a reader sees each batch in exactly one of them, and one manifest throughout.
	storeMu sync.RWMutex
	store   *store // Nil after a failed rebuild, and for an index in memory.
	stored  segment.Position

	mu      sync.Mutex
	memory  *memory
	reached segment.Position
	listed  listedShares
}

// Open opens or creates an index. The caller then adds the log's groups from Stored on.
func Open(config Config, manifest *segment.Manifest) (*Index, error) {
	if config.Dir == "" {
		return &Index{config: config, stored: segment.Start, reached: segment.Start, memory: newMemory(manifest)}, nil
	}
	opened, saved, err := openStore(config, manifest)
	if errors.Is(err, errNewerFormat) {
		return nil, err
	}
	var begunUntil segment.Position
	if err == nil {
		begunUntil = opened.saved.begun.end
		if err = opened.finishBegun(config.Log, saved); err != nil {
			_ = opened.close() // Its files are about to go.
		}
	}
	if err != nil {
		config.Logger.Warn("the index is damaged; rebuilding it from the log", "dir", config.Dir, "error", err)
		config.OnRebuild()
		if opened, saved, err = recreateStore(config, manifest); err != nil {
			return nil, err
		}
	}
	x := &Index{config: config, store: opened, stored: opened.saved.end, reached: segment.Later(opened.saved.end, begunUntil), memory: saved}
	// A crash may have come between the manifest and the index.
	if err := x.Forget(manifest); err != nil {
		return nil, errors.Join(err, x.Close())
	}
	return x, nil
}

// Stored is how far into the log the index on disk reaches.
func (x *Index) Stored() segment.Position {
	x.storeMu.RLock()
	defer x.storeMu.RUnlock()
	return x.stored
}

// Reached is the end of the last group that it was given, before this start if there has been none since.
func (x *Index) Reached() segment.Position {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.reached
}

// Add takes the log's next group, which must be synced. It does no I/O.
func (x *Index) Add(group segment.Group) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.memory.add(group)
	x.reached = group.End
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

// Fenced returns the live ledgers that are durably fenced.
func (x *Index) Fenced() *roaring64.Bitmap {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.memory.fenced.Clone()
}

// IsBehind reports whether so much waits in memory that adds should wait too.
func (x *Index) IsBehind() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	items := 0
	for i := 0; i < len(x.memory.batches) && !x.inMemory(); i++ {
		items += max(x.memory.batches[i].items, txnItems)
	}
	return items >= maxUnflushedItems
}

// Flush moves the batches now in memory to disk.
func (x *Index) Flush() error {
	for range x.Unflushed() {
		if err := x.FlushOldest(); err != nil {
			return err
		}
	}
	return nil
}

// FlushOldest moves one batch, if there is any. Reads wait meanwhile.
func (x *Index) FlushOldest() error {
	x.storeMu.Lock()
	defer x.storeMu.Unlock()
	x.mu.Lock()
	b := x.memory.closeOldest()
	x.mu.Unlock()
	if b == nil || x.inMemory() {
		return nil
	}
	err := x.store.write(b)
	if err != nil {
		if err = x.rebuild(err); err == nil {
			err = x.store.write(b)
		}
	}
	if err != nil {
		return x.cannotWrite(err)
	}
	x.stored = b.end
	x.mu.Lock()
	defer x.mu.Unlock()
	x.memory.dropOldest()
	return nil
}

// Sync is Flush, and a sync of the directory, which Badger omits for some new files.
func (x *Index) Sync() error {
	if err := x.Flush(); err != nil || x.inMemory() {
		return err
	}
	x.storeMu.RLock()
	defer x.storeMu.RUnlock()
	dir, err := vfs.OpenDir(x.config.Dir)
	if err == nil {
		err = dir.Sync()
	}
	if err != nil {
		return x.cannotWrite(err)
	}
	return nil
}

func (x *Index) cannotWrite(cause error) error {
	return fmt.Errorf("cannot write the index in %s: %w", x.config.Dir, cause)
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

	manifest := x.Manifest()
	fresh, replayed, err := recreateStore(x.config, manifest)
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
	err = x.config.Log.Scan(manifest, segment.Start, x.stored, func(group segment.Group) error {
		if replayed.add(group); len(replayed.batches) > 1 {
			return flush()
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%w: %w", ErrBroken, err), fresh.close())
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
