package topic

import (
	"fmt"
	"maps"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/entry"
)

const (
	// tellAfter gathers a replicated subscription's acknowledgements. With a round trip, it is what a consumer that moves gets again.
	tellAfter = 200 * time.Millisecond
	// retellAfter follows a refusal.
	retellAfter = time.Second
	// MaxToldEntries bounds one telling, and maxTelling how many a link has under way.
	MaxToldEntries = 50_000
	maxTelling     = 64
)

// RemoteAcks is what the consumers of a replicated subscription have acknowledged, by position.
// Only entries that were acknowledged are named, so one that the cluster never had is never among them.
type RemoteAcks struct {
	Subscription string
	// First means that it has just become replicated, and so does one of its name that the other cluster has.
	First bool
	// Before is where it starts, should the other cluster lack it. It acknowledges nothing of one that exists.
	Before, Acked []entry.Stretch
}

// toldName is that of the cursor which follows a subscription's as another cluster hears of it. Its
// Replicated says that the cluster has the subscription. No cluster's name has a slash.
func toldName(cluster, subscription string) string { return cluster + "/" + subscription }

func (t *Topic) toldCursor(cluster, subscription string, c *cursor.Cursor) *cursor.Cursor {
	name := toldName(cluster, subscription)
	if told := t.progress.Get(name); told != nil {
		return told
	}
	return t.progress.Create(name, max(c.Details().Start, t.origins.Base()))
}

func (t *Topic) setReplicated(name string, c *cursor.Cursor, replicated bool) {
	if c.Details().Replicated == replicated || t.name.Volatile {
		return
	}
	if c.Edit(func(d *cursor.Details) { d.Replicated = replicated }); !replicated {
		t.stopReplicating(name)
		return
	}
	t.replicated[name] = c
	t.tell.setBy(t.loop, t.loop.Now(), t.tellLinks)
}

func (t *Topic) stopReplicating(subscription string) {
	delete(t.replicated, subscription)
	for cluster, l := range t.links {
		t.progress.Delete(toldName(cluster, subscription))
		delete(l.refused, subscription)
	}
}

// SetReplicated has a durable subscription's acknowledgements go to the topic's other clusters, or no longer.
func (t *Topic) SetReplicated(name string, replicated bool) error {
	return t.change(name, Start{}, func(c *cursor.Cursor, _ entry.Number) error {
		if t.cursors.Get(name) == nil || t.name.Volatile {
			return refusal.New(refusal.Invalid, "subscription %q is not stored, so it cannot be replicated", name)
		}
		t.setReplicated(name, c, replicated)
		return nil
	})
}

// IsReplicated is what SetReplicated sets.
func (t *Topic) IsReplicated(name string) (bool, error) {
	return await(t, func(done func(bool, error)) {
		c, err := t.cursorOf(name)
		done(err == nil && c.Details().Replicated, err)
	})
}

func (t *Topic) tellSoon() {
	if len(t.replicated) > 0 && len(t.links) > 0 && !t.closing {
		t.tell.setBy(t.loop, t.loop.Now().Add(tellAfter), t.tellLinks)
	}
}

func (t *Topic) tellLinks() {
	for _, l := range t.links {
		l.tell()
	}
}

func (l *link) hasUntold() bool {
	for name, c := range l.topic.replicated {
		told := l.topic.progress.Get(toldName(l.cluster, name))
		if l.takesNone {
			return false
		} else if told == nil || !told.Details().Replicated || l.refused[name] != nil {
			return true
		}
		if _, earned := c.Ahead(told, 1); !earned.IsEmpty() {
			return true
		}
	}
	return false
}

func (l *link) tell() {
	t := l.topic
	// A map's order gives each its turn when there are more than may be under way.
	for name, c := range t.replicated {
		if l.takesNone {
			t.progress.Delete(toldName(l.cluster, name))
			continue
		}
		told := t.toldCursor(l.cluster, name, c)
		unnamed := l.isAttached() && !l.attempt.named[name]
		if l.telling[name] || len(l.telling) >= maxTelling || !unnamed && l.isAttached() && l.attempt.wire.OverQuota() != nil {
			continue
		}
		switch all, earned := c.Ahead(told, MaxToldEntries); {
		case earned.IsEmpty() && told.Details().Replicated && !unnamed:
			told.AckAll(all)
		case !l.isAttached():
			l.open()
		case l.attempt.wire.Ready():
			l.send(name, told, all, earned)
		default:
			l.attempt.noRoomToTell = true
		}
	}
}

