package log

import (
	"testing"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
)

func TestFindClampsToTheChain(t *testing.T) {
	var c chain
	for _, next := range []link{{3, point{entries: 0}}, {4, point{entries: 2}}, {7, point{entries: 2}}, {9, point{entries: 5}}} {
		c.extend(next)
	}
	for _, want := range []struct {
		ledger entry.LedgerID
		entry  int64
		number entry.Number
		exact  bool
	}{
		{-1, -1, 0, false}, {3, 0, 0, true}, {3, 1, 1, true}, {3, 2, 2, false}, {4, 0, 2, false},
		{7, -1, 2, false}, {7, 2, 4, true}, {9, 0, 5, false}, {1<<63 - 1, 1<<63 - 1, 5, false},
	} {
		id := entry.ID{Ledger: want.ledger, Entry: want.entry}
		if n, exact := c.find(id); n != want.number || exact != want.exact || exact && c.idOf(n) != id {
			t.Errorf("find(%v) = %d, %v; want %d, %v", id, n, exact, want.number, want.exact)
		}
	}
}

func TestCacheYieldsToWritesOldestFirst(t *testing.T) {
	const blockBytes = 10_000
	memory := budget.New(10 * blockBytes)
	cache, shelves := NewCache(memory), [2]shelf{}
	payload := make([]byte, blockBytes-blockOverheadBytes-entryOverheadBytes)
	for n := range entry.Number(12) {
		cache.put(&shelves[n%2], []entry.Entry{{Number: n, Payload: payload}})
	}
	wantFrom := func(first entry.Number) {
		t.Helper()
		for n := range entry.Number(12) {
			if cached := len(cache.get(&shelves[n%2], n)) > 0; cached != (n >= first) {
				t.Fatalf("entry %d cached: %v; want those from %d", n, cached, first)
			}
		}
		if want := int64(12-first) * blockBytes; cache.Bytes() != want {
			t.Fatalf("the cache counts %d bytes; want %d", cache.Bytes(), want)
		}
	}
	wantFrom(2)
	memory.Writes.TryAcquire(4 * blockBytes)
	wantFrom(6)
	cache.dropBefore(&shelves[0], 12)
	cache.dropBefore(&shelves[1], 12)
	wantFrom(12)
}
