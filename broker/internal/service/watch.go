package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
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
	namespaces map[policy.Target]*namespaceWatch
}

type namespaceWatch struct {
	stop     context.CancelFunc
	watchers map[chan []names.Topic]Principal
	latest   []names.Topic
	listed   bool
}

// WatchTopics sends a namespace's persistent topics, as ListTopics gives them, at first and after
// they change, until ctx ends. A receiver that is slow gets only the latest. It must not change them.
// The channel is closed if the caller loses its permission.
func (s *Service) WatchTopics(ctx context.Context, who Principal, namespace policy.Target) (<-chan []names.Topic, error) {
	if err := s.allow(ctx, who, Look, namespace); err != nil {
		return nil, err
	}
	hub, lists := &s.watches, make(chan []names.Topic, 1)
	hub.mu.Lock()
	defer hub.mu.Unlock()
	// ScopesChanged may have come and gone since.
	if err := s.judge(who, Request{Action: Look, Target: namespace}); err != nil {
		return nil, err
	}
	w := hub.namespaces[namespace]
	if w == nil {
		following, stop := context.WithCancel(context.Background())
		w = &namespaceWatch{stop: stop, watchers: map[chan []names.Topic]Principal{}}
		if hub.namespaces == nil {
			hub.namespaces = map[policy.Target]*namespaceWatch{}
		}
		hub.namespaces[namespace] = w
		go s.followTopics(following, namespace, w)
	}
	if w.watchers[lists] = who; w.listed {
		lists <- w.latest
	}
	context.AfterFunc(ctx, func() {
		hub.mu.Lock()
		defer hub.mu.Unlock()
		if delete(w.watchers, lists); len(w.watchers) == 0 && hub.namespaces[namespace] == w {
			w.stop()
			delete(hub.namespaces, namespace)
		}
	})
	return lists, nil
}

func (s *Service) followTopics(ctx context.Context, namespace policy.Target, w *namespaceWatch) {
	changed := make(chan struct{}, 1)
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	s.config.KV.Watch(ctx, string(metastore.TopicsOf(namespace.String(), false)), func([]metastore.Value) { signal() })
	for ctx.Err() == nil {
		started := time.Now()
		listed, err := s.listStored(ctx, namespace, false, false)
		if topics, tooMany := withPartitions(listed); err != nil || tooMany != nil {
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

// ScopesChanged ends the watches of those who may no longer look.
func (s *Service) ScopesChanged() {
	s.watches.mu.Lock()
	defer s.watches.mu.Unlock()
	for namespace, w := range s.watches.namespaces {
		for lists, who := range w.watchers {
			if !s.config.Rules.Allows(who.Role, Request{Action: Look, Target: namespace}) {
				delete(w.watchers, lists)
				close(lists)
			}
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
