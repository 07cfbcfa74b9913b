package budget

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestWaitersAreServedInOrderAndAtAnySize(t *testing.T) {
	pool := NewPool(10)
	var served []string
	for _, request := range []struct {
		name  string
		bytes int64
	}{{"first", 10}, {"huge", 100}, {"small", 1}} {
		pool.AcquireThen(request.bytes, func() { served = append(served, request.name) })
	}
	for i, release := range []int64{10, 100, 1} {
		if want := []string{"first", "huge", "small"}[:i+1]; !slices.Equal(served, want) {
			t.Fatalf("served %v; want %v", served, want)
		}
		pool.Release(release)
	}
	if pool.Used() != 0 {
		t.Fatalf("%d bytes are still held", pool.Used())
	}
}

func TestCancelledWaiterHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(10)
		pool.Charge(10)
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- pool.Acquire(ctx, 5) }()
		synctest.Wait()
		cancel()
		if err := <-result; err == nil {
			t.Fatal("a full pool admitted a request")
		}
		if pool.Release(10); pool.Used() != 0 {
			t.Fatalf("%d bytes went to a waiter that had left", pool.Used())
		}
	})
}
