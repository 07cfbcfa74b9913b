package topic

import (
	"time"

	"github.com/varve-io/varve/broker/internal/compact"
	"github.com/varve-io/varve/broker/internal/cursor"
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

func (t *Topic) backlogStart() entry.Number {
	return max(t.cursors.SlowestMark(t.log.End(), t.isCompacted()), t.log.Start())
}

// oldest is the first entry of the slowest backlog, as last read.
type oldest struct {
	n entry.Number
	entry.Envelope
}

// readOldest gives nil if there is no backlog, or its start cannot be read. It waits for no object, and until it has read one understates the backlog.
func (t *Topic) readOldest(done func(*entry.Envelope)) {
	switch start := t.backlogStart(); {
	case start == t.log.End():
		done(nil)
	case t.oldest != nil && t.oldest.n == start:
		done(&t.oldest.Envelope)
	default:
		var first *entry.Envelope
		if t.log.Start() <= start && start < t.log.BookiesStart() {
			bound, exact := t.log.AtLeast(start)
			if first = &bound; exact {
				t.oldest = &oldest{start, bound}
				done(first)
				return
			}
		}
		next := t.aside(start, &t.upkeep.measuring, func(error) { done(first) })
		if next == nil {
			return
		}
		t.log.Envelope(start, func(envelope entry.Envelope, err error) {
			if err == nil {
				t.oldest, first = &oldest{start, envelope}, &envelope
			}
			next(err)
		})
	}
}

// backlogBytesAtMost is exact if the backlog's start has been read.
func (t *Topic) backlogBytesAtMost() int64 {
	switch start := t.backlogStart(); {
	case start == t.log.End():
		return 0
	case t.oldest != nil && t.oldest.n == start:
		return t.log.Bytes() - t.oldest.FirstByte
	}
	return t.storedBytes()
}

// checkQuotas decides whether producers are held or turned away. It destroys nothing, so it goes on without etcd.
func (t *Topic) checkQuotas(done func()) {
	t.quotaChecks++
	check := t.quotaChecks
	decide := func(first *entry.Envelope) {
		// One that is overtaken still decides unless a later one has, since a producer is let in by what it finds.
		if check > t.quotaDecided {
			t.quotaDecided = check
			t.setOverQuota(t.errOverQuota(first))
		}
		done()
	}
	if bySize, byAge := t.mayBeOverBacklog(); bySize || byAge {
		t.readOldest(decide)
	} else {
		decide(nil)
	}
}

func (t *Topic) mayBeOverBacklog() (bySize, byAge bool) {
	size, age := t.policies.BacklogSize, t.policies.BacklogAge
	return size.Limit > 0 && size.Then != policy.Evict && t.backlogBytesAtMost() > size.Limit, age.Limit > 0 && age.Then != policy.Evict
}

// errOverQuota takes the first entry of the slowest backlog, if that has been read.
func (t *Topic) errOverQuota(first *entry.Envelope) error {
	size, age, storage := t.policies.BacklogSize, t.policies.BacklogAge, t.policies.TenantStorageBytes
	switch bySize, byAge := t.mayBeOverBacklog(); {
	case first != nil && bySize && t.log.Bytes()-first.FirstByte > size.Limit:
		return t.errBacklog(size.Then, "larger", "backlog-size", units.Size(size.Limit))
	case first != nil && byAge && t.isDue(time.UnixMilli(max(first.UnixMillis, first.DueMillis)).Add(age.Limit)):
		return t.errBacklog(age.Then, "older", "backlog-age", age.Limit)
	case t.queues != nil && t.queues.full != nil:
		return t.queues.full
	case storage > 0 && t.config.TenantIsFull(t.name.Tenant) && !t.name.Volatile:
		return refusal.New(refusal.QuotaHolds, "the topics of tenant %s take more than its tenant-storage of %v", t.name.Tenant, units.Size(storage))
	}
	return t.errNoRoom()
}

// errNoRoom also sees to it that the topic looks again.
func (t *Topic) errNoRoom() error {
	full := t.log.CheckRoom()
	if full == nil {
		return nil
	}
	t.upkeepAt(t.loop.Now())
	return refusal.New(refusal.QuotaHolds, "%v takes no messages for now: %v; it resumes once space is freed", t.name, full)
}

// checkRoom is for a topic that may not have looked lately.
func (t *Topic) checkRoom() {
	if t.overQuota == nil {
		t.setOverQuota(t.errNoRoom())
	}
}

func (t *Topic) errBacklog(then, how, name string, limit any) error {
	kind := map[string]refusal.Kind{policy.Hold: refusal.QuotaHolds, policy.Reject: refusal.QuotaRejects}[then]
	return refusal.New(kind, "a backlog of %v is %s than its %s of %v", t.name, how, name, limit)
}

func (t *Topic) setOverQuota(over error) {
	if over != nil && t.overQuota == nil {
		t.config.Metrics.throttled.WithLabelValues(throttledQuota).Inc()
		t.logger.Info("producers are stopped", "reason", over)
	}
	t.overQuota = over
	t.gate.shut.Store(over != nil)
	if refusal.KindOf(over) == refusal.QuotaRejects {
		for p := range t.everyProducer() {
			// A link that came in knowing it brings only acknowledgements.
			if p.admission == nil || p.admission.OverQuota == nil {
				p.evict(over)
			}
		}
	}
}

// evictBacklog leaves nine tenths of the limit, as Pulsar does.
func (t *Topic) evictBacklog(next func(error)) {
	quota := t.policies.BacklogSize
	if quota.Limit == 0 || quota.Then != policy.Evict || t.backlogBytesAtMost() <= quota.Limit {
		next(nil)
		return
	}
	t.readOldest(func(first *entry.Envelope) {
		if first == nil || t.log.Bytes()-first.FirstByte <= quota.Limit || t.closing || t.policies.BacklogSize != quota {
			next(nil)
			return
		}
		firstKept := t.firstKeptUnder(quota.Limit)
		// Whole ledgers go unread, so one that cannot be read does too.
		t.evictBefore(t.log.EndOfLedgersWithin(firstKept))
		if next = t.aside(t.backlogStart(), &t.upkeep.evicting, next); next == nil {
			return
		}
		t.log.Bisect(t.backlogStart(), t.log.End(), func(e *entry.Envelope) bool { return e.FirstByte >= firstKept }, func(keepFrom entry.Number, err error) {
			if err == nil && !t.closing && t.policies.BacklogSize == quota {
				t.evictBefore(keepFrom)
			}
			next(err)
		})
	})
}

// firstKeptUnder is a place in bytes. It leaves some room, so that not every entry leads to an eviction.
func (t *Topic) firstKeptUnder(limit int64) int64 { return t.log.Bytes() - (limit - limit/10) }

func (t *Topic) evictBefore(n entry.Number) {
	t.eachCursor(false, func(c *cursor.Cursor) {
		if t.followsView(c) {
			return
		}
		before := c.Backlog(t.log.End())
		c.DropBefore(n, nil)
		t.config.Metrics.evictedEntries.Add(float64(before - c.Backlog(t.log.End())))
	})
}

func (t *Topic) storedBytes() int64 { return t.log.BytesFrom(t.log.Start()) }

func (t *Topic) totalBytes() int64 {
	return t.storedBytes() + compact.Bytes(t.claim.Record().GetCompacted())
}

// recordSize lets every broker add up a tenant's topics, loaded or not.
func (t *Topic) recordSize(next func(error)) {
	quota, size := t.policies.TenantStorageBytes, t.totalBytes()
	change := size - t.claim.Record().GetStoredBytes()
	if quota == 0 || change == 0 || t.name.Volatile || max(change, -change) < quota/sizeSteps && !t.isDue(t.upkeep.sizeRecorded.Add(sizeEvery)) {
		next(nil)
		return
	}
	t.upkeep.sizeRecorded = t.loop.Now()
	t.edit(func(record *metapb.Topic) { record.StoredBytes = size })(next)
}
