package budget

import "testing"

func TestTheCacheHearsOfWhateverTakesItsRoom(t *testing.T) {
	b := New(800)
	heard := b.Spare()
	b.OnShrink(func() { heard = b.Spare() })
	for i, pool := range []*Pool{b.Writes, b.Lag, b.Deliveries, b.Held.pool, b.Opened, b.Moves} {
		if pool.Charge(1); heard != b.Limit()-int64(i+1) {
			t.Fatalf("after a charge to pool %d, the cache takes %d bytes for spare", i, heard)
		}
	}
}
