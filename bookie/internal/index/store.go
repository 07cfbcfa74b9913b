package index

import (
	"errors"
	"fmt"
	"os"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
)

var errNoStore = errors.New("the index could not be rebuilt")

// store is the part of the index that is in Badger. A nil store fails every call.
type store struct {
	db   *badger.DB
	disk [16]byte
}

func badgerOptions(dir string) badger.Options {
	return badger.DefaultOptions(dir).
		WithLogger(nil).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		// The data directory has a lock of its own.
		WithBypassLockGuard(true).
		// Otherwise a power cut could cost a replay of the whole log.
		WithSyncWrites(true).
		WithChecksumVerificationMode(options.OnBlockRead).
		// Locations are small, and the page cache serves as the block cache.
		WithMemTableSize(8 << 20).
		WithNumMemtables(2).
		WithNumCompactors(2).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithValueThreshold(512 << 10).
		WithValueLogFileSize(1 << 20)
}

// openStore returns the store and the ledger states that it holds, checked.
func openStore(dir string, disk [16]byte) (*store, *memory, error) {
	s := &store{disk: disk}
	err := withoutPanic(func() (err error) {
		if err = verifyTables(dir); err == nil {
			s.db, err = badger.Open(badgerOptions(dir))
		}
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot open the index in %s: %w", dir, err)
	}
	saved, err := s.load()
	if err != nil {
		_ = s.close()
		return nil, nil, fmt.Errorf("cannot load the index in %s: %w", dir, err)
	}
	return s, saved, nil
}

func recreateStore(dir string, disk [16]byte) (*store, *memory, error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, nil, err
	}
	return openStore(dir, disk)
}

func (s *store) load() (*memory, error) {
	saved := checkpoint{disk: s.disk, end: segment.Start}
	err := s.each([]byte(checkpointKey), func(_ []byte, fields []int64) (err error) {
		saved, err = parseCheckpoint(fields)
		return err
	})
	if err != nil {
		return nil, err
	}
	if saved.disk != s.disk {
		return nil, errors.New("it describes another log")
	}
	m := newMemory()
	m.end = saved.end
	err = s.each([]byte{statePrefix}, func(key []byte, fields []int64) error {
		id, state, err := parseState(key, fields)
		m.ledgers[id] = state
		m.weight += state.weight()
		return err
	})
	if err == nil && m.weight != saved.weight {
		err = fmt.Errorf("its ledgers account for %d records, not %d", m.weight, saved.weight)
	}
	return m, err
}

func (s *store) write(b *batch) error {
	if s == nil {
		return errNoStore
	}
	return withoutPanic(func() error {
		return s.db.Update(func(txn *badger.Txn) (err error) {
			set := func(key []byte, fields []int64) {
				if err == nil {
					err = txn.Set(key, encodeValue(key, fields...))
				}
			}
			for of, runs := range b.runs {
				set(runsKey(of, runs[0].At), runsFields(runs))
			}
			for id, state := range b.ledgers {
				set(ledgerKey(statePrefix, id), state.fields())
			}
			set([]byte(checkpointKey), checkpoint{disk: s.disk, end: b.end, weight: b.weight}.fields())
			return err
		})
	})
}

func (s *store) runs(of block) (runs []segment.Run, err error) {
	err = s.each(blockKey(of), func(key []byte, fields []int64) (err error) {
		runs, err = appendRuns(runs, key, fields)
		return err
	})
	return runs, err
}

func (s *store) countEntries(id entry.LedgerID) (entries int64, err error) {
	var runs []segment.Run
	err = s.each(ledgerKey(runsPrefix, id), func(key []byte, fields []int64) (err error) {
		runs, err = appendRuns(runs[:0], key, fields)
		for _, run := range runs {
			entries += int64(run.Count)
		}
		return err
	})
	return entries, err
}

func (s *store) each(prefix []byte, visit func(key []byte, fields []int64) error) error {
	if s == nil {
		return errNoStore
	}
	return withoutPanic(func() error {
		return s.db.View(func(txn *badger.Txn) error {
			keys := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
			defer keys.Close()
			for keys.Rewind(); keys.Valid(); keys.Next() {
				item := keys.Item()
				err := item.Value(func(value []byte) error {
					fields, err := decodeValue(item.Key(), value)
					if err != nil {
						return err
					}
					return visit(item.Key(), fields)
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (s *store) close() error {
	if s == nil {
		return nil
	}
	return withoutPanic(s.db.Close)
}

// withoutPanic is needed because Badger meets some damaged files with a panic.
func withoutPanic(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("badger: %.200v", cause)
		}
	}()
	return f()
}
