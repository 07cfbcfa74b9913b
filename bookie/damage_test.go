package bookie_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

const (
	filledLedgers = 3
	filledEntries = 600
)

// filled is a stopped bookie with three ledgers over several segments and index
// tables. The first ledger is fenced.
func filled(t *testing.T) bookie.Config {
	config := newConfig(t, storetest.StartEtcd(t))
	config.SegmentBytes = 256 << 10
	for half := range int64(2) {
		b := open(t, config)
		c := caller{t, b}
		for first := half * filledEntries / 2; first < (half+1)*filledEntries/2; first += 10 {
			for id := entry.LedgerID(1); id <= filledLedgers; id++ {
				testkit.Must(t, c.add(entriesOf(id, first, 10), true))
			}
		}
		_, err := c.fence(1)
		testkit.Must(t, err)
		testkit.Must(t, b.Close())
	}
	return config
}

func copyOf(t *testing.T, config bookie.Config) bookie.Config {
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(config.Dir)))
	config.Dir = dir
	return config
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(path, change(data), 0o600))
}

func glob(t *testing.T, config bookie.Config, pattern string) []string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(config.Dir, pattern))
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return paths
}

func wantFilled(c caller) {
	c.Helper()
	for id := entry.LedgerID(1); id <= filledLedgers; id++ {
		c.wantEntries(id, filledEntries)
		_, err := c.read(from(id, filledEntries))
		c.wantError("a read past the end", err, ledger.ErrNoEntry)
	}
	c.wantError("an add to the fenced ledger", c.add(entriesOf(1, filledEntries, 1), false), ledger.ErrFenced)
}

func openAndWantFilled(t *testing.T, config bookie.Config) {
	t.Helper()
	b := open(t, config)
	wantFilled(caller{t, b})
	testkit.Must(t, b.Close())
}

func TestIndexIsRebuiltFromTheLog(t *testing.T) {
	original := filled(t)
	t.Run("deleted", func(t *testing.T) {
		config := copyOf(t, original)
		testkit.Must(t, os.RemoveAll(filepath.Join(config.Dir, "index")))
		openAndWantFilled(t, config)
	})
	t.Run("from another bookie", func(t *testing.T) {
		config, other := copyOf(t, original), newConfig(t, storetest.StartEtcd(t))
		b := open(t, other)
		testkit.Must(t, caller{t, b}.add(entriesOf(1, 0, 1), false))
		testkit.Must(t, b.Close())
		testkit.Must(t, os.RemoveAll(filepath.Join(config.Dir, "index")))
		testkit.Must(t, os.Rename(filepath.Join(other.Dir, "index"), filepath.Join(config.Dir, "index")))
		openAndWantFilled(t, config)
	})

	damages := map[string]func([]byte, *rand.Rand) []byte{
		"removed":   nil,
		"emptied":   func([]byte, *rand.Rand) []byte { return nil },
		"halved":    func(data []byte, _ *rand.Rand) []byte { return data[:len(data)/2] },
		"zeroed":    func(data []byte, _ *rand.Rand) []byte { return make([]byte, len(data)) },
		"saturated": func(data []byte, _ *rand.Rand) []byte { return bytes.Repeat([]byte{0xff}, len(data)) },
	}
	for i := range 8 {
		damages[fmt.Sprint("flipped", i)] = func(data []byte, random *rand.Rand) []byte {
			// Half of the flips are in the first or last bytes, where lengths are kept.
			span := min(len(data), []int{40, 1 << 16}[i%2])
			if at := random.IntN(span); i%4 < 2 {
				data[at] ^= 0x41
			} else {
				data[len(data)-1-at] ^= 0x41
			}
			return data
		}
	}
	for _, path := range glob(t, original, "index/*") {
		for name, damage := range damages {
			t.Run(filepath.Base(path)+" "+name, func(t *testing.T) {
				config := copyOf(t, original)
				if path := filepath.Join(config.Dir, "index", filepath.Base(path)); damage == nil {
					testkit.Must(t, os.Remove(path))
				} else {
					edit(t, path, func(data []byte) []byte { return damage(data, rand.New(rand.NewPCG(uint64(name[len(name)-1]), 1))) })
				}
				openAndWantFilled(t, config)
			})
		}
	}
}

