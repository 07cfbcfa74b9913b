package server

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A process is at rest once it has allocated less than restingBytes a look, restingLooks times in a row.
	lookEvery    = time.Second
	restingBytes = 1 << 20
	restingLooks = 5
	// looksPerCollection paces collections for as long as that lasts.
	looksPerCollection = 600
	// It then returns memory that it is not using, if that is worth a collection: worthBytes, and a sixteenth of the rest.
	worthBytes = 48 << 20
	// With largeBytes of live heap, a collection takes most of a second.
	largeBytes = 256 << 20
)

// keepHeapFloor makes the collector pace itself as if the heap held bytes more, until
// the result is called. Messages stream through a heap that is otherwise small, and it
// would collect, return pages and fault them in again many times a second. The
// allocation is never touched, so it takes no real memory.
func keepHeapFloor(bytes int64) (release func()) {
	floor := make([]byte, min(bytes, 64<<20))
	return func() { runtime.KeepAlive(floor) }
}

// heapState is in bytes. held is what the heap could shrink from, live what the last collection kept, and total all that the runtime has of the system's.
type heapState struct{ allocated, held, live, total uint64 }

func readHeap() heapState {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) uint64 { return samples[i].Value.Uint64() }
	return heapState{allocated: value(0), held: value(1) + value(2), live: value(3), total: value(4) - value(5)}
}

// rest decides when a heap is trimmed. It does no I/O.
type rest struct {
	before heapState
	looks  int
	// stuck is what the last trim could not give back beyond the live heap.
	stuck uint64
}

func (r *rest) look(now heapState) (resting, trim bool) {
	if r.looks++; now.allocated-r.before.allocated >= restingBytes {
		r.looks = 0
	}
	r.before, resting = now, r.looks >= restingLooks
	// Only a collection finds what has been dropped since the last.
	return resting, resting && (now.held > now.live+r.stuck+max(worthBytes, now.live/16) || r.looks%looksPerCollection == 0)
}

func (r *rest) noteTrimmed(now heapState) { r.stuck = now.held - min(now.live, now.held) }

// tendHeap gives back what a busy spell has left, where Go by itself keeps twice the live heap for good.
// It also collects a large heap that is at rest less often than Go's every two minutes.
func tendHeap(ctx context.Context) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	var (
		r      rest
		resume func()
	)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		now := readHeap()
		resting, trim := r.look(now)
		if resume != nil && (!resting || trim || ctx.Err() != nil) {
			resume()
			resume = nil
		} else if resume == nil && resting && !trim && now.live > largeBytes && ctx.Err() == nil {
			resume = collectOnlyAt(now.total + now.live)
		}
		if trim {
			debug.FreeOSMemory()
			r.noteTrimmed(readHeap())
		}
	}
}

// collectOnlyAt leaves a limit that the operator has set as it is.
func collectOnlyAt(bytes uint64) (resume func()) {
	limit := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(limit, int64(bytes)))
	percent := debug.SetGCPercent(-1)
	return func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}
}
