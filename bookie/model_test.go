package bookie_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

// model is what a bookie has promised of each ledger.
type model map[entry.LedgerID]modelLedger

type modelLedger struct {
	entries         int64
	fenced, deleted bool
	// Calls that failed may have taken effect.
	maybeLonger, maybeDeleted bool
}

// subject is a bookie that reclaims only when told to, and its model.
type subject struct {
	caller
	bookie *bookie.Bookie
	model  model
}

func openSubject(t *testing.T, config bookie.Config, m model) subject {
	t.Helper()
	config.ReclaimEvery = time.Hour
	b := open(t, config)
	return subject{caller{t, b}, b, m}
}

func (s subject) append(id entry.LedgerID, count int64) error {
	l := s.model[id]
	err := s.add(entriesOf(id, l.entries, count), l.fenced || id < s.bookie.Condition().LimboBelow)
	if l.maybeLonger = l.maybeLonger || err != nil; err == nil {
		l.entries += count
	}
	s.model[id] = l
	return err
}

// interleave gives each of the ledgers from 1 to last some entries in turn.
func (s subject) interleave(last entry.LedgerID, turns int, count int64) {
	for range turns {
		for id := entry.LedgerID(1); id <= last; id++ {
			testkit.Must(s, s.append(id, count))
		}
	}
}

func (s subject) seal(id entry.LedgerID) error {
	_, err := s.fence(id)
	l := s.model[id]
	l.fenced = l.fenced || err == nil
	s.model[id] = l
	return err
}

func (s subject) delete(ids ...entry.LedgerID) error {
	err := s.bookie.Delete(s.Context(), ids...)
	for _, id := range ids {
		l := s.model[id]
		l.deleted, l.maybeDeleted = l.deleted || err == nil, true
		s.model[id] = l
	}
	return err
}

func (s subject) reclaim() {
	testkit.Eventually(s, "nothing is left to reclaim", func() bool { return s.bookie.Review(s.Context()) })
}

func (s subject) close() { testkit.Must(s, s.bookie.Close()) }

func (s subject) check() {
	s.Helper()
	for id, l := range s.model {
		_, err := s.read(from(id, l.entries))
		if l.maybeDeleted && !l.deleted {
			// Whichever it is now, it must stay.
			l.deleted, l.maybeDeleted = errors.Is(err, ledger.ErrDeleted), false
			s.model[id] = l
		}
		if l.deleted {
			s.wantDeleted(id)
			continue
		}
		if (err != nil || !l.maybeLonger) && !isDenial(err) {
			s.Fatalf("a read past the end of ledger %d gives %v", id, err)
		}
		if s.wantEntries(id, l.entries); l.fenced {
			s.wantError("an add to a fenced ledger", s.add(entriesOf(id, l.entries, 1), false), ledger.ErrFenced)
		}
	}
}

func (c caller) wantDeleted(id entry.LedgerID) {
	c.Helper()
	c.wantError("the writer's add to a deleted ledger", c.add(entriesOf(id, 0, 1), false), ledger.ErrFenced)
	_, fenceErr := c.fence(id)
	_, readErr := c.read(from(id, 0))
	for _, err := range []error{fenceErr, readErr, c.add(entriesOf(id, 0, 1), true)} {
		if !errors.Is(err, ledger.ErrDeleted) || errors.Is(err, ledger.ErrNoEntry) {
			c.Fatalf("recovery of deleted ledger %d is told: %v", id, err)
		}
	}
}

func (m model) liveBytes() (bytes int64) {
	for id, l := range m {
		for entryID := int64(0); entryID < l.entries && !l.deleted; entryID++ {
			bytes += 45 + int64(len(dataOf(id, entryID)))
		}
	}
	return bytes
}

func segmentBytesIn(t *testing.T, dir vfs.Dir) (total int64) {
	names, err := dir.List()
	testkit.Must(t, err)
	for _, name := range names {
		if filepath.Ext(name) == ".seg" {
			file, err := dir.Open(name)
			testkit.Must(t, err)
			size, err := file.Size()
			testkit.Must(t, errors.Join(err, file.Close()))
			total += size
		}
	}
	return total
}

