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

// heapState is in bytes. held is all that the heap has of the operating system's, and live what the last collection kept.
type heapState struct{ allocated, held, live uint64 }

func readHeap() heapState {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	return heapState{allocated: samples[0].Value.Uint64(), held: samples[1].Value.Uint64() + samples[2].Value.Uint64(), live: samples[3].Value.Uint64()}
}

// tendHeap gives back what a busy spell has left, where Go by itself keeps twice the live heap for good.
// It also spares a large heap that is at rest the collection which Go makes every two minutes.
func tendHeap(ctx context.Context) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	var resume func()
	for before, looks := readHeap(), 0; ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		now := readHeap()
		if looks++; now.allocated-before.allocated >= restingBytes || ctx.Err() != nil {
			looks = 0
		}
		switch before = now; {
		case looks == 0 && resume != nil:
			resume()
			resume = nil
		case looks < restingLooks:
		case now.held > now.live+max(worthBytes, now.live/16):
			debug.FreeOSMemory()
		case resume == nil && now.live > largeBytes:
			resume = collectOnlyAt(3 * now.live)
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
