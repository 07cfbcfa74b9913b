package stream

import (
	"context"
	"sync"
)

// sendQueue feeds a stream's one sender. Its users bound what they put in it.
type sendQueue[T any] struct {
	filled chan struct{}

	mu    sync.Mutex
	items []sized[T]
}

type sized[T any] struct {
	item  T
	bytes int
}

func newSendQueue[T any]() *sendQueue[T] { return &sendQueue[T]{filled: make(chan struct{}, 1)} }

func (q *sendQueue[T]) put(item T, bytes int) {
	q.mu.Lock()
	q.items = append(q.items, sized[T]{item, bytes})
	q.mu.Unlock()
	select {
	case q.filled <- struct{}{}:
	default:
	}
}

// take waits for items and returns one message's worth, or none once ctx ends.
func (q *sendQueue[T]) take(ctx context.Context) (group []T, bytes int) {
	for ctx.Err() == nil {
		q.mu.Lock()
		for len(q.items) > 0 && bytes < groupBytes {
			group, bytes = append(group, q.items[0].item), bytes+q.items[0].bytes
			q.items[0] = sized[T]{}
			q.items = q.items[1:]
		}
		q.mu.Unlock()
		if len(group) > 0 {
			return group, bytes
		}
		select {
		case <-q.filled:
		case <-ctx.Done():
		}
	}
	return nil, 0
}
