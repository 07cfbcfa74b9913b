package bookie_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/internal/vfs"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

// metric is a counter or a gauge, with the label value if it has one.
func metric(t *testing.T, config bookie.Config, name string, label ...string) float64 {
	t.Helper()
	families, err := config.Metrics.(prometheus.Gatherer).Gather()
	testkit.Must(t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "varve_bookie_"+name && (len(label) == 0 || m.GetLabel()[0].GetValue() == label[0]) {
				return m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	t.Fatalf("there is no metric %s", name)
	return 0
}

func TestInterleavedSpaceComesBack(t *testing.T) {
	config, disk := newConfig(t, storetest.StartEtcd(t)), crashfs.New()
	config.LogDir, config.SegmentBytes, config.Metrics = disk, 256<<10, prometheus.NewRegistry()
	s := openSubject(t, config, model{})
	s.interleave(10, 200, 5)
	testkit.Must(t, s.delete(1, 2, 3, 4, 6, 7, 8, 9, 10))
	s.reclaim()
	used, live := segmentBytesIn(t, disk), s.model.liveBytes()
	if used > live*3/2+config.SegmentBytes {
		t.Errorf("%d bytes are used for %d", used, live)
	}
	for name, want := range map[string]int64{"log_bytes": used, "live_bytes": live, "deleted_ledgers_total": 9} {
		if got := metric(t, config, name); got != float64(want) {
			t.Errorf("%s is %v; want %d", name, got, want)
		}
	}
	s.check()
	s.close()

	config.Metrics = prometheus.NewRegistry()
	s = openSubject(t, config, s.model)
	s.check()
	if rebuilds := metric(t, config, "index_rebuilds_total"); rebuilds != 0 {
		t.Errorf("the index failed its own checks %v times", rebuilds)
	}
	s.close()
}

// fourLedgers is a stopped bookie with that many, interleaved over several segments.
func fourLedgers(t *testing.T) (bookie.Config, model) {
	config := newConfig(t, storetest.StartEtcd(t))
	config.SegmentBytes = 128 << 10
	s := openSubject(t, config, model{})
	s.interleave(4, 15, 10)
	s.close()
	return config, s.model
}

func TestDamagedEntryOutlastsCompaction(t *testing.T) {
	for part, distance := range map[string]int{"data": 2, "header": -10} {
		t.Run(part, func(t *testing.T) {
			config, m := fourLedgers(t)
			file := flipIn(t, config, 1, 100, distance)
			config.Metrics = prometheus.NewRegistry()
			s := openSubject(t, config, m)
			testkit.Must(t, s.delete(2, 3, 4))
			s.reclaim()
			_, err := s.read(from(1, 100))
			s.wantError("the damaged entry", err, ledger.ErrCorrupt)
			s.wantEntries(1, 100)
			if put, removed := metric(t, config, "compaction_errors_total"), metric(t, config, "removed_segments_total"); put != 1 || removed < 2 {
				t.Errorf("%v compactions were put off, and %v segments removed", put, removed)
			}

			// With good copies elsewhere, the segment can go.
			testkit.Must(t, s.add(entriesOf(1, 100, 10), true))
			s.close()
			config.Metrics = nil
			s = openSubject(t, config, m)
			s.reclaim()
			s.check()
			s.close()
			if _, err := os.Stat(filepath.Join(config.Dir, "log", file)); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("%s is still there: %v", file, err)
			}
		})
	}
}

func TestCopiesAreNeverTakenForATornTail(t *testing.T) {
	config, m := fourLedgers(t)
	s := openSubject(t, config, m)
	testkit.Must(t, s.delete(2, 3, 4))
	s.reclaim()
	crashed := config
	crashed.Dir = t.TempDir()
	testkit.Must(t, os.CopyFS(filepath.Join(crashed.Dir, "log"), os.DirFS(filepath.Join(config.Dir, "log"))))
	s.close()
	segments := glob(t, crashed, "log/*.seg")
	edit(t, segments[len(segments)-1], func(data []byte) []byte { data[len(data)-1] ^= 1; return data })

	s = openSubject(t, crashed, m)
	defer s.close()
	damaged := 0
	for entryID := range m[1].entries {
		if _, err := s.read(from(1, entryID)); err != nil {
			s.wantError("an entry whose only copy is damaged", err, ledger.ErrCorrupt)
			damaged++
		}
	}
	if damaged != 1 {
		t.Fatalf("%d entries are damaged; want 1", damaged)
	}
}

func TestLostSegmentIsToldFromRemovedOnes(t *testing.T) {
	config := newConfig(t, storetest.StartEtcd(t))
	config.SegmentBytes = 1000
	s := openSubject(t, config, model{})
	s.interleave(2, 3, 10) // A segment each.
	testkit.Must(t, errors.Join(s.append(3, 10), s.delete(2)))
	s.reclaim()
	s.close()
	testkit.Must(t, os.RemoveAll(filepath.Join(config.Dir, "index")))
	for cause, damage := range map[string]func(log string){
		"":                            func(string) {},
		"0000000003.seg is missing":   func(log string) { testkit.Must(t, os.Remove(log+"/0000000003.seg")) },
		"of 0000000007.seg":           func(log string) { testkit.Must(t, os.Remove(log+"/0000000007.seg")) },
		"0000000003.seg has 60 bytes": func(log string) { testkit.Must(t, os.Truncate(log+"/0000000003.seg", 60)) },
		"had been synced up to":       func(log string) { testkit.Must(t, os.Truncate(log+"/0000000007.seg", 60)) },
	} {
		damaged := copyOf(t, config)
		damage(filepath.Join(damaged.Dir, "log"))
		b := open(t, damaged)
		page, err := b.Inventory(t.Context(), 0)
		if testkit.Must(t, errors.Join(err, b.Close())); !strings.Contains(page.LimboCause, cause) || (page.LostBelow == 0) != (cause == "") {
			t.Errorf("it is in limbo below %d for %q; want %q", page.LostBelow, page.LimboCause, cause)
		}
	}
}

func TestIndexIsRebuiltOverGapsWhileRunning(t *testing.T) {
	config, m := fourLedgers(t)
	s := openSubject(t, config, m)
	testkit.Must(t, s.delete(2, 3))
	s.reclaim()
	s.close()

	config.Metrics = prometheus.NewRegistry()
	s = openSubject(t, config, m)
	for _, path := range glob(t, config, "index/*.sst") {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		testkit.Must(t, err)
		_, err = file.WriteAt([]byte("rot"), 100)
		testkit.Must(t, errors.Join(err, file.Close()))
	}
	testkit.Must(t, s.delete(4))
	s.reclaim()
	s.check()
	if rebuilds := metric(t, config, "index_rebuilds_total"); rebuilds != 1 {
		t.Errorf("the index was rebuilt %v times; want once", rebuilds)
	}
	s.close()
}

func TestCompactionLeavesAFullDiskAlone(t *testing.T) {
	config, m := fourLedgers(t)
	config.Metrics, config.FreeBytes, config.MinFreeBytes = prometheus.NewRegistry(), func() int64 { return 1 << 20 }, 4<<20
	s := openSubject(t, config, m)
	defer s.close()
	testkit.Must(t, s.delete(2, 3, 4))
	s.reclaim()
	if copied := metric(t, config, "compacted_bytes_total"); copied != 0 {
		t.Errorf("%v bytes were copied", copied)
	}
	testkit.Must(t, s.delete(1))
	s.reclaim()
	if used := metric(t, config, "log_bytes"); used > float64(config.SegmentBytes) {
		t.Errorf("%v bytes are used for nothing", used)
	}
}

// slowOpen holds up the next opening of a segment.
type slowOpen struct {
	vfs.Dir
	armed           *atomic.Bool
	reached, resume chan struct{}
}

func (d slowOpen) Open(name string) (vfs.File, error) {
	if strings.HasSuffix(name, ".seg") && d.armed.Swap(false) {
		close(d.reached)
		<-d.resume
	}
	return d.Dir.Open(name)
}

func TestReadFollowsAnEntryThatMoves(t *testing.T) {
	config, disk := newConfig(t, storetest.StartEtcd(t)), slowOpen{crashfs.New(), new(atomic.Bool), make(chan struct{}), make(chan struct{})}
	config.LogDir, config.SegmentBytes = disk, 8000
	s := openSubject(t, config, model{})
	defer s.close()
	s.interleave(3, 4, 4)

	disk.armed.Store(true)
	read := make(chan error, 1)
	s.Read(from(1, 0), func(_ []ledger.Entry, err error) { read <- err })
	testkit.Receive(t, "the read to reach its file", disk.reached)
	testkit.Must(t, s.delete(2, 3))
	s.reclaim()
	_, err := disk.Dir.Open("0000000001.seg")
	close(disk.resume)
	s.wantError("the read's segment", err, os.ErrNotExist)
	testkit.Must(t, testkit.Receive(t, "the read", read))
}

func TestReadsAndWritesDuringCompaction(t *testing.T) {
	config := newConfig(t, storetest.StartEtcd(t))
	config.LogDir, config.SegmentBytes, config.Metrics = crashfs.New(), 64<<10, prometheus.NewRegistry()
	s := openSubject(t, config, model{})
	defer s.close()
	const kept, turns = 1, 300
	var (
		confirmed atomic.Int64
		readers   sync.WaitGroup
	)
	defer readers.Wait()
	defer confirmed.Store(-1)
	testkit.Must(t, s.append(kept, 2))
	confirmed.Store(2)
	for range 3 {
		readers.Go(func() {
			for end := confirmed.Load(); end > 0; end = confirmed.Load() {
				entryID := rand.Int64N(end)
				if entries, err := s.read(from(kept, entryID)); err != nil || string(entries[0].Data) != string(dataOf(kept, entryID)) {
					t.Errorf("entry %d of %d: %v", entryID, end, err)
					return
				}
			}
		})
	}
	for turn := range entry.LedgerID(turns) {
		testkit.Must(t, errors.Join(s.append(kept, 2), s.append(2+turn/10, 20)))
		if confirmed.Add(2); turn%10 == 9 {
			testkit.Must(t, s.delete(2+turn/10))
		}
	}
	s.reclaim()
	s.check()
	if copied, rebuilds := metric(t, config, "compacted_bytes_total"), metric(t, config, "index_rebuilds_total"); copied == 0 || rebuilds != 0 {
		t.Errorf("%v bytes were compacted, and the index was rebuilt %v times", copied, rebuilds)
	}
}