func TestIndexDamagedWhileRunning(t *testing.T) {
	config, log := filled(t), testkit.NewLog(t)
	config.Logger = log.Logger()
	b := open(t, config)
	for _, path := range glob(t, config, "index/*.sst") {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		testkit.Must(t, err)
		_, err = file.WriteAt([]byte("rot"), 100)
		testkit.Must(t, err)
		testkit.Must(t, file.Close())
	}
	wantFilled(caller{t, b})
	log.Await(t, "rebuilding")
	testkit.Must(t, b.Close())
	openAndWantFilled(t, config)
}

// flipIn damages the log at a distance from the start of an entry's data.
func flipIn(t *testing.T, config bookie.Config, id entry.LedgerID, entryID int64, distance int) (file string) {
	for _, path := range glob(t, config, "log/*.seg") {
		edit(t, path, func(data []byte) []byte {
			if at := bytes.Index(data, dataOf(id, entryID)); at >= 0 {
				data[at+distance] ^= 1
				file = filepath.Base(path)
			}
			return data
		})
	}
	return file
}

func TestDamagedEntryIsNeverAbsent(t *testing.T) {
	original := filled(t)
	for _, withIndex := range []bool{true, false} {
		for _, entryID := range []int64{100, filledEntries - 1} {
			config := copyOf(t, original)
			file := flipIn(t, config, filledLedgers, entryID, 2)
			if !withIndex {
				testkit.Must(t, os.RemoveAll(filepath.Join(config.Dir, "index")))
			}
			b := open(t, config)
			c := caller{t, b}
			_, err := c.read(from(filledLedgers, entryID))
			c.wantError("the damaged entry", err, ledger.ErrCorrupt)
			testkit.WantError(t, err, file)
			c.wantEntries(filledLedgers, entryID)
			c.wantEntries(2, filledEntries)

			testkit.Must(t, c.add(entriesOf(filledLedgers, entryID, 1), true))
			wantFilled(c)
			testkit.Must(t, b.Close())
		}
	}
}

