package server

import (
	"runtime/debug"
	"testing"
)

func TestARestFromCollectingKeepsTheOperatorsSettings(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(70))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(5 << 30))
	for asked, want := range map[uint64]int64{1 << 30: 1 << 30, 9 << 30: 5 << 30} {
		resume := collectOnlyAt(asked)
		if limit := debug.SetMemoryLimit(-1); limit != want {
			t.Errorf("asked for %d, the limit is %d", asked, limit)
		}
		if resume(); debug.SetGCPercent(70) != 70 || debug.SetMemoryLimit(-1) != 5<<30 {
			t.Error("they are not put back")
		}
	}
}

func TestAHeapIsTrimmedAtRestAndNotOverAndOver(t *testing.T) {
	var r rest
	heap := heapState{held: 2 << 30, live: 1 << 30}
	trims := func(looks int, allocating uint64) (count int) {
		for range looks {
			heap.allocated += allocating
			if _, trim := r.look(heap); trim {
				count, heap.held = count+1, heap.live+200<<20
				r.noteTrimmed(heap)
			}
		}
		return count
	}
	for _, step := range []struct {
		looks      int
		allocating uint64
		want       int
	}{{100, restingBytes, 0}, {restingLooks - 1, 0, 0}, {100, 0, 1}, {looksPerCollection, 0, 1}} {
		if got := trims(step.looks, step.allocating); got != step.want {
			t.Errorf("%+v gives %d trims", step, got)
		}
	}
}
