package bookie_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
	"github.com/varve-io/varve/metastore"
)

func between(first, end uint64) *roaring64.Bitmap {
	set := roaring64.New()
	set.AddRange(first, end)
	return set
}

func wantHeld(t *testing.T, of ledger.Custodian, id entry.LedgerID, want ...ledger.Span) {
	t.Helper()
	wanted, held := roaring64.New(), roaring64.New()
	for _, span := range want {
		wanted.AddRange(uint64(span.First), uint64(span.End))
	}
	if h, found := holdings(t, of)[id]; found {
		held = h.Entries
	}
	if !held.Equals(wanted) {
		t.Fatalf("of ledger %d it holds %v; want %v", id, ledger.Spans(held), want)
	}
}

func TestInventoryListsExactlyWhatIsHeld(t *testing.T) {
	config := newConfig(t, storetest.StartEtcd(t))
	b := open(t, config)
	c := caller{t, b}
	// As many repeats as holes, so that a count alone would take it for whole.
	testkit.Must(t, errors.Join(c.add(entriesOf(1, 0, 5), false), c.add(entriesOf(1, 3, 2), false), c.add(entriesOf(1, 7, 3), false)))
	// Stripes, and the same with a longer tail.
	stripes := []ledger.Span{{First: 0, End: 1}, {First: 2, End: 4}, {First: 5, End: 7}, {First: 8, End: 10}}
	for _, stripe := range stripes {
		testkit.Must(t, errors.Join(c.add(entriesOf(2, stripe.First, stripe.End-stripe.First), false), c.add(entriesOf(3, stripe.First, stripe.End-stripe.First), false)))
	}
	testkit.Must(t, c.add(entriesOf(3, 10, 5), false))
	for id := entry.LedgerID(4); id < 5000; id++ {
		b.Add(entriesOf(id, 1, 1), ledger.ForMessages, func(error) {})
	}
	_, err := c.fence(9000)
	testkit.Must(t, errors.Join(err, b.Close()))

	b = open(t, config)
	remote := ledger.CustodianOf(storetest.OverStream(t, b))
	wantHeld(t, remote, 1, ledger.Span{First: 0, End: 5}, ledger.Span{First: 7, End: 10})
	wantHeld(t, remote, 2, stripes...)
	wantHeld(t, remote, 3, append(stripes, ledger.Span{First: 10, End: 15})...)
	testkit.Must(t, caller{t, b}.add(entriesOf(1, 5, 1), false))
	wantHeld(t, remote, 1, ledger.Span{First: 0, End: 6}, ledger.Span{First: 7, End: 10})
	if all := holdings(t, remote); len(all) != 4999 || all[4999].End != 2 {
		t.Errorf("%d ledgers are listed, the last as %+v", len(all), all[4999])
	}
	testkit.Must(t, b.Close())
}

func TestDamageIsFoundAndMendedFromAPeer(t *testing.T) {
	original := filled(t)
	source := open(t, copyOf(t, original))
	defer func() { testkit.Must(t, source.Close()) }()
	for finder, every := range map[string]time.Duration{"a read": 0, "a scrub that was asked for": 0, "the background scrub": time.Millisecond, "the start": 0} {
		t.Run(finder, func(t *testing.T) {
			config := copyOf(t, original)
			config.Peers, config.ScrubEvery, config.ReclaimEvery, config.Metrics = ledger.FixedCluster{"peer": source}, every, 5*time.Millisecond, prometheus.NewRegistry()
			file := flipIn(t, config, 2, 101, -10)
			if finder == "the start" {
				testkit.Must(t, os.Remove(filepath.Join(config.Dir, "log", file)))
			}
			b := open(t, config)
			c := caller{t, b}
			switch finder {
			case "a read":
				_, err := c.read(from(2, 101))
				c.wantError("the read", err, ledger.ErrCorrupt)
			case "a scrub that was asked for":
				testkit.Must(t, b.Scrub(t.Context()))
			}
			testkit.Eventually(t, "it is found", func() bool { return metric(t, config, "damaged_segments_total") == 1 })
			if finder != "the start" {
				wantHeld(t, b, 2, ledger.Span{First: 0, End: 101}, ledger.Span{First: 102, End: filledEntries})
			}
			if damage := holdings(t, b)[2].Damage; filepath.Base(damage) != file || b.Condition().DamagedEntries == 0 {
				t.Errorf("the damage is said to be in %q", damage)
			}

			copied := int64(0)
			for id := entry.LedgerID(1); id <= filledLedgers; id++ {
				bytes, err := b.Copy(t.Context(), id, roaring64.AndNot(between(0, filledEntries), holdings(t, b)[id].Entries), "peer")
				testkit.Must(t, err)
				copied += bytes
			}
			if want := 45 + int64(len(dataOf(2, 101))); finder != "the start" && copied != want {
				t.Errorf("%d bytes were copied; want %d", copied, want)
			}
			testkit.Eventually(t, "the flawed segment has been rewritten", func() bool { return metric(t, config, "removed_segments_total") > 0 })
			testkit.Must(t, errors.Join(b.Close(), os.RemoveAll(filepath.Join(config.Dir, "index"))))
			config.Metrics = nil
			openAndWantFilled(t, config)
		})
	}
}

