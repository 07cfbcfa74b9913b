package offload

import (
	"context"
	"sync"
)

const (
	// parallelUploads bounds the ledgers that are being uploaded or verified. One allowed destination, which may hang, gets half.
	parallelUploads = 8
	// busyAt is how many may wait for a destination before no topic is loaded for it.
	busyAt = 64
)

type turns struct {
	all chan struct{}

	mu     sync.Mutex
	queues map[Destination]*queue // By root, while anything is in them.
}

type queue struct {
	turns  chan struct{}
	length int
}

func (t *turns) join(root Destination, change int) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queues[root]
	if q == nil {
		q = &queue{turns: make(chan struct{}, parallelUploads/2)}
		t.queues[root] = q
	}
	if q.length += change; q.length == 0 {
		delete(t.queues, root)
	}
	return q
}

func (t *turns) take(ctx context.Context, root Destination, work func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	defer t.join(root, -1)
	for _, turn := range []chan struct{}{t.join(root, 1).turns, t.all} {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return work()
}

func (t *turns) total() (length float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, q := range t.queues {
		length += float64(q.length)
	}
	return length
}

// IsBusy reports whether more ledgers for a destination would only wait.
func (t *Tier) IsBusy(destination string) bool {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	q := t.turns.queues[t.rootOf(destination)]
	return q != nil && q.length >= busyAt
}
