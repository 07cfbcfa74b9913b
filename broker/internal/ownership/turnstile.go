package ownership

import (
	"sync"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

// InTurns lets so many loads run at once, in the order asked for. Thousands at once would all end late, and cost
// more. One that has taken longer than patience no longer counts, so those that are stuck hold up no others for long.
func InTurns[T Topic](load Loader[T], atOnce int, patience time.Duration) Loader[T] {
	gate := &turnstile{free: atOnce}
	return func(name names.Topic, while []metastore.Condition, onGone func(), done func(T, error)) {
		gate.enter(func() {
			leave := sync.OnceFunc(gate.leave)
			slow := time.AfterFunc(patience, leave)
			load(name, while, onGone, func(topic T, err error) {
				slow.Stop()
				leave()
				done(topic, err)
			})
		})
	}
}

// turnstile's queue has at most one place for each topic.
type turnstile struct {
	mu    sync.Mutex
	free  int
	queue []func()
}

func (t *turnstile) enter(start func()) {
	t.mu.Lock()
	if t.free == 0 {
		t.queue = append(t.queue, start)
		t.mu.Unlock()
		return
	}
	t.free--
	t.mu.Unlock()
	start()
}

func (t *turnstile) leave() {
	t.mu.Lock()
	if len(t.queue) == 0 {
		t.free, t.queue = t.free+1, nil
		t.mu.Unlock()
		return
	}
	start := t.queue[0]
	t.queue[0], t.queue = nil, t.queue[1:]
	t.mu.Unlock()
	start()
}
