package topic

import (
	"cmp"
	"context"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

const (
	// upkeepEvery is the least time between two rounds.
	upkeepEvery = time.Second
	// clockCheckEvery is the most that a topic with anything to come goes without looking at the clock.
	clockCheckEvery = time.Minute
	// quietBeforeClosing is how long an open ledger that nobody wants waits for another entry.
	quietBeforeClosing = 5 * time.Second
)

// upkeep applies the policies that act as time passes. A round runs a second after any
// change, and when the last one found that something would fall due.
type upkeep struct {
	alarm   alarm
	running bool
	waiters []func()
	// unwanted means that the topic was loaded only for this.
	unwanted bool

	// expiredBefore is how far the time to live is known to have run out, delays aside.
	expiredBefore entry.Number
	// No entry from oldestLive on is earlier than oldestMillis.
	oldestLive   entry.Number
	oldestMillis int64
	lifetime     time.Duration
	// Each is set while that waits for an object.
	expiring, evicting, measuring bool
	sizeRecorded                  time.Time
	// layoutChecked is the last ledger that was found to be as the policies want it.
	layoutChecked entry.LedgerID
}

// PoliciesChanged has the topic look at its policies again.
func (t *Topic) PoliciesChanged() {
	t.loop.Post(func() {
		if !t.closing {
			t.applyPolicies()
		}
	})
}

func (t *Topic) applyPolicies() {
	before := t.policies
	t.policies = t.config.Policies(policy.Target(t.name))
	p, d := &t.policies, &t.dispatch
	if !p.Understood {
		p.Effective = new(*p.Effective)
		p.TTL = 0
	}
	if d.MaxUnackedOfConsumer, d.MaxUnacked = p.MaxUnackedOfConsumer, p.MaxUnackedOfSubscription; t.upkeep.lifetime != p.BacklogLifetime() {
		t.upkeep.lifetime, t.upkeep.expiredBefore = p.BacklogLifetime(), 0
		t.relearnExpiry()
	}
	d.TTL = p.TTL
	d.TopicRate, d.SubscriptionRate = paceOf(p.DispatchRate), paceOf(p.SubscriptionRate)
	t.gate.policies.Store(p.Effective)
	t.upkeep.layoutChecked = 0
	t.evictRevoked()
	t.applyReplication()
	if dedup := p.Dedup && !t.name.Volatile; dedup != t.dedup.Enabled() {
		if t.dedup.Disable(); dedup {
			t.dedup.Enable(t.log.End())
		}
		t.state.Changed()
		t.state.Sync(func(error) {}) // Until then, a failover would start it afresh.
	}
	t.deduplicating.Store(t.dedup.Enabled())
	if *p.Effective != *before.Effective || p.Understood != before.Understood || p.TenantStorageBytes > 0 {
		for s := range t.subscriptions.all {
			s.wake()
		}
		t.upkeep.alarm.setBy(t.loop, t.loop.Now(), t.startUpkeep)
	}
}

func paceOf(r policy.Rate) dispatch.Pace {
	return dispatch.Pace{Limit: limitOf(r), Relative: r.Relative}
}

// Attend runs a round of upkeep on a topic that was loaded for it, offloads what is due, and then unloads the
// topic unless a client has come. It returns after the round, or with wait after all that.
func (t *Topic) Attend(ctx context.Context, wait bool) {
	_ = loop.Do(ctx, t.loop, func(done func(error)) {
		if t.closing {
			done(nil)
			return
		}
		t.upkeep.unwanted = t.lastUsed.Compare(t.loadedAt) <= 0
		t.upkeep.waiters = append(t.upkeep.waiters, func() {
			if wait {
				t.offloading.settled = append(t.offloading.settled, func() { done(nil) })
			} else {
				done(nil)
			}
		})
		t.startUpkeep()
	})
}

func (t *Topic) startUpkeep() {
	t.checkQuotas(func() {}) // A round may be waiting for etcd.
	u := &t.upkeep
	if u.running {
		t.upkeepAt(t.loop.Now())
		return
	}
	u.running = true
	waiters := u.waiters
	u.waiters = nil
	steps := []step{t.expireSubscriptions, t.expireEntries, t.evictBacklog, t.closeOldLedger, t.trim, t.recordSize, t.recordSubscriptions, t.deleteIfInactive}
	for i, run := range steps {
		steps[i] = func(next func(error)) {
			// All of this destroys something, on the strength of policies that must be current.
			if t.closing || !t.policies.Understood || t.config.InDoubt() {
				next(ErrClosed)
				return
			}
			run(next)
		}
	}
	inTurn(steps, func(err error) {
		if u.running = false; err != nil && t.policies.Understood {
			t.logger.Debug("upkeep is put off", "error", err)
			t.upkeepAt(t.loop.Now())
		}
		if t.closing {
			waiters, u.waiters = append(waiters, u.waiters...), nil
		}
		for _, done := range waiters {
			done()
		}
		t.tendSoon()
		t.advanceCompaction()
		t.advanceOffload()
	})
}

func (t *Topic) upkeepAt(at time.Time) {
	if now := t.loop.Now(); !t.closing {
		t.upkeep.alarm.setBy(t.loop, now.Add(min(max(at.Sub(now), upkeepEvery), clockCheckEvery)), t.startUpkeep)
	}
}

// isDue also sees to it that there is a round when a time comes.
func (t *Topic) isDue(at time.Time) bool {
	due := !t.loop.Now().Before(at)
	if !due {
		t.upkeepAt(at)
	}
	return due
}

// aside goes on at once if a step is about to read an object, since nothing else is to wait for a store. It
// returns what the step must call when it is over, or nil if it is still waiting from the last time.
func (t *Topic) aside(reads entry.Number, waiting *bool, next func(error)) func(error) {
	if reads >= t.log.BookiesStart() {
		return next
	}
	already := *waiting
	*waiting = true
	if next(nil); already || t.closing {
		return nil
	}
	return func(error) {
		*waiting = false
		t.upkeepAt(t.loop.Now())
	}
}

func (t *Topic) expireSubscriptions(next func(error)) {
	if len(t.expiredSubscriptions()) == 0 {
		next(nil)
		return
	}
	// The write changes nothing. It fails unless the policies are still those in etcd.
	checked := t.policies.SubscriptionExpiry
	t.claim.UpdateWhile(t.policies.While, func(*metapb.Topic) []metastore.Write { return nil }, func(_ int64, err error) {
		if err != nil {
			t.fail(err)
		} else if !t.closing && t.policies.SubscriptionExpiry == checked {
			for _, name := range t.expiredSubscriptions() {
				t.logger.Info("deleting a subscription that has had no consumer", "subscription", name, "for", checked)
				t.deleteCursor(name)
			}
		}
		next(err)
	})
}

// needsNoConsumer is true of a replicated subscription, whose consumer may be in another cluster, of one that keeps dead letters, and of one that moves its messages on by itself.
func (t *Topic) needsNoConsumer(name string, c *cursor.Cursor) bool {
	s := t.settingsOf(name)
	return c.Details().Replicated || name == Keeper && c.Mark() < t.log.End() || s != nil && (s.Forward != "" || s.DeadLetter != "" && s.TTL > 0)
}

func (t *Topic) expiredSubscriptions() (expired []string) {
	if t.policies.SubscriptionExpiry == 0 {
		return nil
	}
	for name, c := range t.cursors.All() {
		if t.subscriptions.named(name) != nil || t.needsNoConsumer(name, c) {
			continue
		}
		// Its consumer was there when the topic was last closed, and has not come back.
		if c.Details().UnusedSinceMillis == 0 {
			t.noteUnused(c)
		}
		if t.isDue(time.UnixMilli(c.Details().UnusedSinceMillis).Add(t.policies.SubscriptionExpiry)) {
			expired = append(expired, name)
		}
	}
	return expired
}

// expireEntries acknowledges for every subscription what has outlived the time to live, or the backlog's age.
func (t *Topic) expireEntries(next func(error)) {
	u, ttl, floor := &t.upkeep, t.upkeep.lifetime, t.floor()
	if ttl != t.policies.TTL {
		floor = t.backlogStart()
	}
	if ttl == 0 {
		t.delays.Age(time.Time{}, floor)
		next(nil)
		return
	}
	cutoff := t.loop.Now().Add(-ttl)
	// Whole ledgers expire unread, so one that cannot be read does too.
	u.expiredBefore = max(u.expiredBefore, t.log.EndOfLedgersBefore(cutoff.UnixMilli()+1))
	t.applyExpiry(cutoff)
	if due, found := t.delays.OldestYoung(); found {
		t.upkeepAt(due.Add(ttl))
	}
	from := max(floor, u.expiredBefore)
	if from == t.log.End() || u.oldestLive <= from && !t.isDue(time.UnixMilli(u.oldestMillis).Add(ttl)) {
		next(nil)
		return
	}
	if next = t.aside(from, &u.expiring, next); next == nil {
		return
	}
	t.log.Envelope(from, func(oldest entry.Envelope, err error) {
		if err != nil {
			next(err)
			return
		}
		if u.oldestLive, u.oldestMillis = from, oldest.UnixMillis; !t.isDue(time.UnixMilli(oldest.UnixMillis).Add(ttl)) {
			next(nil)
			return
		}
		// The one that was read has expired, however long reading it took.
		t.log.FindTime(from+1, cutoff.UnixMilli()+1, func(firstLive entry.Number, err error) {
			if err != nil || t.closing || u.lifetime != ttl {
				next(err)
				return
			}
			u.expiredBefore, u.oldestLive, u.oldestMillis = firstLive, firstLive, cutoff.UnixMilli()+1
			t.applyExpiry(cutoff)
			t.upkeepAt(t.loop.Now())
			next(nil)
		})
	})
}

func (t *Topic) applyExpiry(cutoff time.Time) {
	t.delays.Age(cutoff, t.log.Start())
	if t.floor() >= t.upkeep.expiredBefore {
		return
	}
	spared := t.deadLettering()
	// A reader has no backlog.
	t.eachCursor(t.upkeep.lifetime == t.policies.TTL, func(c *cursor.Cursor) {
		if t.followsView(c) || spared[c] {
			return
		}
		before := c.Backlog(t.log.End())
		c.DropBefore(t.upkeep.expiredBefore, &t.delays.Young)
		t.config.Metrics.expiredEntries.Add(float64(before - c.Backlog(t.log.End())))
	})
}

// isUnwanted reports whether a ledger may go, and sees to a round when time will make it so.
func (t *Topic) isUnwanted(s log.Segment, floor entry.Number) bool {
	if s.End > floor {
		return false
	}
	at, ever := releaseAt(&t.policies, time.UnixMilli(s.EndMillis), s.BytesAfter)
	return ever && t.isDue(at) && !t.isKept(s.Ledger)
}

// isKept is true of a ledger from before a restore, until an operator releases it. It sees to another round.
func (t *Topic) isKept(id entry.LedgerID) bool {
	kept := id < t.config.KeptBelow()
	if kept {
		t.upkeepAt(t.loop.Now())
	}
	return kept
}

// closeOldLedger lets the last ledger go too, and a new quorum take effect.
func (t *Topic) closeOldLedger(next func(error)) {
	open, isOpen := t.log.OpenSegment()
	if isOpen && (t.isOutdated(open) || t.isDue(t.log.OpenSince().Add(t.config.LedgerMaxAge)) || t.isOpenTooLong(open) ||
		t.isUnwanted(open, t.needed()) && t.isDue(time.UnixMilli(open.EndMillis).Add(quietBeforeClosing))) {
		t.log.Park(next)
		return
	}
	next(nil)
}

func (t *Topic) isOutdated(open log.Segment) bool {
	if t.upkeep.layoutChecked != open.Ledger && !t.log.OpenIsOutdated() {
		t.upkeep.layoutChecked = open.Ledger
	}
	return t.upkeep.layoutChecked != open.Ledger
}

// trim follows durable state only, so that no load finds a cursor or a replay without its entries.
func (t *Topic) trim(next func(error)) {
	saved := t.needed()
	if first, found := t.log.FirstSegment(); !found || first.Open || !t.isUnwanted(first, saved) {
		next(nil)
		return
	}
	if t.hadClients && !t.isDue(t.loadedAt.Add(t.config.ReaderGrace)) {
		next(nil)
		return
	}
	if t.claim.Record().GetCompacted() != nil && t.compaction.view == nil {
		// A piece may turn out to be lost, and to need the log.
		inTurn([]step{t.openView, t.trim}, next)
		return
	}
	t.checkpoint()
	t.state.Sync(func(err error) {
		if err != nil || t.closing || !t.policies.Understood {
			next(err)
			return
		}
		floor := min(saved, t.needed())
		var count int
		count = t.log.Trim(func(s log.Segment) bool { return t.isUnwanted(s, floor) }, t.policies.While, func(err error) {
			if err != nil {
				next(err)
				return
			}
			t.config.Metrics.trimmedLedgers.Add(float64(count))
			t.pruneOrigins()
			t.trim(next)
		})
		if count == 0 {
			t.upkeepAt(t.loop.Now())
			next(nil)
		}
	})
}

func (t *Topic) deleteIfInactive(next func(error)) {
	if at, ever := inactiveAt(t.rest(), &t.policies); !ever || t.guest != nil || t.hasClients() || t.isReplicating() || len(t.transactions.open) > 0 || !t.isDue(at) {
		next(nil)
		return
	}
	if first, found := t.log.FirstSegment(); found && t.isKept(first.Ledger) {
		next(nil)
		return
	}
	t.logger.Info("deleting the topic, which is inactive", "for", t.policies.Inactive.After)
	t.destroy(t.policies.While, next)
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
