package offload

import (
	"context"
	"unsafe"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// pieceOverheadBytes is what the cache counts for its own bookkeeping.
const pieceOverheadBytes = 512

// A Block in memory is about three times its size in an index.
func indexCost(object *metapb.Object) int64 { return pieceOverheadBytes + 3*object.GetTailBytes() }

func (b Block) cost() int64 {
	return pieceOverheadBytes + b.PlainBytes + int64(b.End-b.Start)*int64(unsafe.Sizeof(entry.Entry{}))
}

// Cached returns the whole block that holds an entry, if that is in memory.
func (t *Tier) Cached(object *metapb.Object, n entry.Number) []entry.Entry {
	if x := t.cache.get(piece{object.GetKey(), indexPiece}).index; x != nil {
		return t.cache.get(piece{object.GetKey(), x.blockOf(n)}).entries
	}
	return nil
}

// Read returns the whole block that holds an entry.
func (t *Tier) Read(ctx context.Context, object *metapb.Object, n entry.Number) ([]entry.Entry, error) {
	x, err := t.index(ctx, object)
	if err != nil {
		return nil, err
	}
	i := x.blockOf(n)
	block := t.await(ctx, object, i, x.Blocks[i].cost(), func(fresh *item) { t.fetchBlocks(object, x, []*item{fresh}) })
	return block.entries, block.err
}

// Landmark finds an entry from one on and before another, near the middle one, that the object's index describes. With these,
// a search comes down to one block before it reads any.
func (t *Tier) Landmark(ctx context.Context, object *metapb.Object, from, middle, to entry.Number) (found *entry.Entry, err error) {
	x, err := t.index(ctx, object)
	if err != nil {
		return nil, err
	}
	for i := x.blockOf(middle); i >= 0 && x.Blocks[i].End > from; i-- {
		if block := x.Blocks[i]; block.End <= to {
			return &entry.Entry{Number: block.End - 1, Envelope: block.Last}, nil
		}
	}
	return nil, nil
}

func (t *Tier) index(ctx context.Context, object *metapb.Object) (*Index, error) {
	found := t.await(ctx, object, indexPiece, indexCost(object), func(fresh *item) { t.fetchIndex(object, fresh) })
	return found.index, found.err
}

// await shares a fetch with whoever else wants the piece.
func (t *Tier) await(ctx context.Context, object *metapb.Object, block int, cost int64, fetch func(*item)) contents {
	p := piece{object.GetKey(), block}
	if cached := t.cache.get(p); cached.index != nil || cached.entries != nil {
		return cached
	}
	t.metrics.waits.Inc()
	found, fresh, err := t.cache.demand(ctx, p, t.rootOf(object.GetDestination()), cost)
	if err != nil {
		return contents{err: err}
	}
	if fresh {
		go fetch(found)
	}
	select {
	case <-found.ready:
		return found.contents
	case <-ctx.Done():
		return contents{err: context.Cause(ctx)}
	}
}

func (t *Tier) fetchIndex(object *metapb.Object, fresh *item) {
	var x *Index
	err := t.with(object, "read", func(store Store) (err error) {
		x, err = t.readIndex(t.work, store, object)
		return err
	})
	t.cache.fill(fresh, contents{index: x, err: t.countDamage(err)})
}

// fetchBlocks takes consecutive ones.
func (t *Tier) fetchBlocks(object *metapb.Object, x *Index, fresh []*item) {
	// Payloads are shared with sockets, so no buffer can be used twice.
	allocate := func(size int64) []byte { return make([]byte, size) }
	err := t.countDamage(t.with(object, "read", func(store Store) error {
		return untilWhole(func() error {
			return readBlocks(t.work, paced{store, &t.reading}, object.GetKey(), x, fresh[0].block, fresh[0].block+len(fresh), allocate, func(entries []entry.Entry) error {
				t.cache.fill(fresh[0], contents{entries: entries})
				fresh = fresh[1:]
				return nil
			})
		})
	}))
	for _, failed := range fresh {
		t.cache.fill(failed, contents{err: err})
	}
}