func TestAgainstModel(t *testing.T) {
	etcd := storetest.StartEtcd(t)
	rapid.Check(t, func(r *rapid.T) {
		config, disk := newConfig(t, etcd), crashfs.New()
		config.LogDir, config.SegmentBytes = disk, rapid.Int64Range(2000, 100_000).Draw(r, "segment bytes")
		if rapid.IntRange(0, 9).Draw(r, "index") != 5 {
			config.Dir = "" // Badger is slow to open.
		}
		s := openSubject(t, config, model{})
		defer func() { _ = s.bookie.Close() }()
		first := entry.LedgerID(1)
		live := func(r *rapid.T) entry.LedgerID {
			for s.model[first].deleted {
				first++
			}
			id := first + entry.LedgerID(rapid.IntRange(0, 4).Draw(r, "ledger"))
			if s.model[id].deleted {
				return first
			}
			return id
		}
		add := func(r *rapid.T) { testkit.Must(t, s.append(live(r), rapid.Int64Range(1, 150).Draw(r, "entries"))) }
		r.Repeat(map[string]func(*rapid.T){
			"add": add, "add more": add, "add yet more": add,
			"add again": func(r *rapid.T) {
				if id := live(r); s.model[id].entries > 0 {
					at := rapid.Int64Range(0, s.model[id].entries-1).Draw(r, "from")
					testkit.Must(t, s.add(entriesOf(id, at, min(20, s.model[id].entries-at)), true))
				}
			},
			"fence":   func(r *rapid.T) { testkit.Must(t, s.seal(live(r))) },
			"delete":  func(r *rapid.T) { testkit.Must(t, s.delete(live(r))) },
			"reclaim": func(*rapid.T) { s.reclaim(); s.check() },
			"lose power": func(r *rapid.T) {
				// Reclaiming may be under way.
				disk = disk.Reboot(crashfs.Loss(rapid.IntRange(0, 2).Draw(r, "loss")), rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "tear"), 0)))
				_ = s.bookie.Close()
				if config.LogDir = disk; config.Dir != "" && rapid.Bool().Draw(r, "lose the index") {
					testkit.Must(t, os.RemoveAll(filepath.Join(config.Dir, "index")))
				}
				s = openSubject(t, config, s.model)
				s.check()
			},
		})
		s.reclaim()
		s.check()
	})
}

// TestPowerCutAtEachIOOfReclaiming cuts deletion, compaction, sealing and removal at each step. The
// next start has the index as it was left, one from before it all, or none.
func TestPowerCutAtEachIOOfReclaiming(t *testing.T) {
	original, filledDisk := newConfig(t, storetest.StartEtcd(t)), crashfs.New()
	original.LogDir, original.SegmentBytes = filledDisk, 8000
	s := openSubject(t, original, model{})
	// The first segment has nothing live but two fences.
	testkit.Must(t, errors.Join(s.seal(1), s.seal(9), s.append(5, 14)))
	s.interleave(4, 3, 4)
	s.close()
	filledModel := s.model

	for _, loss := range []crashfs.Loss{crashfs.DropAll, crashfs.Tear, crashfs.KeepAll} {
		for step, wasCut := 1, true; wasCut; step++ {
			random := rand.New(rand.NewPCG(uint64(step), 0))
			disk := filledDisk.Reboot(crashfs.DropAll, random)
			config := original
			if config.LogDir, config.Dir = disk, ""; loss == crashfs.Tear && step%3 != 0 {
				config.Dir = copyOf(t, original).Dir
			}
			s := openSubject(t, config, maps.Clone(filledModel))
			disk.CutAt(step, nil)
			_ = s.delete(2, 3, 5)
			s.reclaim()
			_ = s.append(4, 9)
			_ = s.delete(4)
			s.reclaim()
			_ = s.bookie.Close()
			wasCut = disk.WasCut()

			if config.Dir != "" && step%2 == 0 {
				config.Dir = copyOf(t, original).Dir
			}
			for _, loss := range []crashfs.Loss{loss, crashfs.DropAll} {
				disk = disk.Reboot(loss, random)
				config.LogDir = disk
				s = openSubject(t, config, s.model)
				s.check()
				testkit.Must(t, s.delete(2, 3, 4, 5))
				s.reclaim()
				s.check()
				s.close()
				config.Dir = ""
			}
			if used, live := segmentBytesIn(t, disk), s.model.liveBytes(); used > live*3/2+config.SegmentBytes {
				t.Fatalf("%v at step %d: %d bytes are used for %d", loss, step, used, live)
			}
			if names, _ := disk.List(); slices.Contains(names, "0000000001.seg") || !wasCut && step < 40 {
				t.Fatalf("%v at step %d: too little happened, leaving %v", loss, step, names)
			}
		}
	}
}
