// Package ownership chooses which broker serves a topic, and keeps the topics that this
// one has loaded. A lease only suggests an owner: safety comes from the claim and the
// fencing with which every load takes a topic from whoever had it.
package ownership

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

const (
	// parallelCloses bounds the etcd transactions that closing one range has under way.
	parallelCloses = 128
	// arrivalTimeout is how long a handover waits for clients that are attaching.
	arrivalTimeout = 2 * time.Second
	// closeTimeout is how long a bundle's topics have to close before they are left to recovery.
	closeTimeout = 15 * time.Second
)

// ErrStopping means that the broker takes no more topics.
var ErrStopping = errors.New("the broker is shutting down")

// Topic is a loaded topic. Only Close blocks.
type Topic interface {
	Close(ctx context.Context, heir string) error
	Abandon()
	Verify()
	TakeWork() int64
}

// Loader starts a load, and later calls done. If that succeeds, it calls onGone once
// the topic has ended. It does not block, and calls neither before it returns.
type Loader[T Topic] func(name names.Topic, while []metastore.Condition, onGone func(), done func(T, error))

// Table loads each topic once, however many ask for it. Idle topics leave by themselves.
// It implements Topics.
type Table[T Topic] struct {
	load   Loader[T]
	logger *slog.Logger
	served atomic.Bool
	// stirred means that a topic has come, gone or had traffic since IsStill was last called.
	stirred atomic.Bool

	mu       sync.Mutex
	topics   map[names.Topic]*slot[T]
	arrivals map[chan struct{}]place
	turns    turns[T]
	stopping bool
}

type slot[T Topic] struct {
	place  place
	loaded chan struct{} // Guards topic and err until closed.
	topic  T
	err    error
	// Under the table's mutex.
	serving, abandoned bool
	queued             *queuedLoad // Nil once its load has begun.
}

type queuedLoad struct {
	name  names.Topic
	while []metastore.Condition
}

// NewTable returns an empty table.
func NewTable[T Topic](load Loader[T], logger *slog.Logger) *Table[T] {
	return &Table[T]{load: load, logger: logger, topics: map[names.Topic]*slot[T]{}, arrivals: map[chan struct{}]place{}}
}

func (t *Table[T]) find(name names.Topic) *slot[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.topics[name]
}

// Has reports whether a topic is loaded or loading.
func (t *Table[T]) Has(name names.Topic) bool { return t.find(name) != nil }

// Get returns a topic, loading it if the locator grants it. If ctx ends first, the load goes on.
func (t *Table[T]) Get(ctx context.Context, name names.Topic, locator Locator) (T, error) {
	if s := t.find(name); s != nil {
		return s.wait(ctx)
	}
	started := make(chan *slot[T], 1)
	if err := locator.Grant(ctx, name, func(while []metastore.Condition) { started <- t.start(name, while) }); err != nil {
		var none T
		return none, err
	}
	return (<-started).wait(ctx)
}

func (t *Table[T]) start(name names.Topic, while []metastore.Condition) *slot[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.topics[name]; s != nil {
		return s
	}
	s := &slot[T]{place: placeOf(name), loaded: make(chan struct{})}
	if t.stopping {
		s.err = ErrStopping
		close(s.loaded)
		return s
	}
	t.topics[name] = s
	s.queued, t.turns.queue = &queuedLoad{name, while}, append(t.turns.queue, s)
	t.admit()
	return s
}

func (t *Table[T]) finish(name names.Topic, s *slot[T], topic T, err error) {
	defer close(s.loaded)
	if s.topic, s.err = topic, err; err != nil {
		t.forget(name)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Stir()
	if s.serving = true; s.abandoned {
		topic.Abandon()
	}
}

func (s *slot[T]) wait(ctx context.Context) (T, error) {
	select {
	case <-s.loaded:
		return s.topic, s.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}

func (t *Table[T]) forget(name names.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.topics, name)
	t.Stir()
}

func (t *Table[T]) each(visit func(names.Topic, *slot[T])) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, s := range t.topics {
		visit(name, s)
	}
}

// Stir is for a topic to call at its first traffic since TakeWork.
func (t *Table[T]) Stir() { t.stirred.Store(true) }

