package sim

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing/synctest"
	"time"
)

// bubble lets code that blocks, starts goroutines and reads the time take part in a schedule that still replays.
//
// It runs under testing/synctest, whose clock it moves. After each event it waits until every goroutine is blocked.
// What they have asked of the world meanwhile is put in an order that does not depend on which ran first,
// and each answer is an event of its own. A nil bubble has no goroutines, and does everything at once.
type bubble struct {
	alarm   *time.Timer
	arrived chan struct{}
	// running counts the tasks that were spawned and have not ended.
	tasks, running int

	mu    sync.Mutex
	inbox []request
}

// origin tells apart the requests that may be made at the same time. Those with the same one keep their order.
type origin struct {
	task      int
	who, what string
	number    int64
}

type request struct {
	origin
	run func()
}

func newBubble() *bubble {
	return &bubble{alarm: time.NewTimer(0), arrived: make(chan struct{}, 1)}
}

// hand is how any goroutine changes the world. run must not wake another.
func (b *bubble) hand(from origin, run func()) {
	if b == nil {
		run()
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inbox = append(b.inbox, request{from, run})
	select {
	case b.arrived <- struct{}{}:
	default:
	}
}

func (b *bubble) take() (requests []request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests, b.inbox = b.inbox, nil
	return requests
}

func (b *bubble) settle() {
	if b == nil {
		return
	}
	synctest.Wait()
	for requests := b.take(); len(requests) > 0; requests = b.take() {
		slices.SortStableFunc(requests, func(x, y request) int {
			return cmp.Or(cmp.Compare(x.task, y.task), cmp.Compare(x.who, y.who), cmp.Compare(x.what, y.what), cmp.Compare(x.number, y.number))
		})
		for _, r := range requests {
			r.run()
		}
	}
}

// sleep ends early if a goroutine's own timer leads it to ask for something. It returns the time.
func (b *bubble) sleep(now, until time.Duration) time.Duration {
	if b == nil {
		return until
	}
	select {
	case <-b.arrived:
	default:
	}
	b.alarm.Reset(until - now)
	select {
	case <-b.alarm.C:
	case <-b.arrived:
	}
	return time.Since(epoch)
}

type taskKey struct{}

// newTask marks a context as that of work which may block.
func (b *bubble) newTask(ctx context.Context) context.Context {
	b.tasks++
	return context.WithValue(ctx, taskKey{}, b.tasks)
}

func taskOf(ctx context.Context) int {
	task, _ := ctx.Value(taskKey{}).(int)
	return task
}

// ask blocks until the world answers. The answer must be the last thing that its event does.
func ask[T any](ctx context.Context, b *bubble, from origin, start func(answer func(T, error))) (none T, _ error) {
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	type outcome struct {
		result T
		err    error
	}
	answered := make(chan outcome, 1)
	from.task = taskOf(ctx)
	b.hand(from, func() { start(func(result T, err error) { answered <- outcome{result, err} }) })
	select {
	case o := <-answered:
		return o.result, o.err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// spawn starts work in an event of its own, and does then as a request.
func (c *clock) spawn(ctx context.Context, work func(context.Context), then func()) {
	ctx = c.bubble.newTask(ctx)
	c.bubble.running++
	c.after(0, func() {
		go func() {
			work(ctx)
			c.bubble.hand(origin{task: taskOf(ctx)}, func() {
				c.bubble.running--
				then()
			})
		}()
	})
}

// pause lets time pass for a client. From then until it next blocks, it has the world to itself.
func (c *clock) pause(ctx context.Context, d time.Duration) {
	// One whose time is up would otherwise run beside the others.
	_, _ = ask(context.WithoutCancel(ctx), c.bubble, origin{}, func(answer func(any, error)) { c.after(d, func() { answer(nil, nil) }) })
}
