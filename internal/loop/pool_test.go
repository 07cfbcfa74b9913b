package loop

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestEachLoopOfAPoolRunsAloneAndInOrder(t *testing.T) {
	const loops, posts = 50, 2000
	pool := NewPool(t.Context())
	var all sync.WaitGroup
	all.Add(loops * posts)
	for range loops {
		l, ran := pool.NewSerial(), 0
		var inside atomic.Int32
		go func() {
			for i := range posts {
				l.Post(func() {
					if inside.Add(1) != 1 || ran != i {
						t.Errorf("post %d ran in place %d, or beside another", i, ran)
					}
					ran++
					inside.Add(-1)
					l.Post(all.Done)
				})
			}
		}()
	}
	all.Wait()
}

// The bubble fails if a worker outlives the work.
func TestLoopsThatBlockOrNeverRestHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, release := NewPool(t.Context()), make(chan struct{})
		for range 20 {
			pool.NewSerial().Post(func() { <-release })
			restless := pool.NewSerial()
			var again func()
			again = func() {
				select {
				case <-release:
				default:
					restless.Post(again)
				}
			}
			restless.Post(again)
		}
		pool.NewSerial().Post(func() { close(release) })
		<-release
	})
}

func BenchmarkPostToManyLoops(b *testing.B) {
	pool, loops := NewPool(b.Context()), make([]*Serial, 10_000)
	for i := range loops {
		loops[i] = pool.NewSerial()
	}
	var all sync.WaitGroup
	done := all.Done
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		all.Add(1)
		loops[i%len(loops)].Post(done)
	}
	all.Wait()
}
