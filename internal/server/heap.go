package server

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A process is at rest if it allocates less than restingBytes between two looks.
	restEvery    = 5 * time.Second
	restingBytes = 4 << 20
	// It then returns memory that it is not using, once that is worth a collection: worthBytes, and an eighth of the rest.
	worthBytes = 48 << 20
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

func (h heapState) isWorthTrimming(before heapState) bool {
	return h.allocated-before.allocated < restingBytes && h.held > h.live+max(worthBytes, h.live/8)
}

// trimAtRest gives back what a busy spell has left. Go by itself keeps twice the live heap for good.
func trimAtRest(ctx context.Context) {
	ticker := time.NewTicker(restEvery)
	defer ticker.Stop()
	for before := readHeap(); ; before = readHeap() {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if readHeap().isWorthTrimming(before) {
			debug.FreeOSMemory()
		}
	}
}
