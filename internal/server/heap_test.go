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