// IsStill implements Topics.
func (t *Table[T]) IsStill() bool { return !t.stirred.Swap(false) }

// TakeWork implements Topics.
func (t *Table[T]) TakeWork() map[names.Topic]int64 {
	work := map[names.Topic]int64{}
	t.each(func(name names.Topic, s *slot[T]) {
		if s.serving {
			work[name] = s.topic.TakeWork()
		}
	})
	return work
}

// Verify implements Topics.
func (t *Table[T]) Verify() { t.Each(T.Verify) }

// Each visits the topics that have loaded. visit must not block.
func (t *Table[T]) Each(visit func(T)) {
	t.each(func(_ names.Topic, s *slot[T]) {
		if s.serving {
			visit(s.topic)
		}
	})
}

// Abandon implements Topics.
func (t *Table[T]) Abandon(in Range) {
	t.each(func(_ names.Topic, s *slot[T]) {
		if in.holds(s.place) {
			t.withdraw(s, ErrNotOwner)
			s.abandon()
		}
	})
}

func (s *slot[T]) abandon() {
	if s.abandoned = true; s.serving {
		s.topic.Abandon()
	}
}

// NoteClient says that a producer or a consumer has reached this broker.
func (t *Table[T]) NoteClient() { t.served.Store(true) }

// Served implements Topics.
func (t *Table[T]) Served() bool { return t.served.Load() }

// Arrive notes that a request needs a topic, until attached is called.
func (t *Table[T]) Arrive(name names.Topic) (attached func()) {
	over := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.arrivals[over] = placeOf(name)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.arrivals, over)
		close(over)
	}
}

// AwaitArrivals implements Topics.
func (t *Table[T]) AwaitArrivals(in Range, done func()) {
	t.mu.Lock()
	arrivals := maps.Clone(t.arrivals)
	t.mu.Unlock()
	maps.DeleteFunc(arrivals, func(_ chan struct{}, p place) bool { return !in.holds(p) })
	go func() {
		defer done()
		timeout := time.After(arrivalTimeout)
		for over := range arrivals {
			select {
			case <-over:
			case <-timeout:
				return
			}
		}
	}()
}

// Close implements Topics.
func (t *Table[T]) Close(in Range, heir string, done func()) {
	slots := t.toClose(in.holds, ErrNotOwner)
	go func() {
		defer done()
		if err := t.closeInTime(context.Background(), slots, heir); err != nil {
			t.logger.Warn("leaving a topic for its next owner to recover", "error", err)
		}
	}()
}

// Unload closes one topic, if it is there. It goes on if ctx ends.
func (t *Table[T]) Unload(ctx context.Context, name names.Topic) error {
	if s := t.find(name); s != nil {
		return t.closeInTime(context.WithoutCancel(ctx), []*slot[T]{s}, "")
	}
	return nil
}

func (t *Table[T]) closeInTime(ctx context.Context, slots []*slot[T], heir string) error {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	return t.closeAll(ctx, slots, heir)
}

// Shut refuses all further loads, and closes every topic. It reports the first failure.
func (t *Table[T]) Shut(ctx context.Context) error {
	t.mu.Lock()
	t.stopping = true
	t.mu.Unlock()
	return t.closeAll(ctx, t.toClose(func(place) bool { return true }, ErrStopping), "")
}

// toClose fails the loads among them that have not begun.
func (t *Table[T]) toClose(matches func(place) bool, cause error) (slots []*slot[T]) {
	t.each(func(_ names.Topic, s *slot[T]) {
		if matches(s.place) {
			t.withdraw(s, cause)
			slots = append(slots, s)
		}
	})
	return slots
}

func (t *Table[T]) closeAll(ctx context.Context, slots []*slot[T], heir string) error {
	var closes errgroup.Group
	closes.SetLimit(parallelCloses)
	for _, s := range slots {
		closes.Go(func() error {
			_, _ = s.wait(ctx) // One that does not load has nothing to close.
			t.mu.Lock()
			serving := s.serving
			s.abandoned = true // In case it is still loading.
			t.mu.Unlock()
			if !serving {
				return nil
			}
			return s.topic.Close(ctx, heir)
		})
	}
	return closes.Wait()
}
