package service

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
)

// Peers gives the HTTP addresses of the other brokers, for a front to ask them too. It must not show them.
func (s *Service) Peers(ctx context.Context, who Principal) (addresses []string, err error) {
	if err := s.allow(ctx, who, Connect, policy.Target{}); err != nil {
		return nil, err
	}
	status, err := s.config.Locator.Status(ctx)
	for _, b := range status.Brokers {
		if !b.Self {
			addresses = append(addresses, b.HTTP)
		}
	}
	return addresses, err
}

// Activity sums the loaded partitions of a topic.
type Activity struct {
	Loaded        int     `json:"loaded"`
	StoredBytes   int64   `json:"storedBytes"`
	BacklogBytes  int64   `json:"backlogBytes"`
	Subscriptions int     `json:"subscriptions"`
	Producers     int     `json:"producers"`
	Consumers     int     `json:"consumers"`
	RateIn        float64 `json:"msgRateIn"`
	RateOut       float64 `json:"msgRateOut"`
}

// Add counts a client or a subscription once, though each partition has it.
func (a *Activity) Add(more Activity) {
	a.Loaded, a.StoredBytes, a.BacklogBytes = a.Loaded+more.Loaded, a.StoredBytes+more.StoredBytes, a.BacklogBytes+more.BacklogBytes
	a.Subscriptions, a.Producers, a.Consumers = max(a.Subscriptions, more.Subscriptions), max(a.Producers, more.Producers), max(a.Consumers, more.Consumers)
	a.RateIn, a.RateOut = a.RateIn+more.RateIn, a.RateOut+more.RateOut
}

// ActivityOf has an element for each of some topics. It loads none, and takes those that the caller may not look at for not loaded.
func (s *Service) ActivityOf(ctx context.Context, who Principal, topics []Listed) ([]Activity, error) {
	sight, err := s.sightOf(ctx, who)
	if err != nil {
		return nil, err
	}
	all, places := make([]Activity, len(topics)), map[names.Topic]int{}
	for i, listed := range topics {
		places[listed.Name] = i
	}
	for _, t := range s.loadedTopics() {
		at, wanted := places[t.Name()]
		if parent, _, like := t.Name().Partition(); !wanted && like {
			at, wanted = places[parent]
			wanted = wanted && topics[at].Partitions > 0
		}
		if !wanted || !sight.sees(t.Name()) {
			continue
		} else if g, err := t.Gist(ctx); err != nil {
			return nil, err
		} else if g != nil {
			all[at].Add(Activity{1, g.StoredBytes, g.BacklogBytes, g.Subscriptions, g.Producers, g.Consumers, g.In.MessageRate, g.Out.MessageRate})
		}
	}
	return all, nil
}

func (s *Service) loadedTopics() (loaded []*Topic) {
	s.config.Topics.Each(func(t *Topic) { loaded = append(loaded, t) })
	return loaded
}

// Backlogged is a topic or a partition, with what its slowest subscription has not acknowledged.
type Backlogged struct {
	Topic names.Topic
	Bytes int64
}

// WorstFirst keeps at most so many, and always the same ones of those that are equal.
func WorstFirst(all []Backlogged, most int) []Backlogged {
	slices.SortFunc(all, func(a, b Backlogged) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Topic.Local, b.Topic.Local), cmp.Compare(a.Topic.Namespace, b.Topic.Namespace), cmp.Compare(a.Topic.Tenant, b.Topic.Tenant))
	})
	all = slices.Compact(all) // One that has just been loaded may be listed as resting too.
	return all[:min(len(all), most)]
}

// LoadedBacklogs gives the largest of this broker's that the caller may look at.
func (s *Service) LoadedBacklogs(ctx context.Context, who Principal, most int) ([]Backlogged, error) {
	sight, err := s.sightOf(ctx, who)
	if err != nil {
		return nil, err
	}
	all, err := s.backlogs.get(ctx, s.surveyBacklogs)
	var found []Backlogged
	for _, b := range all {
		if b.Bytes > 0 && sight.sees(b.Topic) {
			found = append(found, b)
		}
	}
	return WorstFirst(found, most), err
}

// surveyBacklogs has every loaded topic, since their number is what makes it costly.
func (s *Service) surveyBacklogs(ctx context.Context) (all []Backlogged, err error) {
	const parallel = 4
	var (
		asking errgroup.Group
		mu     sync.Mutex
	)
	loaded := s.loadedTopics()
	for some := range slices.Chunk(loaded, len(loaded)/parallel+1) {
		asking.Go(func() error {
			for _, t := range some {
				gist, err := t.Gist(ctx)
				if err != nil {
					return err
				} else if gist != nil {
					mu.Lock()
					all = append(all, Backlogged{t.Name(), gist.BacklogBytes})
					mu.Unlock()
				}
			}
			return nil
		})
	}
	err = asking.Wait()
	return all, err
}

// RestingBacklogs is the same for the cluster's topics that no broker has loaded.
func (s *Service) RestingBacklogs(ctx context.Context, who Principal, most int) ([]Backlogged, error) {
	sight, err := s.sightOf(ctx, who)
	if err != nil {
		return nil, err
	}
	all, err := s.catalog.get(ctx, s.readCatalog)
	var found []Backlogged
	for _, c := range all {
		if c.Partitions == 0 && c.AtRest != nil && c.AtRest.BacklogBytes > 0 && sight.sees(c.Name) {
			found = append(found, Backlogged{c.Name, c.AtRest.BacklogBytes})
		}
	}
	return WorstFirst(found, most), err
}

// Traffic gives this broker's periods that ended after a time, oldest first.
func (s *Service) Traffic(ctx context.Context, who Principal, afterMillis int64) ([]Period, error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return nil, err
	}
	return s.config.History.After(afterMillis), nil
}
