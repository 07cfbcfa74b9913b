package bookie_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

func (c caller) addFor(purpose ledger.Purpose, entries []ledger.Entry) error {
	result := make(chan error, 1)
	c.Add(entries, purpose, func(err error) { result <- err })
	return testkit.Receive(c.T, "an add", result)
}

func TestAFillingDiskGivesThingsUpInOrder(t *testing.T) {
	var free atomic.Int64
	free.Store(1 << 40)
	config := newConfig(t, storetest.StartEtcd(t))
	config.FreeBytes, config.MinFreeBytes = free.Load, 400<<20
	b := open(t, config)
	defer func() { testkit.Must(t, b.Close()) }()
	c := caller{t, b}
	for i, step := range []struct {
		freeMiB      int64
		readOnly     bool
		firstAllowed ledger.Purpose
	}{
		{400, false, ledger.ForMessages},
		{399, true, ledger.ForMessages},
		{299, true, ledger.ForState},
		{199, true, ledger.ForRecovery},
		{0, true, ledger.ForRecovery},
		{499, true, ledger.ForState},
		{500, false, ledger.ForMessages},
	} {
		id := entry.LedgerID(i + 1)
		free.Store(step.freeMiB << 20)
		for purpose := ledger.ForMessages; purpose <= ledger.ForRecovery; purpose++ {
			if err := c.addFor(purpose, entriesOf(id, 0, 1)); errors.Is(err, ledger.ErrFull) != (purpose < step.firstAllowed) || err != nil && !errors.Is(err, ledger.ErrFull) {
				t.Errorf("with %d MiB free, an add for purpose %d gives %v", step.freeMiB, purpose, err)
			}
		}
		if _, err := c.fence(id); err != nil || b.Condition().ReadOnly != step.readOnly {
			t.Errorf("with %d MiB free, a fence gives %v, and it is %+v", step.freeMiB, err, b.Condition())
		}
		c.wantEntries(id, 1)
	}
}

func TestARecoveryThatIsRepeatedTakesNoMoreRoom(t *testing.T) {
	config, disk := newConfig(t, storetest.StartEtcd(t)), crashfs.New()
	config.LogDir = disk
	b := open(t, config)
	defer func() { testkit.Must(t, b.Close()) }()
	c, tail := caller{t, b}, entriesOf(1, 0, 30)
	testkit.Must(t, errors.Join(c.add(tail[:5], false), c.add(tail[5:10], false), c.add(tail[20:25], false), c.add(tail, true)))
	c.wantEntries(1, 30)
	used := segmentBytesIn(t, disk)
	testkit.Must(t, errors.Join(c.add(tail, true), c.add(tail[7:22], true)))
	if now := segmentBytesIn(t, disk); now != used {
		t.Errorf("the log has grown from %d bytes to %d", used, now)
	}
}

// cramped is a disk on which the next writes store a part and find no room.
type cramped struct {
	vfs.Dir
	failures *atomic.Int64
}

type crampedFile struct {
	vfs.File
	failures *atomic.Int64
}

func (d cramped) Open(name string) (vfs.File, error) {
	file, err := d.Dir.Open(name)
	return crampedFile{file, d.failures}, err
}

func (f crampedFile) WriteAt(data []byte, offset int64) (int, error) {
	if f.failures.Add(-1) < 0 {
		return f.File.WriteAt(data, offset)
	}
	n, _ := f.File.WriteAt(data[:len(data)/2], offset)
	return n, &fs.PathError{Op: "write", Err: syscall.ENOSPC}
}

func TestAWriteThatFindsNoRoomIsTriedOnceMore(t *testing.T) {
	config, disk := newConfig(t, storetest.StartEtcd(t)), cramped{crashfs.New(), new(atomic.Int64)}
	config.LogDir, config.Dir = disk, ""
	b := open(t, config)
	c := caller{t, b}
	disk.failures.Store(1)
	testkit.Must(t, c.add(entriesOf(1, 0, 3), false))
	disk.failures.Store(1)
	_, err := c.fence(1)
	testkit.Must(t, err)

	disk.failures.Store(2)
	_, err = c.fence(2)
	c.wantError("a fence that cannot be stored", err, ledger.ErrFull)
	c.wantError("the bookie", testkit.Receive(t, "the bookie to stop", b.Failed()), ledger.ErrFull)
	testkit.Must(t, b.Close())

	b = open(t, config)
	c = caller{t, b}
	c.wantEntries(1, 3)
	c.wantError("the writer's add", c.add(entriesOf(1, 3, 1), false), ledger.ErrFenced)
	testkit.Must(t, b.Close())
}

func TestABookieThatStopsForLackOfRoomWritesNoTable(t *testing.T) {
	config, disk := newConfig(t, storetest.StartEtcd(t)), cramped{crashfs.New(), new(atomic.Int64)}
	config.LogDir, config.FreeBytes = disk, func() int64 { return 0 }
	b := open(t, config)
	c := caller{t, b}
	testkit.Must(t, c.add(entriesOf(1, 0, 3), true))
	disk.failures.Store(2)
	_, err := c.fence(1)
	c.wantError("a fence that cannot be stored", err, ledger.ErrFull)
	testkit.Must(t, b.Close())
	if tables, _ := filepath.Glob(filepath.Join(config.Dir, "index", "*.sst")); tables != nil {
		t.Errorf("it has written %v", tables)
	}
}

// Measuring is what drops the ballast, and Badger ends the process if it finds no room.
func TestTheDiskIsMeasuredBeforeTheIndexIsOpenedOrClosed(t *testing.T) {
	config := newConfig(t, storetest.StartEtcd(t))
	var beforeIndex, measured atomic.Bool
	config.FreeBytes = func() int64 {
		if _, err := os.Stat(filepath.Join(config.Dir, "index")); err != nil {
			beforeIndex.Store(true)
		}
		measured.Store(true)
		return 1 << 40
	}
	b := open(t, config)
	testkit.Must(t, caller{t, b}.add(entriesOf(1, 0, 1), false))
	measured.Store(false)
	if testkit.Must(t, b.Close()); !beforeIndex.Load() || !measured.Load() {
		t.Errorf("it was measured before opening: %v, and on closing: %v", beforeIndex.Load(), measured.Load())
	}
}