func TestCopiesStayOutOfAnActiveSegmentThatWasRemoved(t *testing.T) {
	original := filled(t)
	source, config := open(t, original), newConfig(t, storetest.StartEtcd(t))
	config.Peers, config.Metrics = ledger.FixedCluster{"peer": source}, prometheus.NewRegistry()
	b := open(t, config)
	c := caller{t, b}
	testkit.Must(t, c.add(entriesOf(2, 0, 10), false))
	testkit.Must(t, errors.Join(os.Remove(glob(t, config, "log/*.seg")[0]), b.Scrub(t.Context())))
	testkit.Eventually(t, "it is found", func() bool { return metric(t, config, "damaged_segments_total") == 1 })
	_, err := b.Copy(t.Context(), 2, between(0, 10), "peer")
	testkit.Must(t, errors.Join(err, c.add(entriesOf(2, 10, 10), false)))
	c.wantEntries(2, 20)
	testkit.Must(t, errors.Join(b.Close(), source.Close()))
}

func TestCopyPassesOnNothingDamaged(t *testing.T) {
	rotten := filled(t)
	flipIn(t, rotten, 2, 101, 2)
	source, config := open(t, rotten), newConfig(t, storetest.StartEtcd(t))
	config.Peers = ledger.FixedCluster{"peer": storetest.OverStream(t, source)}
	b := open(t, config)
	_, err := b.Copy(t.Context(), 2, between(50, 300), "peer")
	testkit.WantError(t, err, "damaged")
	wantHeld(t, b, 2, ledger.Span{First: 50, End: 101}, ledger.Span{First: 102, End: 300})
	testkit.Must(t, errors.Join(b.Close(), source.Close()))
}

func TestShedding(t *testing.T) {
	config := filled(t)
	records := map[entry.LedgerID]*metapb.Ledger{
		1: {State: metapb.LedgerState_LEDGER_STATE_OPEN, Fragments: []*metapb.Fragment{{Bookies: []string{"other"}}}},
		2: {State: metapb.LedgerState_LEDGER_STATE_CLOSED, Fragments: []*metapb.Fragment{{Bookies: []string{"other"}}}},
		3: {State: metapb.LedgerState_LEDGER_STATE_CLOSED, Fragments: []*metapb.Fragment{{Bookies: []string{"b"}}, {FirstEntry: 9, Bookies: []string{"other"}}}},
	}
	for id, record := range records {
		_, _, err := metastore.Ensure(t.Context(), config.KV, metastore.LedgerKey(id), record)
		testkit.Must(t, err)
	}
	stale, err := metastore.Get(t.Context(), config.KV, metastore.LedgerKey(2))
	testkit.Must(t, err)
	b := open(t, config)
	testkit.Must(t, b.Shed(t.Context(), []entry.LedgerID{1, 2, 3, 4}))

	// A repair that saw the copy before it went cannot name this bookie.
	_, err = metastore.Swap{Write: metastore.Put(metastore.LedgerKey(2), records[3]), Revision: stale.Revision}.Commit(t.Context(), config.KV)
	caller{t, b}.wantError("the stale change", err, metastore.ErrConflict)
	testkit.Must(t, caller{t, b}.add(entriesOf(2, 5, 2), true))
	for _, withIndex := range []bool{true, false, false} {
		c := caller{t, b}
		c.wantEntries(1, filledEntries)
		c.wantEntries(3, filledEntries)
		c.wantLimbo(2, 0)
		wantHeld(t, b, 2, ledger.Span{First: 5, End: 7})
		if testkit.Must(t, b.Close()); !withIndex {
			testkit.Must(t, os.RemoveAll(filepath.Join(config.Dir, "index")))
		}
		b = open(t, config)
	}
	testkit.Must(t, b.Close())
}
