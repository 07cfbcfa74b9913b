package export

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// topicsPerPause adds Unloaded.Every to the wait between two counts, so that counting costs no more with more topics.
const topicsPerPause = 10_000

// Unloaded is how to find the topics that no broker has loaded. Without them, a backlog would drop out of sight a few
// minutes after its last client did.
type Unloaded struct {
	KV metastore.KV
	// Namespaces gives them in order.
	Namespaces func() []policy.Target
	// Leads is true of one broker of a cluster, which counts for all.
	Leads func() bool
	Every time.Duration
}

// census reads the records of all topics in the background, and only while somebody scrapes.
type census struct {
	Unloaded
	work     context.Context
	maxNamed int

	mu      sync.Mutex
	running bool
	due     time.Time
	last    count
}

type count struct {
	namespaces map[subject]*unloadedTotals
	// lastUsed is for those with a backlog: a topic, or the longest unused of a remainder.
	lastUsed map[subject]time.Time
}

type unloadedTotals struct{ topics, storedBytes int64 }

// refresh begins a count if one is due. The channel is closed once that is over, or at once if none was begun.
func (c *census) refresh() <-chan struct{} {
	over := make(chan struct{})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running || time.Now().Before(c.due) {
		close(over)
		return over
	}
	c.running = true
	go func() {
		defer close(over)
		next, topics, err := c.count()
		c.mu.Lock()
		defer c.mu.Unlock()
		// While etcd is away no topic is loaded or unloaded, so the last count stands.
		if c.running, c.due = false, time.Now().Add(c.Every*time.Duration(1+topics/topicsPerPause)); err == nil {
			c.last = next
		}
	}()
	return over
}

func (c *census) count() (found count, topics int, err error) {
	if !c.Leads() {
		return count{}, 0, nil
	}
	type backlog struct {
		subject
		namespace subject
		lastUsed  time.Time
	}
	var backlogs []backlog
	found = count{map[subject]*unloadedTotals{}, map[subject]time.Time{}}
	for _, target := range c.Namespaces() {
		stored, err := metastore.List(c.work, c.KV, metastore.TopicsOf(target.String(), false))
		if err != nil {
			return count{}, topics, err
		}
		namespace, totals := namespaceOf(names.Topic(target)), unloadedTotals{}
		if topics += len(stored.Records); len(found.namespaces) >= maxNamespaces {
			namespace = subject{}
		}
		for local, record := range stored.Records {
			rest := record.Record.GetRest()
			if rest == nil {
				continue
			}
			if totals = (unloadedTotals{totals.topics + 1, totals.storedBytes + record.Record.GetStoredBytes()}); rest.GetBacklogSinceUnixMillis() != 0 {
				name := names.Topic{Tenant: target.Tenant, Namespace: target.Namespace, Local: local}
				backlogs = append(backlogs, backlog{subject{topic: name}, namespace, time.UnixMilli(rest.GetLastUsedUnixMillis())})
			}
		}
		if others := found.namespaces[namespace]; others != nil {
			others.topics, others.storedBytes = others.topics+totals.topics, others.storedBytes+totals.storedBytes
		} else if totals.topics > 0 {
			found.namespaces[namespace] = &totals
		}
	}
	// The latest are named: they are the news.
	slices.SortFunc(backlogs, func(a, b backlog) int { return cmp.Or(b.lastUsed.Compare(a.lastUsed), a.compare(b.subject)) })
	for i, b := range backlogs {
		if i >= c.maxNamed {
			b.subject = b.namespace
		}
		found.lastUsed[b.subject] = b.lastUsed
	}
	return found, topics, nil
}

func (c *census) writeTo(p *page, now time.Time) {
	c.mu.Lock()
	last := c.last
	c.mu.Unlock()
	for _, it := range slices.SortedFunc(maps.Keys(last.namespaces), subject.compare) {
		labels, totals := p.labels(it.labels()...), last.namespaces[it]
		p.gauge("varve_unloaded_topics", "Topics and partitions that have been used, and that no broker has loaded.", labels, float64(totals.topics))
		p.gauge("varve_unloaded_stored_bytes", "Bytes of one copy of what those keep.", labels, float64(totals.storedBytes))
	}
	for _, it := range slices.SortedFunc(maps.Keys(last.lastUsed), subject.compare) {
		p.gauge("varve_unloaded_backlog_idle_seconds", "The time since a client last used a topic that has a backlog, and is not loaded.",
			p.labels(it.labels()...), max(now.Sub(last.lastUsed[it]).Seconds(), 0))
	}
}
