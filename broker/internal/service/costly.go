package service

import (
	"context"
	"sync"
	"time"
)

const (
	// cheapItems are few enough to list for every caller, who then sees its own changes.
	cheapItems = 2000
	// A longer list is made again once it is ten times as old as that took, and forgotten after costlyFor.
	costlyFor, costlyWithin = time.Minute, 30 * time.Second
)

// costly shares a list that takes long to make, so that making it never takes more than a tenth of the time. Its zero value is empty.
type costly[T any] struct {
	mu    sync.Mutex
	kept  *making[T]
	begun *making[T]
}

type making[T any] struct {
	// done guards the rest until it is closed.
	done  chan struct{}
	items []T
	err   error
	stale time.Time
}

// get gives a list that callers only read. It does not wait for a long one if there is an earlier one.
func (c *costly[T]) get(ctx context.Context, list func(context.Context) ([]T, error)) ([]T, error) {
	c.mu.Lock()
	wanted := c.kept
	if c.begun == nil && (c.kept == nil || time.Now().After(c.kept.stale)) {
		c.begun = &making[T]{done: make(chan struct{})}
		go c.make(c.begun, list)
	}
	if wanted == nil {
		wanted = c.begun
	}
	c.mu.Unlock()
	select {
	case <-wanted.done:
		return wanted.items, wanted.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (c *costly[T]) make(m *making[T], list func(context.Context) ([]T, error)) {
	ctx, cancel := context.WithTimeout(context.Background(), costlyWithin)
	defer cancel()
	began := time.Now()
	m.items, m.err = list(ctx)
	m.stale = began.Add(10 * time.Since(began))

	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(m.done)
	if c.begun, c.kept = nil, nil; m.err != nil || len(m.items) <= cheapItems {
		return
	}
	c.kept = m
	stale := m.stale // The timer must not keep the items.
	time.AfterFunc(max(costlyFor, time.Until(stale)), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.kept != nil && c.kept.stale.Equal(stale) {
			c.kept = nil
		}
	})
}
