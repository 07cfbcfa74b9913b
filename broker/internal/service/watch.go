package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

const (
	// A namespace is listed again no sooner than this, nor for more than a tenth of the time.
	relistAfter = 100 * time.Millisecond
	// relistEvery bounds how long a watch that has silently stopped can mislead.
	relistEvery = 30 * time.Second
)

// watchHub lists each namespace once, however many watch it.
type watchHub struct {
	mu         sync.Mutex
	namespaces map[string]*namespaceWatch
}

type namespaceWatch struct {
	stop     context.CancelFunc
	watchers map[chan []names.Topic]bool
	latest   []names.Topic
	listed   bool
}

// WatchTopics sends a namespace's persistent topics, as ListTopics gives them, at first and after
// they change, until ctx ends. A receiver that is slow gets only the latest. It must not change them.
func (s *Service) WatchTopics(ctx context.Context, _ Principal, namespacePath string) (<-chan []names.Topic, error) {
	if err := s.checkNamespace(ctx, namespacePath); err != nil {
		return nil, err
	}
	hub, lists := &s.watches, make(chan []names.Topic, 1)
	hub.mu.Lock()
	defer hub.mu.Unlock()
	w := hub.namespaces[namespacePath]
	if w == nil {
		following, stop := context.WithCancel(context.Background())
		w = &namespaceWatch{stop: stop, watchers: map[chan []names.Topic]bool{}}
		if hub.namespaces == nil {
			hub.namespaces = map[string]*namespaceWatch{}
		}
		hub.namespaces[namespacePath] = w
		go s.followTopics(following, namespacePath, w)
	}
	if w.watchers[lists] = true; w.listed {
		lists <- w.latest
	}
	context.AfterFunc(ctx, func() {
		hub.mu.Lock()
		defer hub.mu.Unlock()
		if delete(w.watchers, lists); len(w.watchers) == 0 {
			w.stop()
			delete(hub.namespaces, namespacePath)
		}
	})
	return lists, nil
}

func (s *Service) followTopics(ctx context.Context, namespacePath string, w *namespaceWatch) {
	changed := make(chan struct{}, 1)
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	s.config.KV.Watch(ctx, string(metastore.TopicsOf(namespacePath, false)), signal)
	for ctx.Err() == nil {
		started := time.Now()
		if topics, err := s.ListTopics(ctx, Principal{}, namespacePath, false); err != nil {
			signal()
		} else {
			s.watches.publish(w, topics)
		}
		metastore.Sleep(ctx, min(max(relistAfter, 9*time.Since(started)), relistEvery))
		select {
		case <-changed:
		case <-time.After(relistEvery):
		case <-ctx.Done():
		}
	}
}

func (h *watchHub) publish(w *namespaceWatch, topics []names.Topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.listed && slices.Equal(w.latest, topics) {
		return
	}
	w.latest, w.listed = topics, true
	for lists := range maps.Keys(w.watchers) {
		select {
		case <-lists:
		default:
		}
		lists <- topics
	}
}
