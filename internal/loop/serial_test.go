package loop

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPostsRunInOrder(t *testing.T) {
	l, ran := NewSerial(t.Context()), 0
	for i := range 10_000 {
		l.Post(func() {
			if ran != i {
				t.Errorf("post %d ran in place %d", i, ran)
			}
			ran++
		})
	}
	if total, _ := Await(t.Context(), l, func(done func(int, error)) { done(ran, nil) }); total != 10_000 {
		t.Fatalf("%d posts ran", total)
	}
}

func TestStoppedTimerDoesNotRunThoughItHasFired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, ran := NewSerial(t.Context()), make(chan string, 2)
		l.Post(func() {
			stopped := l.After(time.Second, func() { ran <- "stopped" })
			l.After(2*time.Second, func() { ran <- "kept" })
			time.Sleep(3 * time.Second)
			stopped.Stop()
		})
		if first := <-ran; first != "kept" {
			t.Fatalf("the %s timer ran", first)
		}
	})
}
