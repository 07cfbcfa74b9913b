package topic

import (
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/internal/preview"
)

// forecast works out a preview. It follows upkeep's rules, and changes nothing.
type forecast struct {
	*Topic
	effect preview.Topic
	// policies are those after the change.
	policies *policy.Resolved
	// marks has each subscription's first unacknowledged entry after the change, if that is another.
	marks map[*cursor.Cursor]entry.Number
	// soon is how far it looks ahead: as long as a ledger is kept where nothing asks for that.
	soon time.Time
	// counting fills in the effect.
	counting []step
}

// Preview says what a change would take of this topic. after is the policies that a change of one would leave.
func (t *Topic) Preview(change preview.Change, after *policy.Resolved) (preview.Topic, error) {
	return await(t, func(done func(preview.Topic, error)) {
		f := &forecast{Topic: t, effect: preview.Topic{Name: t.name.String()}, policies: &t.policies, marks: map[*cursor.Cursor]entry.Number{}}
		f.soon = t.loop.Now().Add(unaskedGrace)
		foresee := func(next func(error)) { f.move(change, next) }
		if change.Kind == preview.Policy {
			f.policies, foresee = after, f.applyPolicies
		} else if change.Subscription == "" {
			foresee = func(next func(error)) {
				f.deleteAll()
				next(nil)
			}
		}
		inTurn([]step{foresee, f.deleteIfLeftInactive, f.trim, func(next func(error)) { inTurn(f.counting, next) }}, func(err error) { done(f.effect, err) })
	})
}

// list adds a subscription to the effect. The result finds it, once the list has stopped growing.
func (f *forecast) list(name string, c *cursor.Cursor) func() *preview.Subscription {
	at := len(f.effect.Subscriptions)
	f.effect.Subscriptions = append(f.effect.Subscriptions, preview.Subscription{Name: name, Place: f.idOrNext(c.Mark()).String()})
	return func() *preview.Subscription { return &f.effect.Subscriptions[at] }
}

func (f *forecast) drop(c *cursor.Cursor, before entry.Number, spared *roaring64.Bitmap, counted func(int64)) {
	if f.marks[c] = c.NextUnacked(max(before, c.Mark())); spared != nil {
		if kept := roaring64.And(c.UnackedBefore(before), spared); !kept.IsEmpty() {
			f.marks[c] = entry.Number(kept.Minimum())
		}
	}
	f.counting = append(f.counting, f.countUnacked(c, before, spared, counted))
}

func (f *forecast) deleteSubscription(name string, c *cursor.Cursor) {
	listed := f.list(name, c)
	listed().Deleted = true
	f.drop(c, f.log.End(), nil, func(messages int64) { listed().Dropped = messages })
	if s := f.subscriptions.named(name); s != nil {
		f.effect.Clients += int64(len(s.consumers))
	}
	if moves := f.moveStats(name); moves.Stall.Words != "" {
		f.effect.Stranded += moves.Messages
	}
}

func (f *forecast) deleteAll() {
	for name, c := range f.cursors.All() {
		f.deleteSubscription(name, c)
	}
	f.effect.Deleted, f.effect.DeletedBytes, f.effect.Clients, f.effect.Stranded = true, f.totalBytes(), int64(len(f.producers)), 0
	for _, lane := range f.outbox.Lanes() {
		for _, move := range lane.Moves {
			f.effect.Stranded += int64(move.Members.Count())
		}
	}
	for _, l := range f.links {
		f.abandon(l)
	}
	for s := range f.subscriptions.all {
		f.effect.Clients += int64(len(s.consumers))
	}
	f.counting = append(f.counting, f.countUnacked(cursor.New(f.log.Start()), f.log.End(), nil, func(messages int64) { f.effect.DeletedMessages = messages }))
}

// move is for each change that names a subscription.
func (f *forecast) move(change preview.Change, next func(error)) {
	if change.ID != nil && f.isForeign(*change.ID) {
		next(refusal.New(refusal.NotFound, "%v has no ledger %d", f.name, change.ID.Ledger))
		return
	}
	f.locate(Start{ID: change.ID, Time: change.Time, After: change.Kind == preview.Expire}, func(to entry.Number, err error) {
		var c *cursor.Cursor
		if err == nil {
			c, err = f.cursorOf(change.Subscription)
		}
		switch {
		case err != nil:
		case change.Kind == preview.Delete:
			f.deleteSubscription(change.Subscription, c)
		case change.Kind == preview.Skip && change.Entries > 0:
			f.moveCursor(change, c, c.AfterUnacked(change.Entries, to))
		default:
			f.moveCursor(change, c, to)
		}
		next(err)
	})
}

func (f *forecast) moveCursor(change preview.Change, c *cursor.Cursor, to entry.Number) {
	listed := f.list(change.Subscription, c)
	var spared *roaring64.Bitmap
	if change.Kind == preview.Expire && change.ID == nil {
		spared = &f.delays.Pending
	}
	f.drop(c, to, spared, func(messages int64) { listed().Dropped = messages })
	f.countAcked(c, max(c.Mark(), f.log.Start()), func(messages int64) { listed().AckedBeyond = messages })
	if change.Kind == preview.Reset {
		f.marks[c] = to
		f.countAcked(c, to, func(messages int64) { listed().Repeated = messages })
	}
}

// countAcked counts what a cursor that was reset to an entry would have, and this one has not.
func (f *forecast) countAcked(c *cursor.Cursor, from entry.Number, counted func(int64)) {
	var afresh, unacked int64
	reset := cursor.New(from)
	f.hideAborted(reset)
	f.counting = append(f.counting,
		f.countUnacked(reset, f.log.End(), nil, func(messages int64) { afresh = messages }),
		f.countUnacked(c, f.log.End(), nil, func(messages int64) { unacked = messages }),
		f.countUnacked(c, from, nil, func(before int64) { counted(max(afresh-(unacked-before), 0)) }))
}