func TestLogThatLostRecordsStartsInLimbo(t *testing.T) {
	original := filled(t)
	dropIndex := func(t *testing.T, config bookie.Config) {
		testkit.Must(t, os.RemoveAll(filepath.Join(config.Dir, "index")))
	}
	segment := func(t *testing.T, config bookie.Config, i int) string {
		paths := glob(t, config, "log/*.seg")
		return paths[(i+len(paths))%len(paths)]
	}
	for cause, damage := range map[string]func(*testing.T, bookie.Config){
		"cannot be identified": func(t *testing.T, config bookie.Config) {
			flipIn(t, config, filledLedgers, filledEntries-1, -10)
			flipIn(t, config, 2, 101, -10)
			dropIndex(t, config)
		},
		"0000000002.seg is missing": func(t *testing.T, config bookie.Config) {
			testkit.Must(t, os.Remove(segment(t, config, 1)))
			dropIndex(t, config)
		},
		"manifest is missing": func(t *testing.T, config bookie.Config) {
			testkit.Must(t, os.Remove(glob(t, config, "log/manifest")[0]))
		},
		"manifest: stored data is damaged": func(t *testing.T, config bookie.Config) {
			edit(t, glob(t, config, "log/manifest")[0], func(data []byte) []byte { data[11] ^= 2; return data })
		},
		"had been synced up to": func(t *testing.T, config bookie.Config) {
			edit(t, segment(t, config, -1), func(data []byte) []byte { return data[:len(data)/2] })
		},
		"but had been synced": func(t *testing.T, config bookie.Config) { testkit.Must(t, os.Remove(segment(t, config, -1))) },
		"has 60 bytes": func(t *testing.T, config bookie.Config) {
			edit(t, segment(t, config, 1), func(data []byte) []byte { return data[:60] })
			dropIndex(t, config)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			config := copyOf(t, original)
			damage(t, config)
			for start := range 2 {
				b := open(t, config)
				c, unread := caller{t, b}, 0
				for id := entry.LedgerID(1); id <= filledLedgers; id++ {
					for entryID := int64(0); entryID < filledEntries; entryID++ {
						if _, err := c.read(ledger.ReadRequest{Ledger: id, First: entryID, Last: entryID}); err != nil {
							if unread++; start > 0 || !errors.Is(err, ledger.ErrLimbo) && !errors.Is(err, ledger.ErrCorrupt) {
								t.Fatalf("entry %d of ledger %d: %v", entryID, id, err)
							}
							testkit.Must(t, c.add(entriesOf(id, entryID, 1), true))
						}
					}
					c.wantEntries(id, filledEntries)
					c.wantLimbo(id, filledEntries)
				}
				if unread > filledEntries || cause == "cannot be identified" && unread > 2 {
					t.Errorf("%d entries were lost", unread)
				}
				_, err := c.read(from(1, filledEntries))
				testkit.WantError(t, err, cause)
				// Later ledgers are as any other, through the next start too.
				testkit.Must(t, c.add(entriesOf(100, int64(start), 1), false))
				testkit.Must(t, b.Close())
			}
		})
	}
}

func TestRottenVersionIsNotTakenForANewerFormat(t *testing.T) {
	original := filled(t)
	for _, pattern := range []string{"log/*.seg", "log/manifest"} {
		config := copyOf(t, original)
		paths := glob(t, config, pattern)
		edit(t, paths[len(paths)-1], func(data []byte) []byte { data[11], data[35] = data[11]^0x80, data[35]^1; return data })
		b := open(t, config)
		caller{t, b}.wantEntries(1, filledEntries/2)
		testkit.Must(t, b.Close())
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	config := filled(t)
	paths := glob(t, config, "log/*.seg")
	edit(t, paths[len(paths)-1], func(data []byte) []byte {
		data[11] = 2
		binary.BigEndian.PutUint32(data[56:], crc32.Checksum(data[:56], crc32.MakeTable(crc32.Castagnoli)))
		return data
	})
	before, _ := os.ReadFile(paths[len(paths)-1])
	_, err := bookie.Open(t.Context(), config)
	testkit.WantError(t, err, "format version 2")
	if after, _ := os.ReadFile(paths[len(paths)-1]); !bytes.Equal(before, after) {
		t.Fatal("the log was changed")
	}
}

func TestBookieMustBeTheOneTheClusterKnows(t *testing.T) {
	etcd := storetest.StartEtcd(t)
	config, other := newConfig(t, etcd), newConfig(t, etcd)
	testkit.Must(t, open(t, config).Close())
	testkit.Must(t, open(t, other).Close())

	wiped, swapped, strayed := config, config, config
	wiped.Dir, swapped.Dir, strayed.ClusterID = t.TempDir(), other.Dir, "ffffffffffffffffffffffffffffffff"
	for cause, wrong := range map[string]bookie.Config{"is gone": wiped, "is not the one": swapped, "belongs to cluster": strayed} {
		for range 2 {
			_, err := bookie.Open(t.Context(), wrong)
			testkit.WantError(t, err, cause)
		}
	}

	_, err := metastore.ReserveLedgerIDs(t.Context(), config.KV, 100, 1)
	testkit.Must(t, err)
	wiped.AcceptLostLog = true
	b := open(t, wiped)
	caller{t, b}.wantLimbo(100, 0)
	testkit.Must(t, errors.Join(caller{t, b}.add(entriesOf(101, 0, 1), false), b.Close()))
}
