package ownership

import (
	"sync"
	"time"
)

const (
	// parallelLoads run at once, in the order asked for. Thousands at once would all end late, and cost more.
	parallelLoads = 256
	// Each load that takes slowLoad lets in two more. So however many are stuck, the others wait only a few seconds.
	slowLoad = time.Second
)

// turns is under the table's mutex. Its queue has at most one place for each slot.
type turns[T Topic] struct {
	queue []*slot[T]
	// running leaves out those that are slow, and extra is the room that they have added.
	running, extra int
}

// admit needs the mutex.
func (t *Table[T]) admit() {
	for turns := &t.turns; len(turns.queue) > 0 && turns.running < parallelLoads+turns.extra; {
		s := turns.queue[0]
		if turns.queue[0], turns.queue = nil, turns.queue[1:]; s.queued != nil {
			turns.running++
			t.begin(s)
		}
	}
	if len(t.turns.queue) == 0 {
		t.turns.queue, t.turns.extra = nil, 0
	}
}

func (t *Table[T]) begin(s *slot[T]) {
	var once sync.Once
	leave := func(extra int) {
		once.Do(func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.turns.running, t.turns.extra = t.turns.running-1, t.turns.extra+extra
			t.admit()
		})
	}
	name, while, slow := s.queued.name, s.queued.while, time.AfterFunc(slowLoad, func() { leave(1) })
	s.queued = nil
	t.load(name, while, func() { t.forget(name) }, func(topic T, err error) {
		slow.Stop()
		leave(0)
		t.finish(name, s, topic, err)
	})
}

// withdraw fails a load that has not begun. It needs the mutex.
func (t *Table[T]) withdraw(s *slot[T], cause error) {
	if s.queued != nil {
		delete(t.topics, s.queued.name)
		s.queued, s.err = nil, cause
		close(s.loaded)
	}
}