func (l *link) send(name string, told *cursor.Cursor, all, earned *roaring64.Bitmap) {
	t, a := l.topic, l.attempt
	l.telling[name], a.named[name] = true, true
	acks := RemoteAcks{Subscription: name, First: !told.Details().Replicated, Acked: t.origins.Positions(earned)}
	if start := t.replicated[name].EarnedUpTo(told.Mark()); start >= t.origins.Base() {
		acks.Before = t.positionsBefore(start)
	}
	a.wire.Tell(acks, func(err error) {
		t.loop.Post(func() {
			if l.attempt != a {
				return
			}
			defer l.leaveIfOverQuota()
			wasFull := len(l.telling) >= maxTelling
			if delete(l.telling, name); t.progress.Get(toldName(l.cluster, name)) != told {
				t.tellSoon()
				return
			}
			if err != nil {
				delete(a.named, name)
				l.refused[name] = fmt.Errorf("the acknowledgements of subscription %q do not get through: %w", name, err)
				t.tell.setBy(t.loop, t.loop.Now().Add(retellAfter), t.tellLinks)
				return
			}
			if delete(l.refused, name); !told.Details().Replicated {
				told.Edit(func(d *cursor.Details) { d.Replicated = true })
			}
			if told.AckAll(all); !l.hasBacklog() {
				l.noteProgress()
			}
			if t.tellSoon(); wasFull || earned.GetCardinality() == MaxToldEntries {
				t.tell.setBy(t.loop, t.loop.Now(), t.tellLinks)
			}
		})
	})
}

// Acked takes what another cluster's link brings, and creates the subscription if need be. It calls done on the loop, once that is stored.
func (p *Producer) Acked(acks RemoteAcks, done func(error)) {
	t, name := p.topic, acks.Subscription
	t.loop.Post(func() {
		switch {
		case p.request.From == "" || t.name.Volatile:
			done(refusal.New(refusal.Invalid, "only a link to a persistent topic brings acknowledgements"))
			return
		case !p.admitted || p.detached || t.closing:
			done(ErrClosed)
			return
		}
		isNew := t.cursors.Get(name) == nil
		c, err := t.durableCursor(name, t.log.Start(), Declaration{})
		if err != nil {
			done(err)
			return
		}
		end := t.log.End()
		if l := t.links[p.request.From]; l != nil {
			end = l.sentAtMost()
		}
		if isNew {
			c.StartPast(t.origins.Acked(name, t.origins.WithEarlierEras(acks.Before), end))
		} else if acks.First && !c.Details().Replicated {
			// Its consumers were others than the sender's.
			c.Disown()
		}
		if isNew || acks.First {
			t.setReplicated(name, c, true)
		}
		if len(acks.Acked) > 0 {
			t.takeAcks(name, t.origins.Acked(name, acks.Acked, end))
			t.state.Changed()
		}
		t.state.Sync(done)
	})
}

func (t *Topic) ackArrived() {
	for name, entries := range t.origins.Arrived() {
		t.takeAcks(name, entries)
		t.state.Changed()
	}
}

// takeAcks passes them on only to a cluster that is linked later: each tells every other itself.
func (t *Topic) takeAcks(name string, entries *roaring64.Bitmap) {
	c := t.cursors.Get(name)
	if c == nil || entries.IsEmpty() {
		return
	}
	c.AckAll(entries)
	for cluster, l := range t.links {
		if c.Details().Replicated && !l.takesNone {
			t.toldCursor(cluster, name, c).AckAll(entries)
		}
	}
	if s := t.subscriptions.named(name); s != nil {
		s.reconcile()
	}
}

func (t *Topic) findReplicated() {
	t.replicated = maps.Collect(t.cursors.All())
	maps.DeleteFunc(t.replicated, func(_ string, c *cursor.Cursor) bool { return !c.Details().Replicated })
}
