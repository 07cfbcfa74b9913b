package delay

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/varve-io/varve/internal/entry"
)

const (
	// freshItems are kept as they are, and then packed into a run.
	freshItems = 4096
	// Runs are merged until they have maxRunBytes, which bounds the pause that a merge makes.
	maxRunBytes = 1 << 20
)

type item struct {
	tick int64
	n    entry.Number
}

func compare(a, b item) int { return cmp.Or(cmp.Compare(a.tick, b.tick), cmp.Compare(a.n, b.n)) }

// A run is items in order, about five bytes each: the uvarint rise in tick and the zigzag
// varint change in entry number since the item before, or since zero.
type run struct {
	head item
	rest []byte
}

var errMalformed = errors.New("the index of delayed messages is malformed")

// pack appends a run.
func pack(packed []byte, items iter.Seq[item]) []byte {
	var previous item
	for next := range items {
		packed = binary.AppendVarint(binary.AppendUvarint(packed, uint64(next.tick-previous.tick)), int64(next.n-previous.n))
		previous = next
	}
	return packed
}

// step moves the head on, and reports whether there was an item to move to.
func (r *run) step() bool {
	ticks, first := binary.Uvarint(r.rest)
	if first <= 0 {
		return false
	}
	numbers, second := binary.Varint(r.rest[first:])
	if second <= 0 {
		return false
	}
	r.head, r.rest = item{r.head.tick + int64(ticks), r.head.n + entry.Number(numbers)}, r.rest[first+second:]
	return true
}

// items leaves the run as it is.
func (r run) items(yield func(item) bool) {
	for more := true; more; {
		more = yield(r.head) && r.step()
	}
}

func merged(a, b run) iter.Seq[item] {
	return func(yield func(item) bool) {
		for {
			if compare(b.head, a.head) < 0 {
				a, b = b, a
			}
			if !yield(a.head) {
				return
			}
			if !a.step() {
				b.items(yield)
				return
			}
		}
	}
}

// queue gives items back in order of time.
type queue struct {
	fresh itemHeap
	runs  []run
}

func (q *queue) push(next item) {
	if heap.Push(&q.fresh, next); len(q.fresh) < freshItems {
		return
	}
	slices.SortFunc(q.fresh, compare)
	q.addRun(pack(nil, slices.Values(q.fresh)))
	q.fresh = nil
}

func (q *queue) addRun(packed []byte) {
	r := run{rest: packed}
	if !r.step() {
		return
	}
	for len(q.runs) > 0 {
		last := q.runs[len(q.runs)-1]
		both := len(last.rest) + len(r.rest)
		if len(last.rest) > 2*len(r.rest)+16 || both > maxRunBytes {
			break
		}
		q.runs, r = slices.Delete(q.runs, len(q.runs)-1, len(q.runs)), run{rest: pack(make([]byte, 0, both+both/4), merged(last, r))}
		r.step()
	}
	r.rest = slices.Clone(r.rest) // Without the room that appending left.
	q.runs = append(q.runs, r)
}

// first returns the earliest item, and where it is: a run's index, or -1 among the fresh.
func (q *queue) first() (earliest item, where int, found bool) {
	if found = len(q.fresh) > 0; found {
		earliest, where = q.fresh[0], -1
	}
	for i := range q.runs {
		if !found || compare(q.runs[i].head, earliest) < 0 {
			earliest, where, found = q.runs[i].head, i, true
		}
	}
	return earliest, where, found
}

// popIf removes the earliest item if it is wanted.
func (q *queue) popIf(wanted func(item) bool) (item, bool) {
	earliest, where, found := q.first()
	switch {
	case !found || !wanted(earliest):
		return item{}, false
	case where < 0:
		heap.Pop(&q.fresh)
	case !q.runs[where].step():
		q.runs = slices.Delete(q.runs, where, where+1)
	}
	return earliest, true
}

func (q *queue) packed() (runs [][]byte) {
	for _, r := range q.runs {
		runs = append(runs, append(pack(nil, slices.Values([]item{r.head})), r.rest...))
	}
	if len(q.fresh) > 0 {
		runs = append(runs, pack(nil, slices.Values(slices.SortedFunc(slices.Values(q.fresh), compare))))
	}
	return runs
}

type itemHeap []item

func (h itemHeap) Len() int           { return len(h) }
func (h itemHeap) Less(i, j int) bool { return compare(h[i], h[j]) < 0 }
func (h itemHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *itemHeap) Push(x any)        { *h = append(*h, x.(item)) }

func (h *itemHeap) Pop() any {
	if *h = (*h)[:len(*h)-1]; len(*h) == 0 {
		*h = nil
	}
	return nil
}
