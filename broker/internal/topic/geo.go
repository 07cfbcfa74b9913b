package topic

import (
	"slices"
	"strings"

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
