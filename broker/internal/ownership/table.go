// Package ownership chooses which broker serves a topic, and keeps the topics that this
// one has loaded. A lease only suggests an owner: safety comes from the claim and the
// fencing with which every load takes a topic from whoever had it.
package ownership

import (
	"context"
	"errors"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/names"
)

// parallelCloses bounds the etcd transactions that one Close has under way.
const parallelCloses = 128

// ErrStopping means that the broker takes no more topics.
var ErrStopping = errors.New("the broker is shutting down")

// Topic is a loaded topic.
type Topic interface {
	Close(ctx context.Context) error
}

// Loader starts a load, and later calls done. If that succeeds, it calls onGone once
// the topic has ended. Neither callback blocks.
type Loader[T Topic] func(name names.Topic, onGone func(), done func(T, error))

// Table loads each topic once, however many ask for it. Idle topics leave by themselves.
type Table[T Topic] struct {
	load Loader[T]

	mu       sync.Mutex
	topics   map[names.Topic]*slot[T]
	stopping bool
}

type slot[T Topic] struct {
	loaded chan struct{} // Guards topic and err until closed.
	topic  T
	err    error
}

// NewTable returns an empty table.
func NewTable[T Topic](load Loader[T]) *Table[T] {
	return &Table[T]{load: load, topics: map[names.Topic]*slot[T]{}}
}

// Has reports whether a topic is loaded or loading.
func (t *Table[T]) Has(name names.Topic) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.topics[name] != nil
}

// Get returns a topic, loading it if need be. If ctx ends first, the load goes on.
func (t *Table[T]) Get(ctx context.Context, name names.Topic) (T, error) {
	t.mu.Lock()
	if t.stopping {
		t.mu.Unlock()
		var none T
		return none, ErrStopping
	}
	s, known := t.topics[name]
	if !known {
		s = &slot[T]{loaded: make(chan struct{})}
		t.topics[name] = s
	}
	t.mu.Unlock()

	if !known {
		t.load(name, func() { t.forget(name) }, func(topic T, err error) {
			if s.topic, s.err = topic, err; err != nil {
				t.forget(name)
			}
			close(s.loaded)
		})
	}
	return s.wait(ctx)
}

func (s *slot[T]) wait(ctx context.Context) (T, error) {
	select {
	case <-s.loaded:
	case <-ctx.Done():
	}
	// A topic that is there is returned even if ctx has ended, so that it can be closed.
	select {
	case <-s.loaded:
		return s.topic, s.err
	default:
		var none T
		return none, context.Cause(ctx)
	}
}

func (t *Table[T]) forget(name names.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.topics, name)
}

// Close refuses all further loads, and closes the topics that match. It reports the first failure.
func (t *Table[T]) Close(ctx context.Context, matches func(names.Topic) bool) error {
	t.mu.Lock()
	t.stopping = true
	slots := maps.Clone(t.topics)
	t.mu.Unlock()

	maps.DeleteFunc(slots, func(name names.Topic, _ *slot[T]) bool { return !matches(name) })
	var closes errgroup.Group
	closes.SetLimit(parallelCloses)
	for _, s := range slots {
		closes.Go(func() error {
			if topic, err := s.wait(ctx); err == nil {
				return topic.Close(ctx)
			}
			return nil // It never loaded, so there is nothing to close.
		})
	}
	return closes.Wait()
}
