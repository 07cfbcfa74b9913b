package topic

import (
	"cmp"
	"sort"
	"time"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/units"
)

// Under a tenant's storage quota, a topic's record hears of a change of one part in sizeSteps of
// the quota at once, and of any other after sizeEvery.
const (
	sizeSteps = 1000
	sizeEvery = 10 * time.Second
)

func (t *Topic) backlogStart() entry.Number { return t.cursors.SlowestMark(t.log.End()) }

// checkQuotas decides whether producers are held or turned away. It destroys nothing, so it goes on without etcd.
func (t *Topic) checkQuotas(next func(error)) {
	size, age := t.policies.BacklogSize, t.policies.BacklogAge
	var overSize, overStorage error
	if size.Limit > 0 && size.Then != policy.Evict && t.log.BytesFrom(t.backlogStart()) > size.Limit {
		overSize = t.errBacklog(size.Then, "larger", "backlog-size", units.Size(size.Limit))
	}
	if limit := t.policies.TenantStorageBytes; limit > 0 && t.config.TenantIsFull(t.name.Tenant) && !t.name.Volatile {
		overStorage = refusal.New(refusal.QuotaHolds, "the topics of tenant %s take more than its tenant-storage of %v", t.name.Tenant, units.Size(limit))
	}
	if age.Limit == 0 || age.Then == policy.Evict || t.backlogStart() == t.log.End() {
		t.setOverQuota(cmp.Or(overSize, overStorage))
		next(nil)
		return
	}
	t.log.Envelope(t.backlogStart(), func(oldest entry.Envelope, err error) {
		var overAge error
		if err == nil && t.isDue(time.UnixMilli(max(oldest.UnixMillis, oldest.DueMillis)).Add(age.Limit)) {
			overAge = t.errBacklog(age.Then, "older", "backlog-age", age.Limit)
		}
		// An entry that cannot be read must not stop producers too.
		t.setOverQuota(cmp.Or(overSize, overAge, overStorage))
		next(nil)
	})
}

func (t *Topic) errBacklog(then, how, name string, limit any) error {
	kind := map[string]refusal.Kind{policy.Hold: refusal.QuotaHolds, policy.Reject: refusal.QuotaRejects}[then]
	return refusal.New(kind, "a backlog of %v is %s than its %s of %v", t.name, how, name, limit)
}

func (t *Topic) setOverQuota(over error) {
	if over != nil && t.overQuota == nil {
		t.config.Metrics.throttled.WithLabelValues(throttledQuota).Inc()
		t.logger.Info("producers are stopped by a quota", "reason", over)
	}
	t.overQuota = over
	t.gate.shut.Store(over != nil)
	if refusal.KindOf(over) == refusal.QuotaRejects {
		for _, p := range t.producers {
			p.evict(over)
		}
	}
}

// evictBacklog leaves nine tenths of the limit, as Pulsar does.
func (t *Topic) evictBacklog(next func(error)) {
	quota, start, end := t.policies.BacklogSize, t.backlogStart(), t.log.End()
	if quota.Limit > 0 && quota.Then == policy.Evict && t.log.BytesFrom(start) > quota.Limit {
		keepFrom := start + entry.Number(sort.Search(int(end-start), func(i int) bool {
			return t.log.BytesFrom(start+entry.Number(i)) <= quota.Limit-quota.Limit/10
		}))
		for name, c := range t.cursors.All() {
			before := c.Backlog(end)
			c.AckBefore(keepFrom)
			t.config.Metrics.evictedEntries.Add(float64(before - c.Backlog(end)))
			if s := t.subscriptions[name]; s != nil {
				s.reconcile()
			}
		}
	}
	next(nil)
}

func (t *Topic) storedBytes() int64 { return t.log.BytesFrom(t.log.Start()) }

// recordSize lets every broker add up a tenant's topics, loaded or not.
func (t *Topic) recordSize(next func(error)) {
	quota, size := t.policies.TenantStorageBytes, t.storedBytes()
	change := size - t.claim.Record().GetStoredBytes()
	if quota == 0 || change == 0 || t.name.Volatile || max(change, -change) < quota/sizeSteps && !t.isDue(t.upkeep.sizeRecorded.Add(sizeEvery)) {
		next(nil)
		return
	}
	t.upkeep.sizeRecorded = t.loop.Now()
	t.edit(func(record *metapb.Topic) { record.StoredBytes = size })(next)
}
