package topic

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
)

// The tags of the two sets of cursors in the state.
const (
	subscriptionsTag = 1
	progressTag      = 5
)

// Owed is the other clusters that a topic may have something for, as far as its record shows.
func Owed(record *metapb.Topic, p *policy.Resolved, cluster string) []string {
	if !p.Understood || record.GetWrites() == 0 || record.GetPartitions() > 0 {
		return nil
	}
	return slices.DeleteFunc(p.OtherClusters(cluster), func(other string) bool { return slices.Contains(record.GetRest().GetReplicatedTo(), other) })
}

// applyReplication starts a new link at the oldest entry that is kept, so nothing falls between a policy's being set and heard of.
func (t *Topic) applyReplication() {
	if t.linkDispatch != nil {
		t.linkDispatch.SubscriptionRate = paceOf(t.policies.ReplicationRate)
	}
	if t.name.Volatile || !t.policies.Understood {
		return
	}
	wanted := t.policies.OtherClusters(t.config.Cluster)
	for cluster, l := range t.links {
		if !slices.Contains(wanted, cluster) {
			l.detach()
			delete(t.links, cluster)
		}
	}
	t.forgetUnlinked()
	for _, cluster := range wanted {
		if t.links[cluster] == nil {
			t.addLink(cluster)
		}
	}
	t.linked.Store(len(t.links) > 0)
	t.tellSoon()
}

func (t *Topic) forgetUnlinked() {
	wanted := t.policies.OtherClusters(t.config.Cluster)
	for name := range t.progress.All() {
		if cluster, _, _ := strings.Cut(name, "/"); t.policies.Understood && !slices.Contains(wanted, cluster) {
			t.progress.Delete(name)
		}
	}
}

// Unlinked is the clusters that a topic at rest is no longer sent to, and has yet to forget. Another cluster may take such a name.
func Unlinked(record *metapb.Topic, p *policy.Resolved) []string {
	return slices.DeleteFunc(slices.Clone(record.GetRest().GetReplicatedTo()), func(cluster string) bool {
		return !p.Understood || slices.Contains(p.ReplicationClusters.Words(), cluster)
	})
}

func (t *Topic) addLink(cluster string) {
	c := t.progress.Get(cluster)
	if c == nil {
		c = t.progress.Create(cluster, t.log.Start())
	}
	c.AckBefore(t.log.Start()) // Its removal may not have been saved before they were trimmed.
	c.AckAll(t.origins.Foreign())
	c.AckAll(&t.uncommitted.Aborted)
	l := &link{
		topic: t, cluster: cluster, cursor: c, dispatch: dispatch.New(t.dispatchForLinks(), "link to "+cluster, c),
		unsent: t.log.End(), telling: map[string]bool{}, refused: map[string]error{},
	}
	if c.Details().Unsent {
		l.unsent = c.Details().Start
	}
	if t.links == nil {
		t.links = map[string]*link{}
	}
	t.links[cluster] = l
	l.wake(nil)
}

func (t *Topic) dispatchForLinks() *dispatch.Config {
	if t.linkDispatch != nil {
		return t.linkDispatch
	}
	t.linkDispatch = &dispatch.Config{
		Aborted: &t.uncommitted.Aborted, Claimed: func(string) *cursor.Claim { return nil },
		Loop: t.loop, Log: visibleLog{t.log, t}, Partition: -1, Pending: roaring64.New(), Memory: t.config.Memory.Deliveries, Logger: t.logger,
		SubscriptionRate: paceOf(t.policies.ReplicationRate), Delivered: func(int, int) {},
		Throttled: func() { t.config.Metrics.throttled.WithLabelValues(throttledReplication).Inc() },
	}
	return t.linkDispatch
}

func (t *Topic) replicate(entries []entry.Entry, messages, bytes int) {
	t.ackArrived()
	for _, l := range t.links {
		for i := range entries {
			if entries[i].Origin.Cluster != 0 {
				l.cursor.Ack(entries[i].Number)
			}
		}
		l.dispatch.Published(messages, bytes)
		l.wake(entries)
	}
}

// unreplicated is the first entry that any other cluster has yet to confirm.
func (t *Topic) unreplicated() entry.Number {
	first := t.log.End()
	for _, l := range t.links {
		first = min(first, l.cursor.Mark())
	}
	return first
}

func (t *Topic) isReplicating() bool {
	for _, l := range t.links {
		if l.hasWork() {
			return true
		}
	}
	return false
}

func (t *Topic) replicatedTo() []string {
	return slices.DeleteFunc(t.policies.OtherClusters(t.config.Cluster), func(cluster string) bool {
		return t.links[cluster] != nil && t.links[cluster].hasWork() || t.links[cluster] == nil && !t.name.Volatile
	})
}

