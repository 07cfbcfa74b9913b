package offload

import (
	"iter"
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
)

const (
	// maxTrails bounds the places in one topic from which blocks are read ahead.
	maxTrails = 16
	// requestBytes is how much one request reads ahead. Stores charge by the request.
	requestBytes = 8 << 20
	// maxAheadBytes keeps 1 GB/s going against 30 ms for each request.
	maxAheadBytes = 32 << 20
)

// Trails is where a topic's readers have lately been, the latest last. It is not safe for concurrent use.
type Trails []trail

type trail struct {
	in  *metapb.Object
	end entry.Number // Of the block last read.
	// steps counts the blocks that were read in a row before it.
	steps int
}

// Follow notes that a reader has a block of an object, and reads ahead of it: nothing for its first two blocks, so that a seek
// stays cheap, and then twice as far with each. later gives the objects that come next. It does not block.
func (t *Tier) Follow(trails *Trails, object *metapb.Object, block []entry.Entry, later iter.Seq[*metapb.Object]) {
	start := block[0].Number
	next := trail{in: object, end: start + entry.Number(len(block))}
	if slices.ContainsFunc(*trails, func(known trail) bool { return known.end == next.end }) {
		return
	}
	if i := slices.IndexFunc(*trails, func(known trail) bool { return known.end == start }); i >= 0 {
		before := (*trails)[i]
		if x := t.cache.get(piece{before.in.GetKey(), indexPiece}).index; x != nil {
			t.cache.pass(piece{before.in.GetKey(), x.blockOf(start - 1)})
		}
		if before.in.GetKey() != object.GetKey() {
			t.cache.pass(piece{before.in.GetKey(), indexPiece})
		}
		next.steps, *trails = before.steps+1, slices.Delete(*trails, i, i+1)
	}
	*trails = append((*trails)[max(len(*trails)-maxTrails+1, 0):], next)
	if next.steps < 2 {
		return
	}
	bytes := min(blockBytes<<min(next.steps, 10), maxAheadBytes, t.cache.limit*2/3)
	bytes -= t.readAhead(object, next.end, bytes)
	for object := range later {
		if bytes <= 0 {
			break
		}
		bytes -= t.readAhead(object, entry.Number(object.GetEntriesBefore()), bytes)
	}
}

// readAhead sees to it that about so many bytes of an object, from an entry on, are cached or on their way, as
// far as there is room to spare. It returns how many of them the object has.
func (t *Tier) readAhead(object *metapb.Object, from entry.Number, bytes int64) (covered int64) {
	x := t.cache.get(piece{object.GetKey(), indexPiece}).index
	if x == nil {
		if fresh := t.cache.offer(piece{object.GetKey(), indexPiece}, t.rootOf(object.GetDestination()), indexCost(object)); fresh != nil {
			go func() {
				if t.fetchIndex(object, fresh); fresh.err == nil {
					t.readBlocksAhead(object, fresh.index, from, bytes)
				}
			}()
		}
		return object.GetBytes()
	}
	return t.readBlocksAhead(object, x, from, bytes)
}

func (t *Tier) readBlocksAhead(object *metapb.Object, x *Index, from entry.Number, bytes int64) (covered int64) {
	request, root := min(requestBytes, bytes/2), t.rootOf(object.GetDestination())
	for i := x.blockOf(from); i < len(x.Blocks) && covered < bytes; {
		if t.cache.has(piece{object.GetKey(), i}) {
			covered, i = covered+x.Blocks[i].cost(), i+1
			continue
		}
		// The far end waits until there is a whole request's worth.
		if covered+request > bytes {
			return bytes
		}
		var fresh []*item
		for until := covered + request; i < len(x.Blocks) && covered < until; i++ {
			offered := t.cache.offer(piece{object.GetKey(), i}, root, x.Blocks[i].cost())
			if offered == nil {
				break
			}
			fresh, covered = append(fresh, offered), covered+offered.bytes
		}
		if len(fresh) == 0 {
			return bytes
		}
		go t.fetchBlocks(object, x, fresh)
	}
	return covered
}
