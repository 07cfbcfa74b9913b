package topic

import (
	"cmp"
	"time"

	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
)

// unaskedGrace is how long a ledger is kept where no policy speaks of retention, so that a
// consumer which starts just after its producer misses nothing.
const unaskedGrace = 30 * time.Second

// releaseAt is when retention lets a ledger go that every subscription has acknowledged, if time alone will do that.
func releaseAt(p *policy.Resolved, end time.Time, bytesAfter int64) (at time.Time, ever bool) {
	switch r := p.Retention; {
	case r == policy.Retention{} && p.Settings[policy.NameRetention].Level < policy.Namespace:
		return end.Add(unaskedGrace), true
	case r.Bytes != policy.Unlimited && bytesAfter >= r.Bytes:
		return time.Time{}, true
	default:
		return end.Add(r.Time), r.Time != policy.Unlimited
	}
}

// inactiveAt is when a topic with no clients is deleted, if it will be. Retention protects what it
// holds, unless deletion was asked for at a narrower level.
func inactiveAt(rest *metapb.Rest, p *policy.Resolved) (at time.Time, ever bool) {
	unwanted := rest.GetSubscriptions() == 0 || p.Inactive.CaughtUp && rest.GetBacklogSinceUnixMillis() == 0 && !rest.GetHasReplicatedSubscription()
	retained := rest.GetStored() && p.Retention != policy.Retention{} && p.Settings[policy.NameRetention].Level >= p.Settings[policy.NameInactive].Level
	return time.UnixMilli(rest.GetLastUsedUnixMillis()).Add(p.Inactive.After), p.Inactive.After > 0 && unwanted && !retained
}

// NeedsAttention reports whether a topic that is not loaded should be, for its policies to act.
func NeedsAttention(record *metapb.Topic, p *policy.Resolved, now time.Time) bool {
	rest := record.GetRest()
	due := func(at time.Time, ever bool) bool { return ever && !now.Before(at) }
	after := func(unixMillis int64, d time.Duration) bool {
		return due(time.UnixMilli(unixMillis).Add(d), unixMillis != 0 && d > 0)
	}
	switch {
	case record.GetDeleting():
		return true
	case record.GetPartitions() > 0 || !p.Understood:
		return false
	case rest == nil:
		// It has never been loaded, or was not put to rest. One load finds out.
		return record.GetWrites() > 0 || p.Inactive.After > 0
	}
	oldest := rest.GetOldest()
	return rest.GetCompactionAsked() || len(record.GetSpareLedgers()) > 0 || 0 < p.CompactionThreshold && p.CompactionThreshold < rest.GetUncompactedBytes() ||
		len(Unlinked(record, p)) > 0 || oldest != nil && due(releaseAt(p, time.UnixMilli(oldest.GetEndUnixMillis()), oldest.GetBytesAfter())) ||
		p.BacklogSize.Then == policy.Evict && 0 < p.BacklogSize.Limit && p.BacklogSize.Limit < rest.GetBacklogBytes() ||
		due(time.UnixMilli(rest.GetQueuesDueUnixMillis()), rest.GetQueuesDueUnixMillis() != 0) ||
		after(rest.GetBacklogSinceUnixMillis(), p.BacklogLifetime()) || after(rest.GetUnusedSinceUnixMillis(), p.SubscriptionExpiry) || due(inactiveAt(rest, p))
}

func (t *Topic) rest() *metapb.Rest {
	floor := t.floor()
	rest := &metapb.Rest{LastUsedUnixMillis: t.lastUsed.UnixMilli(), Subscriptions: uint32(t.cursors.Len()), Stored: t.totalBytes() > 0}
	rest.UncompactedBytes, rest.CompactionAsked = t.uncompactedBytes(), t.isCompactionAsked()
	rest.BacklogBytes, rest.LikelyBacklogBytes = t.backlogBytesAtMost(), t.log.BytesFrom(t.backlogStart())
	t.restOffloading(rest)
	rest.ReplicatedTo, rest.HasReplicatedSubscription = t.replicatedTo(), len(t.replicated) > 0
	rest.QueuesDueUnixMillis = t.queuesDue()
	for name, c := range t.cursors.All() {
		if t.needsNoConsumer(name, c) {
			continue
		}
		if since := cmp.Or(c.Details().UnusedSinceMillis, t.lastUsed.UnixMilli()); rest.UnusedSinceUnixMillis == 0 || since < rest.UnusedSinceUnixMillis {
			rest.UnusedSinceUnixMillis = since
		}
	}
	if u := &t.upkeep; floor < t.log.End() {
		// Where it is not known, it is taken to be long ago: that costs one load.
		rest.BacklogSinceUnixMillis = 1
		from := max(floor, u.expiredBefore)
		if u.oldestLive <= from {
			rest.BacklogSinceUnixMillis = max(u.oldestMillis, 1)
		}
		if due, found := t.delays.OldestYoung(); found && (from == t.log.End() || due.UnixMilli() < rest.BacklogSinceUnixMillis) {
			rest.BacklogSinceUnixMillis = due.UnixMilli()
		}
	}
	if first, found := t.log.FirstSegment(); found && first.End <= t.unconsumed() {
		rest.Oldest = &metapb.Oldest{EndUnixMillis: first.EndMillis, BytesAfter: first.BytesAfter}
	}
	return rest
}