func (f *forecast) applyPolicies(next func(error)) {
	now, p, was := f.loop.Now(), f.policies, &f.Topic.policies
	for cluster, l := range f.links {
		if !f.staysLinked(cluster) {
			f.abandon(l)
		}
	}
	var expiredBefore, evictedBefore entry.Number
	var steps []step
	find := func(found *entry.Number, search func(done func(entry.Number, error))) {
		steps = append(steps, func(next func(error)) {
			search(func(n entry.Number, err error) {
				*found = n
				next(err)
			})
		})
	}
	if lifetime := p.BacklogLifetime(); lifetime > 0 && lifetime != was.BacklogLifetime() {
		find(&expiredBefore, func(done func(entry.Number, error)) {
			f.locate(Start{Time: now.Add(time.Millisecond - lifetime)}, done)
		})
	}
	if quota := p.BacklogSize; quota != was.BacklogSize && quota.Then == policy.Evict && 0 < quota.Limit && quota.Limit < f.log.BytesFrom(f.backlogStart()) {
		firstKept := f.firstKeptUnder(quota.Limit)
		find(&evictedBefore, func(done func(entry.Number, error)) {
			f.log.Bisect(f.backlogStart(), f.log.End(), func(e *entry.Envelope) bool { return e.FirstByte >= firstKept }, done)
		})
	}
	inTurn(steps, func(err error) {
		if err == nil {
			f.cutBacklogs(expiredBefore, evictedBefore)
		}
		next(err)
	})
}

func (f *forecast) cutBacklogs(expiredBefore, evictedBefore entry.Number) {
	expiry, deadLettering := f.policies.SubscriptionExpiry, f.deadLettering()
	for name, c := range f.cursors.All() {
		since, before := c.Details().UnusedSinceMillis, max(expiredBefore, evictedBefore)
		switch {
		case expiry > 0 && since > 0 && f.subscriptions.named(name) == nil && !f.needsNoConsumer(name, c) && f.loop.Now().Sub(time.UnixMilli(since)) >= expiry:
			f.deleteSubscription(name, c)
		case c.Mark() >= before || f.followsView(c):
		case evictedBefore >= expiredBefore:
			listed := f.list(name, c)
			f.drop(c, before, nil, func(messages int64) { listed().Dropped = messages })
		case deadLettering[c]:
			listed := f.list(name, c)
			f.drop(c, before, &f.delays.Pending, func(messages int64) { listed().DeadLettered = messages })
		default:
			listed := f.list(name, c)
			f.drop(c, before, &f.delays.Pending, func(messages int64) { listed().Dropped = messages })
		}
	}
}

func (f *forecast) staysLinked(cluster string) bool {
	return slices.Contains(f.policies.OtherClusters(f.config.Cluster), cluster)
}

func (f *forecast) abandon(l *link) {
	f.counting = append(f.counting, f.countBacklog(l.cursor, func(messages int64) { f.effect.Stranded += messages }))
}

// deleteIfLeftInactive goes by the subscriptions and backlogs that the change leaves.
func (f *forecast) deleteIfLeftInactive(next func(error)) {
	rest := f.rest()
	rest.BacklogSinceUnixMillis = 0
	for _, s := range f.effect.Subscriptions {
		if s.Deleted && f.cursors.Get(s.Name) != nil {
			rest.Subscriptions--
		}
	}
	if f.slowest(f.marks) < f.log.End() {
		rest.BacklogSinceUnixMillis = 1
	}
	replicates := slices.ContainsFunc(slices.Collect(maps.Keys(f.links)), func(cluster string) bool { return f.staysLinked(cluster) && f.links[cluster].hasWork() })
	if at, ever := inactiveAt(rest, f.policies); ever && !at.After(f.soon) && !f.effect.Deleted && f.guest == nil && !f.hasClients() && !replicates {
		f.effect, f.counting = preview.Topic{Name: f.effect.Name}, nil
		f.deleteAll()
	}
	next(nil)
}

// slowest is the first entry that a subscription needs, with some of them moved.
func (f *forecast) slowest(marks map[*cursor.Cursor]entry.Number) entry.Number {
	floor := f.log.End()
	for _, c := range f.cursors.All() {
		if mark, moved := marks[c]; moved {
			floor = min(floor, mark)
		} else if !f.followsView(c) {
			floor = min(floor, c.Mark())
		}
	}
	return floor
}

// trim counts the ledgers that would go soon. Readers come and go, and a compaction is begun to free a ledger, so neither is taken to keep one.
func (f *forecast) trim(next func(error)) {
	keptFrom := func(p *policy.Resolved, marks map[*cursor.Cursor]entry.Number) entry.Number {
		floor := min(f.slowest(marks), f.visibleEnd(), f.outbox.Oldest())
		for _, cluster := range p.OtherClusters(f.config.Cluster) {
			if l := f.links[cluster]; l != nil {
				floor = min(floor, l.cursor.Mark())
			}
		}
		for s := range f.log.Segments {
			if at, ever := releaseAt(p, time.UnixMilli(s.EndMillis), s.BytesAfter); s.End > floor || !ever || at.After(f.soon) {
				return s.Start
			}
		}
		return f.log.End()
	}
	if anyway, then := keptFrom(&f.Topic.policies, nil), keptFrom(f.policies, f.marks); then > anyway && !f.effect.Deleted {
		f.effect.DeletedBytes = f.log.BytesFrom(anyway) - f.log.BytesFrom(then)
		f.counting = append(f.counting, f.countUnacked(cursor.New(anyway), then, nil, func(messages int64) { f.effect.DeletedMessages = messages }))
	}
	next(nil)
}
