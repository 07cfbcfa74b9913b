package bookie_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/storetest"
)

func newConfig(t *testing.T, etcd *storetest.Etcd) bookie.Config {
	return bookie.Config{ID: "b", ClusterID: testkit.ClusterID, KV: etcd.NewKV(), Dir: t.TempDir(), Logger: testkit.NewLog(t).Logger()}
}

func open(t *testing.T, config bookie.Config) *bookie.Bookie {
	t.Helper()
	b, err := bookie.Open(t.Context(), config)
	testkit.Must(t, err)
	return b
}

func dataOf(id entry.LedgerID, entryID int64) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "<%d:%d>", id, entryID), 1+int(entryID%7)*40)
}

func entriesOf(id entry.LedgerID, first, count int64) (entries []ledger.Entry) {
	for entryID := first; entryID < first+count; entryID++ {
		e := ledger.Entry{Ledger: id, ID: entryID, LastConfirmed: first - 1, LedgerBytes: entryID, Data: dataOf(id, entryID)}
		e.Seal()
		entries = append(entries, e)
	}
	return entries
}

// caller waits for each of a bookie's answers.
type caller struct {
	*testing.T
	ledger.Bookie
}

func (c caller) add(entries []ledger.Entry, recovery bool) error {
	result := make(chan error, 1)
	c.Add(entries, map[bool]ledger.Purpose{true: ledger.ForRecovery}[recovery], func(err error) { result <- err })
	return testkit.Receive(c.T, "an add", result)
}

func (c caller) fence(id entry.LedgerID) (lastConfirmed int64, err error) {
	result := make(chan error, 1)
	c.Fence(id, func(last int64, err error) { lastConfirmed = last; result <- err })
	err = testkit.Receive(c.T, "a fence", result)
	return lastConfirmed, err
}

func (c caller) read(request ledger.ReadRequest) (entries []ledger.Entry, err error) {
	result := make(chan error, 1)
	c.Read(request, func(found []ledger.Entry, err error) { entries = found; result <- err })
	err = testkit.Receive(c.T, "a read", result)
	return entries, err
}

func from(id entry.LedgerID, first int64) ledger.ReadRequest {
	return ledger.ReadRequest{Ledger: id, First: first, Last: math.MaxInt64, MaxBytes: 1 << 20}
}

// wantEntries checks that a ledger's first count entries read back whole.
func (c caller) wantEntries(id entry.LedgerID, count int64) {
	c.Helper()
	for next := int64(0); next < count; {
		entries, err := c.read(from(id, next))
		if err != nil || len(entries) == 0 {
			c.Fatalf("entry %d of ledger %d, which has %d: %v", next, id, count, err)
		}
		for _, e := range entries {
			if e.ID != next || !e.Intact() || !bytes.Equal(e.Data, dataOf(id, next)) {
				c.Fatalf("entry %d of ledger %d reads as %d: %.40q", next, id, e.ID, e.Data)
			}
			next++
		}
	}
}

// wantLimbo checks that an entry is not denied, and that its ledger's writer gets no ack.
func (c caller) wantLimbo(id entry.LedgerID, entryID int64) {
	c.Helper()
	_, err := c.read(from(id, entryID))
	c.wantError("a read of what may be lost", err, ledger.ErrLimbo)
	if err := c.add(entriesOf(id, entryID, 1), false); !errors.Is(err, ledger.ErrLimbo) && !errors.Is(err, ledger.ErrFenced) {
		c.Fatalf("the writer's add to ledger %d gives %v", id, err)
	}
}

func holdings(t *testing.T, of ledger.Custodian) map[entry.LedgerID]ledger.Holding {
	t.Helper()
	all := map[entry.LedgerID]ledger.Holding{}
	for next := entry.LedgerID(1); next != 0; {
		page, err := of.Inventory(t.Context(), next)
		testkit.Must(t, err)
		for _, h := range page.Holdings {
			all[h.Ledger] = h
		}
		next = page.Next
	}
	return all
}

// isDenial is true of the answers to a read of what was never stored, after a power cut.
func isDenial(err error) bool {
	return errors.Is(err, ledger.ErrNoEntry) || errors.Is(err, ledger.ErrTorn)
}
