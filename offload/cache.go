package offload

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/entry"
)

// staleAfter is how long what one reader may yet want is safe from another's reading ahead.
const staleAfter = 5 * time.Second

// piece names a block of an object, or its index.
type piece struct {
	key   string
	block int
}

const indexPiece = -1

// item is a piece that is being fetched, or has been.
type item struct {
	piece
	root  Destination
	bytes int64
	// The contents are set before ready is closed.
	ready chan struct{}
	contents

	// The cache's mutex guards these. place is nil until it is ready.
	place *list.Element
	used  time.Time
}

type contents struct {
	index   *Index
	entries []entry.Entry
	err     error
}

// cache holds pieces for all topics. It counts a piece from before it is asked for, so fetches are within its limit too.
type cache struct {
	limit int64

	mu    sync.Mutex
	used  int64
	items map[piece]*item
	order list.List // Of the *item that are ready; the first goes first.
	// fetching counts the items that are not ready, by their root.
	fetching map[Destination]int
	// landed is closed when a fetch ends, which may make room.
	landed chan struct{}
}

func newCache(limit int64) *cache {
	return &cache{limit: limit, items: map[piece]*item{}, fetching: map[Destination]int{}, landed: make(chan struct{})}
}

func (c *cache) bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

// get returns nothing unless the piece is ready.
func (c *cache) get(p piece) contents {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.items[p]
	if found == nil || found.place == nil {
		return contents{}
	}
	found.used = time.Now()
	c.order.MoveToBack(found.place)
	return found.contents
}

func (c *cache) has(p piece) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.items[p] != nil
}

// pass makes a piece the first to go.
func (c *cache) pass(p piece) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found := c.items[p]; found != nil && found.place != nil {
		found.used = time.Time{}
		c.order.MoveToFront(found.place)
	}
}

// demand waits for room. If the item is fresh, the caller must fill it.
func (c *cache) demand(ctx context.Context, p piece, root Destination, bytes int64) (found *item, fresh bool, err error) {
	for {
		c.mu.Lock()
		if found = c.items[p]; found == nil {
			found, fresh = c.admit(p, root, bytes, 0), true
		}
		landed := c.landed
		if c.mu.Unlock(); found != nil {
			return found, fresh, nil
		}
		select {
		case <-landed:
			fresh = false
		case <-ctx.Done():
			return nil, false, context.Cause(ctx)
		}
	}
}

// offer returns an item that the caller must fill, or nil if there is one already or no room to spare.
func (c *cache) offer(p piece, root Destination, bytes int64) *item {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.items[p] != nil {
		return nil
	}
	return c.admit(p, root, bytes, staleAfter)
}

// admit goes over the limit for a reader whose root has no fetch under way, so that one which hangs stops no other.
func (c *cache) admit(p piece, root Destination, bytes int64, unusedFor time.Duration) *item {
	for c.used+bytes > c.limit {
		first := c.order.Front()
		if first == nil && unusedFor == 0 && c.fetching[root] == 0 {
			break
		} else if first == nil || time.Since(first.Value.(*item).used) < unusedFor {
			return nil
		}
		c.drop(c.order.Remove(first).(*item))
	}
	admitted := &item{piece: p, root: root, bytes: bytes, ready: make(chan struct{})}
	c.items[p], c.used = admitted, c.used+bytes
	c.fetching[root]++
	return admitted
}

func (c *cache) drop(gone *item) {
	delete(c.items, gone.piece)
	c.used -= gone.bytes
}

// fill keeps no failure: the next reader asks again.
func (c *cache) fill(fresh *item, with contents) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fetching[fresh.root]--
	if fresh.contents = with; with.err != nil {
		c.drop(fresh)
	} else {
		fresh.place, fresh.used = c.order.PushBack(fresh), time.Now()
	}
	close(fresh.ready)
	close(c.landed)
	c.landed = make(chan struct{})
}
