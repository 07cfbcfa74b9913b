package offload

import (
	"testing"
	"time"
)

func TestTransfersYieldOnlyToPublishingAndAlwaysOutrunIt(t *testing.T) {
	const rate, megabyte = 10 << 20, 1 << 20
	for publishing, want := range map[float64]float64{0: 1000, 0.01: 10, 100: 310} {
		began := time.Unix(1000, 0)
		now, moved := began, 0
		p := &pacer{rate: rate, published: func() int64 { return 5 + int64(now.Sub(began).Seconds()*publishing*megabyte) }}
		// Left alone, it moves a megabyte each millisecond.
		for ; now.Sub(began) < 100*time.Second; moved++ {
			now = now.Add(max(p.delay(megabyte, now), time.Millisecond))
		}
		if got := float64(moved) / 100; got < want*0.97 || got > want*1.03 {
			t.Errorf("beside %v MiB/s it moves %v; want %v", publishing, got, want)
		}
	}
}
