package log

import (
	"errors"
	"slices"
	"testing"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/testkit/frugal"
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

// A subscription that reads the compacted view is behind the log's start.
func TestALogThatIsTrimmedToNothingHasNoBytesFromAnywhere(t *testing.T) {
	end := point{entries: 3, messages: 3, bytes: 300}
	for name, links := range map[string][]link{"no ledger": nil, "an empty ledger": {{ledger: 8, start: end}}} {
		l := &Log{chain: chain{trimmed: link{ledger: 7, start: end}, links: links, end: end}}
		for n := range entry.Number(5) {
			if bytes := l.BytesFrom(n); bytes != 0 {
				t.Errorf("with %s, there are %d bytes from entry %d on", name, bytes, n)
			}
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

func storedLinks(ledgersAndEntries ...int64) (links []*metapb.Link) {
	for pair := range slices.Chunk(ledgersAndEntries, 2) {
		links = append(links, link{entry.LedgerID(pair[0]), point{entries: entry.Number(pair[1])}}.encode())
	}
	return links
}

func TestLinksOutOfOrderAreDamage(t *testing.T) {
	for _, links := range [][]*metapb.Link{storedLinks(3, 1), storedLinks(3, 0, 3, 2), storedLinks(3, 0, 2, 2), storedLinks(3, 0, 4, 5, 5, 4)} {
		if _, err := decodeChain(&metapb.Topic{Links: links}, nil); !errors.Is(err, ledger.ErrCorrupt) {
			t.Errorf("%v gives %v", links, err)
		}
	}
}

func FuzzChain(f *testing.F) {
	for _, start := range []*metapb.Link{nil, storedLinks(3, 2)[0]} {
		record, _ := (&metapb.Topic{Start: start, Links: storedLinks(7, 5, 8, 5, 9, 6)}).MarshalVT()
		page, _ := (&metapb.ChainPage{Links: storedLinks(3, 0, 4, 2)}).MarshalVT()
		f.Add(record, page)
	}
	f.Fuzz(func(t *testing.T, storedRecord, storedPage []byte) {
		var (
			record metapb.Topic
			page   metapb.ChainPage
			c      chain
			err    error
		)
		frugal.Check(t, len(storedRecord)+len(storedPage), 0, func() {
			if err = errors.Join(record.UnmarshalVT(storedRecord), page.UnmarshalVT(storedPage)); err == nil {
				c, err = decodeChain(&record, []*metapb.ChainPage{&page})
			}
		})
		if err != nil {
			return
		}
		again := &metapb.Topic{Start: c.trimmed.encode()}
		for i, l := range c.links {
			if again.Links = append(again.Links, l.encode()); i == len(c.links)-1 {
				break // Its end is the bookies' to say.
			}
			for _, n := range []entry.Number{l.start.entries, c.endOf(i).entries - 1} {
				if found, exact := c.find(c.idOf(n)); found != n || !exact || c.idOf(n).Ledger != l.ledger {
					t.Fatalf("entry %d of ledger %d has id %v, which finds %d", n, l.ledger, c.idOf(n), found)
				}
			}
		}
		if same, err := decodeChain(again, nil); err != nil || !slices.Equal(same.links, c.links) || same.end != c.end {
			t.Fatalf("%v comes back as %v: %v", c, same, err)
		}
	})
}