// restLinks lets the other clusters unload the topic too.
func (t *Topic) restLinks() {
	for _, l := range t.links {
		if t.closing || !l.hasWork() {
			l.detach()
		}
	}
}

// pruneOrigins follows a trim. What other clusters have yet to be told of stays indexed.
func (t *Topic) pruneOrigins() {
	base := t.progress.SlowestMark(t.log.Start(), false)
	t.origins.Prune(base)
	t.uncommitted.Prune(t.log.Start())
	for _, c := range t.cursors.All() {
		c.ForgetDropped(base)
	}
}

// LinkStats is what a topic exchanges with one other cluster.
type LinkStats struct {
	Topic, Cluster string
	// Outbound is false for a cluster that only sends.
	Outbound bool
	In, Out  Traffic
	// InSince and OutSince are when each direction attached, or zero.
	InSince, OutSince time.Time
	// BacklogMessages is an estimate where many entries from other clusters lie among those that wait.
	BacklogEntries, BacklogMessages, BacklogBytes int64
	// Untold means that acknowledgements wait.
	Untold bool
	// Delay is the age of the oldest entry that waits.
	Delay time.Duration
	// Stalled says in words why entries or acknowledgements are not moving, or is empty.
	Stalled string
}

// IsLinked reports whether the topic is replicated to any other cluster. It does not block.
func (t *Topic) IsLinked() bool { return t.linked.Load() }

// Links calls done on the loop. It reads one entry for each link that has a backlog, and with messages a few more to count those.
func (t *Topic) Links(messages bool, done func([]LinkStats)) {
	t.loop.Post(func() {
		if t.closing {
			done(nil)
			return
		}
		stats, steps := t.linkStats(messages)
		inTurn(steps, func(error) { done(stats) })
	})
}

// linkStats are whole once the steps have run. Those never fail, since a link that cannot read is the one to report.
func (t *Topic) linkStats(messages bool) (all []LinkStats, steps []step) {
	now := t.loop.Now()
	clusters := slices.AppendSeq(slices.Collect(maps.Keys(t.links)), maps.Keys(t.inbound))
	slices.Sort(clusters)
	clusters = slices.Compact(clusters)
	all = make([]LinkStats, len(clusters))
	for i, cluster := range clusters {
		stats := &all[i]
		stats.Topic, stats.Cluster = t.name.String(), cluster
		if p := t.inbound[cluster]; p != nil {
			stats.In, stats.InSince = p.in.read(p.request.About.Since, now), p.request.About.Since
		}
		l := t.links[cluster]
		if l == nil {
			continue
		}
		stats.Outbound, stats.Out, stats.Untold, stats.Stalled = true, l.out.read(t.loadedAt, now), l.hasUntold(), l.stalled()
		if l.isAttached() {
			stats.OutSince = l.attempt.since
		}
		if !l.hasBacklog() {
			continue
		}
		mark, end := l.cursor.Mark(), t.log.End()
		stats.BacklogEntries = l.cursor.Backlog(end)
		stats.BacklogBytes = int64(float64(t.log.BytesFrom(mark)) * float64(stats.BacklogEntries) / float64(end-mark))
		steps = append(steps, t.ageOf(mark, func(e *entry.Envelope) int64 { return e.UnixMillis }, func(age time.Duration) { stats.Delay = age }))
		if messages {
			count := t.countBacklog(l.cursor, func(count int64) { stats.BacklogMessages = max(count, 0) })
			steps = append(steps, func(next func(error)) { count(func(error) { next(nil) }) })
		}
	}
	return all, steps
}

// ageOf waits for no object, and understates the age of an entry that only one holds.
func (t *Topic) ageOf(n entry.Number, since func(*entry.Envelope) int64, found func(time.Duration)) step {
	return func(next func(error)) {
		done := func(e entry.Envelope, err error) {
			if err == nil {
				found(max(t.loop.Now().Sub(time.UnixMilli(since(&e))), 0))
			}
			next(nil)
		}
		switch {
		case n < t.log.Start() || n >= t.log.End():
			next(nil)
		case n < t.log.BookiesStart():
			done(*t.estimateOf(n), nil)
		default:
			t.log.Envelope(n, done)
		}
	}
}

func (l *link) stalled() string {
	switch {
	case l.problem != nil && l.hasWork():
		return l.problem.Error()
	case l.isAttached() && l.dispatch.ReadError() != nil:
		return "its next entry cannot be read: " + l.dispatch.ReadError().Error()
	case len(l.refused) > 0:
		return l.refused[slices.Min(slices.Collect(maps.Keys(l.refused)))].Error()
	}
	return ""
}
