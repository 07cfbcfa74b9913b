package index

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/varve-io/varve/bookie/internal/segment"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/vfs"
)

var (
	// ErrBroken means that a rebuild met a log that is damaged too. Only a new start can salvage that.
	ErrBroken = errors.New("the index could not be rebuilt")
	// errEnough ends a walk over keys early.
	errEnough = errors.New("enough")
)

// TableBytes is about the most that closing an index writes.
const TableBytes = 8 << 20

// store is the part of the index that is in Badger. A nil store fails every call.
type store struct {
	config Config
	db     *badger.DB
	saved  checkpoint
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
		WithMemTableSize(TableBytes).
		WithNumMemtables(2).
		WithNumCompactors(2).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithValueThreshold(512 << 10).
		WithValueLogFileSize(1 << 20)
}

// openStore returns the store and the shares that it holds, checked.
func openStore(config Config, manifest *segment.Manifest) (*store, *memory, error) {
	dir := config.Dir
	s := &store{config: config, saved: checkpoint{disk: config.Log.Identity().Disk, end: segment.Start}}
	err := withoutPanic(func() (err error) {
		if err = verifyTables(dir); err == nil {
			s.db, err = badger.Open(badgerOptions(dir))
		}
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot open the index in %s: %w", dir, err)
	}
	saved, err := s.load(manifest)
	if err != nil {
		_ = s.close()
		return nil, nil, fmt.Errorf("cannot load the index in %s: %w", dir, err)
	}
	return s, saved, nil
}

func recreateStore(config Config, manifest *segment.Manifest) (*store, *memory, error) {
	if err := os.RemoveAll(config.Dir); err != nil {
		return nil, nil, err
	}
	return openStore(config, manifest)
}

func (s *store) load(manifest *segment.Manifest) (*memory, error) {
	disk := s.saved.disk
	err := s.each([]byte(checkpointKey), func(_ []byte, fields []int64) (err error) {
		s.saved, err = parseCheckpoint(fields)
		return err
	})
	if err != nil {
		return nil, err
	}
	if s.saved.disk != disk {
		return nil, errors.New("it describes another log")
	}
	m, weight := newMemory(manifest), int64(0)
	err = s.each([]byte{sharePrefix}, func(key []byte, fields []int64) error {
		found, err := parseShare(key, fields)
		m.appendShare(found.ledger, found.share)
		weight += found.weight()
		return err
	})
	if err == nil && weight != s.saved.weight {
		err = fmt.Errorf("its ledgers account for %d records, not %d", weight, s.saved.weight)
	}
	return m, err
}

func set(txn *badger.Txn, key []byte, fields []int64) error {
	return txn.Set(key, encodeValue(key, fields...))
}

// makeRoom comes before a transaction. Badger writes its journal through a map of a sparse file, so a disk that is full
// ends the process. Room that is reserved cannot be taken meanwhile, and if there is none to reserve, BeforeWrite finds the disk full.
func (s *store) makeRoom() {
	// Badger refuses a transaction of over 15% of a table.
	const mostTxnBytes = TableBytes / 5
	files, _ := os.ReadDir(s.config.Dir) // If that fails, so will the write.
	for _, file := range slices.Backward(files) {
		if filepath.Ext(file.Name()) == ".mem" {
			vfs.ReserveAhead(filepath.Join(s.config.Dir, file.Name()), mostTxnBytes)
			break
		}
	}
	if s.config.BeforeWrite != nil {
		s.config.BeforeWrite()
	}
}

// update commits changes together with the checkpoint that accounts for them.
func (s *store) update(next checkpoint, changes func(*badger.Txn) error) error {
	s.makeRoom()
	err := withoutPanic(func() error {
		return s.db.Update(func(txn *badger.Txn) error {
			return errors.Join(changes(txn), set(txn, []byte(checkpointKey), next.fields()))
		})
	})
	if err == nil {
		s.saved = next
	}
	return err
}

// write takes a batch's ledgers in order, in as many transactions as they need.
func (s *store) write(b *batch) error {
	if s == nil {
		return ErrBroken
	}
	for ids := slices.Sorted(maps.Keys(b.changes)); ; {
		next, count := s.saved, 0
		for items := 0; count < len(ids) && items < txnItems; count++ {
			c := b.changes[ids[count]]
			items, next.weight = items+1+len(c.runs), next.weight+c.addedWeight
		}
		part, rest := ids[:count], ids[count:]
		if len(rest) == 0 {
			next.end, next.begun = b.end, begun{}
		} else {
			next.begun = begun{end: b.end, below: rest[0]}
		}
		err := s.update(next, func(txn *badger.Txn) error {
			for _, id := range part {
				if err := setChange(txn, id, b.changes[id]); err != nil {
					return err
				}
			}
			return nil
		})
		if ids = rest; err != nil || len(rest) == 0 {
			return err
		}
	}
}

func setChange(txn *badger.Txn, id entry.LedgerID, c *change) error {
	runs, byBlock := c.runs, func(a, b segment.Run) int { return cmp.Compare(a.First/blockEntries, b.First/blockEntries) }
	if !slices.IsSortedFunc(runs, byBlock) {
		runs = slices.SortedStableFunc(slices.Values(runs), byBlock)
	}
	for len(runs) > 0 {
		count := 1
		for count < len(runs) && byBlock(runs[0], runs[count]) == 0 {
			count++
		}
		if err := set(txn, runsKey(blockOf(id, runs[0].First), runs[0].At), runsFields(runs[:count])); err != nil {
			return err
		}
		runs = runs[count:]
	}
	return set(txn, shareKey(id, c.segment), c.fields())
}

// finishBegun stores the rest of a batch that a crash cut short. m has the stored shares, and gains the others.
func (s *store) finishBegun(log segment.Files, m *memory) error {
	cut := s.saved.begun
	if cut == (begun{}) {
		return nil
	}
	err := log.Scan(m.manifest, s.saved.end, cut.end, func(group segment.Group) error {
		group.Records = slices.DeleteFunc(group.Records, func(r segment.Placed) bool { return r.Ledger < cut.below })
		m.add(group)
		return nil
	})
	if batches := m.seal(); err == nil && (len(batches) != 1 || batches[0].end != cut.end) {
		err = errors.New("the log does not match a batch that was half stored")
	}
	if err != nil {
		return err
	}
	defer m.dropOldest()
	return s.write(m.batches[0])
}

// drop deletes about txnItems keys, and returns how many of the shares are then wholly
// gone. A share's own key goes last, so that a start after a crash finishes the job.
func (s *store) drop(shares []ledgerShare) (finished int, err error) {
	if s == nil {
		return 0, ErrBroken
	}
	var keys [][]byte
	next := s.saved
	for _, dead := range shares[:min(len(shares), txnItems)] {
		err = s.eachRunsKey(dead, func(key []byte, _ []int64) error {
			if keys = append(keys, slices.Clone(key)); len(keys) >= txnItems {
				return errEnough
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		if len(keys) >= txnItems {
			break
		}
		// What is stored may be less than what memory knew.
		err = s.each(shareKey(dead.ledger, dead.segment), func(key []byte, fields []int64) error {
			stored, err := parseShare(key, fields)
			keys, next.weight = append(keys, slices.Clone(key)), next.weight-stored.weight()
			return err
		})
		if err != nil {
			return 0, err
		}
		finished++
	}
	return finished, s.update(next, func(txn *badger.Txn) error {
		for _, key := range keys {
			if err := txn.Delete(key); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *store) runs(of block) (runs []segment.Run, err error) {
	err = s.each(blockKey(of), func(key []byte, fields []int64) (err error) {
		runs, err = appendRuns(runs, key, fields)
		return err
	})
	return runs, err
}

func (s *store) appendRunsOf(runs []segment.Run, of ledgerShare) ([]segment.Run, error) {
	err := s.eachRunsKey(of, func(key []byte, fields []int64) (err error) {
		runs, err = appendRuns(runs, key, fields)
		return err
	})
	return runs, err
}

func (s *store) eachRunsKey(of ledgerShare, visit func(key []byte, fields []int64) error) error {
	return s.eachFrom(ledgerKey(runsPrefix, of.ledger), blockKey(blockOf(of.ledger, of.first)), func(key []byte, fields []int64) error {
		switch blockNumber, number, err := parseRunsKey(key); {
		case err != nil:
			return err
		case blockNumber > blockOf(of.ledger, of.last).number:
			return errEnough
		case number != of.segment:
			return nil
		}
		return visit(key, fields)
	})
}

func (s *store) each(prefix []byte, visit func(key []byte, fields []int64) error) error {
	return s.eachFrom(prefix, prefix, visit)
}

func (s *store) eachFrom(prefix, from []byte, visit func(key []byte, fields []int64) error) error {
	if s == nil {
		return ErrBroken
	}
	return withoutPanic(func() error {
		return s.db.View(func(txn *badger.Txn) error {
			keys := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
			defer keys.Close()
			for keys.Seek(from); keys.Valid(); keys.Next() {
				item := keys.Item()
				err := item.Value(func(value []byte) error {
					fields, err := decodeValue(item.Key(), value)
					if err != nil {
						return err
					}
					return visit(item.Key(), fields)
				})
				if errors.Is(err, errEnough) {
					return nil
				}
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
