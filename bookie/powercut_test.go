package bookie_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

// promises is what a bookie has told its callers.
type promises struct {
	entries map[entry.LedgerID]int64
	fenced  []entry.LedgerID
}

// work adds and fences on three new ledgers until it is done or the bookie fails.
func (p *promises) work(c caller, base entry.LedgerID) {
	for step := range int64(9) {
		id := base + entry.LedgerID(step%3)
		count := 1 + step%4
		if step == 4 {
			count = 400 // Enough to go around the page cache.
		}
		if c.add(entriesOf(id, p.entries[id], count), false) != nil {
			return
		}
		if p.entries[id] += count; step >= 7 {
			if _, err := c.fence(id); err != nil {
				return
			}
			p.fenced = append(p.fenced, id)
		}
	}
}

// check also takes whatever else the bookie now shows as promised.
func (p *promises) check(c caller) {
	for id, count := range p.entries {
		c.wantEntries(id, count)
		extra, err := c.read(from(id, count))
		if err != nil && !isDenial(err) {
			c.Fatalf("after the last promised entry of ledger %d: %v", id, err)
		}
		p.entries[id] += int64(len(extra))
	}
	for _, id := range p.fenced {
		if err := c.add(entriesOf(id, 1000, 1), false); !errors.Is(err, ledger.ErrFenced) {
			c.Fatalf("ledger %d was fenced, and an add gives %v", id, err)
		}
	}
}

// TestPowerCutAtEachIO cuts the first run at each step in turn, then the second run,
// which includes the recovery from the first, and then cuts once more at rest.
func TestPowerCutAtEachIO(t *testing.T) {
	etcd := storetest.StartEtcd(t)
	for _, loss := range []crashfs.Loss{crashfs.DropAll, crashfs.Tear, crashfs.KeepAll} {
		t.Run(loss.String(), func(t *testing.T) {
			t.Parallel()
			steps := 0
			for wasCut := true; wasCut && !t.Failed(); {
				steps++
				t.Run(fmt.Sprint("step", steps), func(t *testing.T) { wasCut = cutAndCheck(t, newConfig(t, etcd), loss, steps) })
			}
			if steps < 30 && !t.Failed() {
				t.Fatalf("the work took only %d steps, so it cannot have crossed segments", steps)
			}
		})
	}
}

func cutAndCheck(t *testing.T, config bookie.Config, loss crashfs.Loss, step int) (firstWasCut bool) {
	random, disk := rand.New(rand.NewPCG(uint64(step), 0)), crashfs.New()
	promised := promises{entries: map[entry.LedgerID]int64{}}
	config.SegmentBytes = 4000
	run := func(work func(caller)) {
		config.LogDir = disk
		b, err := bookie.Open(t.Context(), config)
		if err != nil && disk.WasCut() {
			return
		}
		testkit.Must(t, err)
		promised.check(caller{t, b})
		work(caller{t, b})
		if err := b.Close(); err != nil && !disk.WasCut() {
			t.Fatal(err)
		}
	}

	disk.CutAt(step, nil)
	run(func(c caller) { promised.work(c, 1) })
	firstWasCut, disk = disk.WasCut(), disk.Reboot(loss, random)

	disk.CutAt(1+step%9, nil)
	run(func(c caller) { promised.work(c, 11) })
	disk = disk.Reboot(crashfs.Tear, random)

	run(func(c caller) { promised.work(c, 21) })
	if promised.entries[23] == 0 {
		t.Fatal("the bookie takes no writes after recovering")
	}
	disk, config.Dir = disk.Reboot(crashfs.DropAll, random), t.TempDir()
	run(func(caller) {})
	return firstWasCut
}

// failOnce is a disk whose next fsync fails, and whose later ones would succeed.
type failOnce struct {
	vfs.Dir
	armed *atomic.Bool
}

type failOnceFile struct {
	vfs.File
	armed *atomic.Bool
}

func (d failOnce) Open(name string) (vfs.File, error) {
	file, err := d.Dir.Open(name)
	return failOnceFile{file, d.armed}, err
}

func (f failOnceFile) Sync() error {
	if f.armed.Swap(false) {
		return testkit.ErrInjected
	}
	return f.File.Sync()
}

func TestFailedSyncIsFinal(t *testing.T) {
	config, disk := newConfig(t, storetest.StartEtcd(t)), failOnce{crashfs.New(), new(atomic.Bool)}
	config.LogDir = disk
	b := open(t, config)
	c := caller{t, b}
	testkit.Must(t, c.add(entriesOf(1, 0, 2), false))

	disk.armed.Store(true)
	for range 2 {
		c.wantError("an add", c.add(entriesOf(1, 2, 1), false), testkit.ErrInjected)
	}
	_, err := c.fence(1)
	c.wantError("a fence", err, testkit.ErrInjected)
	c.wantError("the bookie", testkit.Receive(t, "the bookie to stop", b.Failed()), testkit.ErrInjected)
	testkit.Must(t, b.Close())

	b = open(t, config)
	c = caller{t, b}
	c.wantEntries(1, 2)
	_, err = c.read(from(1, 2))
	c.wantError("the entry that may be only in the page cache", err, ledger.ErrTorn)
	c.wantError("the writer's add", c.add(entriesOf(1, 2, 1), false), ledger.ErrLimbo)
	testkit.Must(t, b.Close())
}
