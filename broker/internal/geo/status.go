package geo

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/broker/internal/topic"
)

const (
	// maxListed bounds the topics that a Status names.
	maxListed = 20
	// A scrape leaves out the topics that take longer than this to answer, and a status those that take longer than that.
	scrapeWithin, statusWithin = 2 * time.Second, 15 * time.Second
	// listWithin leaves time for the topics that are loaded while etcd is away.
	listWithin = 10 * time.Second
)

// Lag is what another cluster has yet to confirm.
type Lag struct {
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
	// Seconds is the age of the oldest of it.
	Seconds float64 `json:"seconds"`
}

// TopicLag is that of a topic or a partition.
type TopicLag struct {
	Topic string `json:"topic"`
	Lag
	// Stalled says why it is not moving, or is empty.
	Stalled string `json:"stalled,omitempty"`
}

// Status is the link to one other cluster.
type Status struct {
	Cluster string `json:"cluster"`
	// Problem is what keeps every topic from it, or else some new one.
	Problem string `json:"problem,omitempty"`
	// Unreachable means the first of those.
	Unreachable bool `json:"unreachable"`
	Lag
	// Behind counts the topics that have entries or acknowledgements to send, or have yet to be loaded to see, and Stalled those that are not moving.
	Behind  int `json:"topicsBehind"`
	Stalled int `json:"topicsStalled"`
	// Worst is some of those: the stalled first, and then the oldest.
	Worst []TopicLag `json:"worst"`
}

// Add takes another broker's links, and counts the one to the same cluster.
func (s *Status) Add(links []Status) {
	for _, more := range links {
		if more.Cluster == s.Cluster {
			s.add(more)
		}
	}
	slices.SortFunc(s.Worst, func(a, b TopicLag) int {
		return cmp.Or(cmp.Compare(min(len(b.Stalled), 1), min(len(a.Stalled), 1)), cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Topic, b.Topic))
	})
	s.Worst = s.Worst[:min(len(s.Worst), maxListed)]
}

func (s *Status) add(more Status) {
	s.Lag = Lag{s.Messages + more.Messages, s.Bytes + more.Bytes, max(s.Seconds, more.Seconds)}
	s.Behind, s.Stalled, s.Worst = s.Behind+more.Behind, s.Stalled+more.Stalled, append(s.Worst, more.Worst...)
}

// gather also says whether every topic answered in time.
func gather(ctx context.Context, each func(func(*topic.Topic)), messages bool) (all []topic.LinkStats, whole bool) {
	var linked []*topic.Topic
	each(func(t *topic.Topic) {
		if t.IsLinked() {
			linked = append(linked, t)
		}
	})
	// Each may read a few entries, so only some are asked at a time.
	const parallel = 64
	answers := make(chan []topic.LinkStats, parallel)
	for asked, answered := 0, 0; answered < len(linked); answered++ {
		for ; asked < min(len(linked), answered+parallel); asked++ {
			linked[asked].Links(messages, func(links []topic.LinkStats) { answers <- links })
		}
		select {
		case links := <-answers:
			all = append(all, slices.DeleteFunc(links, func(link topic.LinkStats) bool { return !link.Outbound })...)
		case <-ctx.Done():
			return all, false
		}
	}
	return all, true
}

// Status covers one broker's topics.
func (rs *Remotes) Status(ctx context.Context, clusters []string, topics Topics, probe bool) []Status {
	ctx, cancel := context.WithTimeout(ctx, statusWithin)
	defer cancel()
	all := make([]Status, len(clusters))
	var probing sync.WaitGroup
	for i, cluster := range clusters {
		if all[i] = (Status{Cluster: cluster, Worst: []TopicLag{}}); probe {
			probing.Go(func() { all[i].Problem, all[i].Unreachable = rs.problemOf(ctx, cluster) })
		}
	}
	listing, cancelListing := context.WithTimeout(ctx, listWithin)
	defer cancelListing()
	owed, listErr := rs.owed(listing, topics)
	probing.Wait()
	links, whole := gather(ctx, topics.Each, true)
	var behind []Status
	for _, link := range links {
		delete(owed, linkOf{link.Topic, link.Cluster})
		status, lag := Status{Cluster: link.Cluster, Stalled: min(len(link.Stalled), 1)}, Lag{link.BacklogMessages, link.BacklogBytes, link.Delay.Seconds()}
		if link.BacklogEntries > 0 || link.Untold {
			status.Behind = 1
		}
		if link.BacklogEntries > 0 || link.Stalled != "" {
			status.Lag, status.Worst = lag, []TopicLag{{link.Topic, lag, link.Stalled}}
		}
		behind = append(behind, status)
	}
	for link := range owed {
		behind = append(behind, Status{Cluster: link.cluster, Behind: 1})
	}
	for i := range all {
		if all[i].Add(behind); !whole {
			all[i].Problem = cmp.Or(all[i].Problem, "some topics are slow to answer, and are not counted")
		} else if listErr != nil {
			all[i].Problem = cmp.Or(all[i].Problem, "topics that are not loaded are not counted: "+listErr.Error())
		}
	}
	return all
}

func (rs *Remotes) problemOf(ctx context.Context, cluster string) (problem string, unreachable bool) {
	r, err := rs.remote(ctx, cluster)
	if err == nil {
		err = r.probe(ctx)
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if worst := cmp.Or(err, rs.unannounced[cluster]); worst != nil {
		problem = worst.Error()
	}
	return problem, err != nil
}
