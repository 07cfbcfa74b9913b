package topic

import (
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/metastore"
)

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
