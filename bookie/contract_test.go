package bookie_test

import (
	"bytes"
	"errors"
	"sync"
	"testing"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
)

// TestContract holds a bookie to the same promises called directly and over gRPC.
func TestContract(t *testing.T) {
	etcd := storetest.StartEtcd(t)
	for transport, reach := range map[string]func(testing.TB, ledger.Bookie) ledger.Bookie{
		"direct": func(_ testing.TB, b ledger.Bookie) ledger.Bookie { return b },
		"stream": storetest.OverStream,
	} {
		for name, check := range contract {
			t.Run(transport+"/"+name, func(t *testing.T) {
				b := open(t, newConfig(t, etcd))
				t.Cleanup(func() { testkit.Must(t, b.Close()) })
				check(caller{t, reach(t, b)})
			})
		}
	}
}

func (c caller) wantError(what string, err, want error) {
	c.Helper()
	if !errors.Is(err, want) {
		c.Fatalf("%s gives %v; want %v", what, err, want)
	}
}

var contract = map[string]func(caller){
	"interleaved ledgers read back": func(c caller) {
		var adds sync.WaitGroup
		for first := int64(0); first < 600; first += 3 {
			for id := range entry.LedgerID(5) {
				adds.Add(1)
				c.Add(entriesOf(id+1, first, 3), ledger.ForMessages, func(err error) {
					if err != nil {
						c.Error(err)
					}
					adds.Done()
				})
			}
		}
		adds.Wait()
		for id := range entry.LedgerID(5) {
			c.wantEntries(id+1, 600)
		}
	},

	"a read keeps within its bounds": func(c caller) {
		testkit.Must(c, c.add(entriesOf(1, 0, 50), false))
		for request, want := range map[ledger.ReadRequest]int{
			{Ledger: 1, First: 10, Last: 12, MaxBytes: 1 << 20}:                                 3,
			{Ledger: 1, First: 10, Last: 49, MaxBytes: 0}:                                       1,
			{Ledger: 1, First: 10, Last: 49, MaxBytes: len(dataOf(1, 10)) + len(dataOf(1, 11))}: 2,
			{Ledger: 1, First: 48, Last: 99, MaxBytes: 1 << 20}:                                 2,
		} {
			if entries, err := c.read(request); len(entries) != want || err != nil || entries[0].ID != request.First {
				c.Errorf("%+v gives %d entries, %v; want %d", request, len(entries), err, want)
			}
		}
	},

	"absence is explicit": func(c caller) {
		testkit.Must(c, c.add(append(entriesOf(1, 0, 2), entriesOf(1, 3, 2)...), false))
		if entries, err := c.read(from(1, 0)); len(entries) != 2 || err != nil {
			c.Fatalf("a read up to a gap gives %d entries, %v", len(entries), err)
		}
		for _, request := range []ledger.ReadRequest{from(1, 2), from(1, 5), from(2, 0)} {
			_, err := c.read(request)
			c.wantError("a missing entry", err, ledger.ErrNoEntry)
		}
	},

	"an entry may be written again": func(c caller) {
		testkit.Must(c, c.add(entriesOf(1, 0, 100), false))
		testkit.Must(c, c.add(entriesOf(1, 50, 1), true))
		testkit.Must(c, c.add(entriesOf(1, 90, 200), false))
		c.wantEntries(1, 290)
	},

	"the largest entry and the empty one": func(c caller) {
		for entryID, data := range [][]byte{bytes.Repeat([]byte{7}, ledger.MaxEntryBytes), nil} {
			e := ledger.Entry{Ledger: 1, ID: int64(entryID), LastConfirmed: ledger.None, Data: data}
			e.Seal()
			testkit.Must(c, c.add([]ledger.Entry{e}, false))
			if entries, err := c.read(from(1, e.ID)); err != nil || !bytes.Equal(entries[0].Data, data) {
				c.Fatalf("an entry of %d bytes does not read back: %v", len(data), err)
			}
		}
	},

	"a fence stops the writer and not recovery": func(c caller) {
		testkit.Must(c, c.add(entriesOf(1, 0, 3), false))
		testkit.Must(c, c.add(entriesOf(1, 3, 2), false))
		for range 2 {
			if lastConfirmed, err := c.fence(1); lastConfirmed != 2 || err != nil {
				c.Fatalf("the fence reports %d, %v; want 2", lastConfirmed, err)
			}
		}
		c.wantError("the writer's add", c.add(entriesOf(1, 5, 1), false), ledger.ErrFenced)
		for id, want := range map[entry.LedgerID]error{1: ledger.ErrFenced, 2: nil} {
			probed := make(chan error, 1)
			c.Probe(id, func(err error) { probed <- err })
			c.wantError("a probe", testkit.Receive(c, "the probe", probed), want)
		}
		testkit.Must(c, c.add(entriesOf(1, 5, 1), true))
		testkit.Must(c, c.add(entriesOf(2, 0, 1), false))
		c.wantEntries(1, 6)
	},

	"a ledger never seen can be fenced": func(c caller) {
		if lastConfirmed, err := c.fence(9); lastConfirmed != ledger.None || err != nil {
			c.Fatalf("the fence reports %d, %v", lastConfirmed, err)
		}
		c.wantError("a first add", c.add(entriesOf(9, 0, 1), false), ledger.ErrFenced)
	},

	"an entry is never both accepted and denied": func(c caller) {
		for id := entry.LedgerID(1); id <= 200; id++ {
			added := make(chan error, 1)
			add := func() { c.Add(entriesOf(id, 0, 1), ledger.ForMessages, func(err error) { added <- err }) }
			if id%2 == 0 {
				add()
			} else {
				go add()
			}
			request := from(id, 0)
			request.Fence = true
			_, readErr := c.read(request)
			if addErr := testkit.Receive(c, "the add", added); addErr != nil || readErr != nil {
				c.wantError("the add that the read missed", addErr, ledger.ErrFenced)
				c.wantError("the read of a refused add", readErr, ledger.ErrNoEntry)
			}
		}
	},

	"bad calls are refused and harm nothing": func(c caller) {
		damaged := entriesOf(1, 0, 1)
		damaged[0].Data[0] ^= 1
		oversize := ledger.Entry{Ledger: 1, LastConfirmed: ledger.None, Data: make([]byte, 2*ledger.MaxEntryBytes)}
		oversize.Seal()
		testkit.WantError(c, c.add(damaged, false), "arrived damaged")
		testkit.WantError(c, c.add([]ledger.Entry{oversize}, false), "at most")
		testkit.WantError(c, c.add(nil, false), "not 0")
		testkit.WantError(c, c.add(append(entriesOf(1, 0, 1), entriesOf(2, 0, 1)...), false), "impossible")
		_, err := c.fence(0)
		testkit.WantError(c, err, "no ledger 0")
		_, err = c.read(from(1, -1))
		testkit.WantError(c, err, "cannot read")
		_, err = c.read(from(1, 0))
		c.wantError("a refused entry", err, ledger.ErrNoEntry)
	},
}
