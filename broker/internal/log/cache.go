package log

import (
	"container/list"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
)

// What the cache counts beyond payloads. An entry has its parsed envelope, and its buffer has room for the stored one.
const (
	blockOverheadBytes = 160
	entryOverheadBytes = 320
)

// Cache holds confirmed entries for all of a broker's logs, in whatever part of the
// budget writes and deliveries are not using. The oldest block goes first.
type Cache struct {
	budget *budget.Budget
	bytes  atomic.Int64 // Written under mu.

	mu    sync.Mutex
	byAge list.List // Of *block.
}

// shelf is one log's blocks, in order and with no overlap. The Cache's mutex guards it.
type shelf struct{ blocks []*block }

type block struct {
	entries []entry.Entry
	bytes   int64
	shelf   *shelf
	age     *list.Element
}

func (b *block) first() entry.Number { return b.entries[0].Number }
func (b *block) end() entry.Number   { return b.first() + entry.Number(len(b.entries)) }

// NewCache returns a cache that yields to the rest of the budget.
func NewCache(memory *budget.Budget) *Cache {
	c := &Cache{budget: memory}
	memory.OnShrink(c.yield)
	return c
}

// Bytes is what the cache holds.
func (c *Cache) Bytes() int64 { return c.bytes.Load() }

// search finds the first block that ends after n.
func (s *shelf) search(n entry.Number) int {
	return sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i].end() > n })
}

func (c *Cache) get(s *shelf, n entry.Number) []entry.Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := s.search(n); i < len(s.blocks) && s.blocks[i].first() <= n {
		return s.blocks[i].entries[n-s.blocks[i].first():]
	}
	return nil
}

// nextAfter is where the first block after n starts, or otherwise.
func (c *Cache) nextAfter(s *shelf, n, otherwise entry.Number) entry.Number {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := s.search(n); i < len(s.blocks) && s.blocks[i].first() > n {
		return s.blocks[i].first()
	}
	return otherwise
}

func (c *Cache) put(s *shelf, entries []entry.Entry) {
	b := &block{entries: entries, bytes: blockOverheadBytes, shelf: s}
	for i := range entries {
		b.bytes += entryOverheadBytes + int64(len(entries[i].Payload))
	}
	c.mu.Lock()
	if i := s.search(b.first()); i == len(s.blocks) || s.blocks[i].first() >= b.end() {
		s.blocks, b.age = slices.Insert(s.blocks, i, b), c.byAge.PushBack(b)
		c.bytes.Add(b.bytes)
	}
	c.mu.Unlock()
	c.yield()
}

func (c *Cache) holdsBefore(s *shelf, n entry.Number) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(s.blocks) > 0 && s.blocks[0].end() <= n
}

func (c *Cache) dropBefore(s *shelf, n entry.Number) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(s.blocks) > 0 && s.blocks[0].end() <= n {
		c.remove(s.blocks[0])
	}
}

func (c *Cache) yield() {
	if c.Bytes() <= c.budget.Spare() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.byAge.Len() > 0 && c.Bytes() > c.budget.Spare() {
		c.remove(c.byAge.Front().Value.(*block))
	}
}

func (c *Cache) remove(b *block) {
	s := b.shelf
	switch i := s.search(b.first()); {
	case len(s.blocks) == 1:
		s.blocks = nil
	case i == 0:
		s.blocks[0] = nil
		s.blocks = s.blocks[1:]
	default:
		s.blocks = slices.Delete(s.blocks, i, i+1)
	}
	c.byAge.Remove(b.age)
	c.bytes.Add(-b.bytes)
}
