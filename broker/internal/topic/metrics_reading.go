package topic

import (
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/names"
)

// Amount is a total since something began.
type Amount struct {
	Since           time.Time
	Messages, Bytes int64
}

func (m *meter) total(since time.Time) Amount { return Amount{since, m.Messages, m.Bytes} }

// Reading is what metrics need of a topic. It has totals and no rates, so taking one changes nothing.
type Reading struct {
	Name    names.Topic
	In, Out Amount
	// Writes is nil before the first.
	Writes *Writes
	// StoredBytes is one copy. What is in both tiers is in both BookieBytes and OffloadedBytes.
	StoredBytes, BookieBytes, OffloadedBytes int64
	// BacklogLimit is zero for none.
	BacklogBytes, BacklogLimit int64
	// Copies is zero if no policy says how many.
	Copies                        int
	Producers, Consumers, Readers int
	OverQuota                     bool
	// Subscriptions lacks those of readers.
	Subscriptions []SubscriptionReading
	Links         []LinkReading
}

// Lag is what a subscription or a link has yet to get through.
type Lag struct {
	Entries int64
	// First is the oldest of them that is due, and Millis is no earlier than when it came to be. Millis is zero if none is due.
	First  entry.Number
	Millis int64
}

// SubscriptionReading is one durable subscription.
type SubscriptionReading struct {
	Name string
	Lag
	// Out and Redelivered begin anew whenever it has been without a consumer.
	Out                           Amount
	Redelivered, Delayed, Unacked int64
	Consumers                     int
	Blocked                       bool
	// Reason is one of a few words for what its backlog waits for. It is empty if it has none.
	Reason string
}

// LinkReading is what a topic exchanges with one other cluster.
type LinkReading struct {
	Cluster string
	Lag
	In, Out   Amount
	Connected bool
}

// Read calls done on the loop, with nil if the topic is closing. It does no I/O. It refuses while an earlier call
// waits, so that nothing piles up behind a loop that is stuck.
func (t *Topic) Read(done func(*Reading)) (asked bool) {
	if t.beingRead.Swap(true) {
		return false
	}
	t.loop.Post(func() {
		if t.beingRead.Store(false); t.closing {
			done(nil)
		} else {
			done(t.reading())
		}
	})
	return true
}

func (t *Topic) reading() *Reading {
	r := &Reading{
		Name: t.name, In: t.in.total(t.loadedAt), Out: t.out.total(t.loadedAt), Producers: len(t.producers), OverQuota: t.overQuota != nil,
		BacklogLimit: t.policies.BacklogSize.Limit, Copies: t.policies.Quorum.Copies.Write,
		Subscriptions: make([]SubscriptionReading, 0, t.cursors.Len()), Links: t.linkReadings(),
	}
	if t.writes != nil {
		r.Writes = new(t.writes.Writes)
	}
	for s := range t.log.Segments {
		if r.StoredBytes += s.Bytes; s.Place != log.InObject {
			r.BookieBytes += s.Bytes
		}
		if s.Place != log.OnBookies {
			r.OffloadedBytes += s.Bytes
		}
	}
	r.BacklogBytes = t.log.BytesFrom(t.backlogStart())
	for s := range t.subscriptions.all {
		if r.Consumers += len(s.consumers); !s.durable {
			r.Readers++
		}
	}
	for name, c := range t.cursors.All() {
		r.Subscriptions = append(r.Subscriptions, t.subscriptionReading(name, c))
	}
	return r
}

func (t *Topic) subscriptionReading(name string, c *cursor.Cursor) SubscriptionReading {
	r := SubscriptionReading{Name: name, Lag: Lag{Entries: c.Backlog(t.log.End())}}
	var status dispatch.Status
	if s := t.subscriptions.named(name); s != nil {
		status = s.dispatch.Status()
		r.Out, r.Redelivered, r.Unacked = Amount{s.since, status.Messages, status.Bytes}, status.Redelivered, status.Unacked
		r.Consumers, r.Blocked = len(s.consumers), status.Blocked
	}
	if r.Entries > 0 {
		if r.Delayed = c.UnackedAmong(&t.delays.Pending); r.Delayed < r.Entries {
			r.Lag = t.lagFrom(t.firstDue(c), r.Entries)
		}
		r.Reason = string(t.stallOf(name, c, status.Stall).Reason)
	}
	return r
}

// firstDue passes over delayed entries, so that a message for tomorrow does not make its subscription look a day behind.
func (t *Topic) firstDue(c *cursor.Cursor) entry.Number {
	if !t.delays.Pending.Contains(uint64(c.Mark())) {
		return c.Mark()
	}
	due := c.UnackedBefore(t.log.End())
	if due.AndNot(&t.delays.Pending); due.IsEmpty() {
		return t.log.End()
	}
	return entry.Number(due.Minimum())
}

func (t *Topic) lagFrom(first entry.Number, entries int64) Lag {
	if first = max(first, t.log.Start()); first >= t.log.End() {
		return Lag{Entries: entries}
	}
	return Lag{entries, first, dueMillis(t.estimateOf(first))}
}

// estimateOf needs no read. It takes an entry that is not at hand to have had no delay, or one in an object would never be old.
func (t *Topic) estimateOf(n entry.Number) *entry.Envelope {
	latest, exact := t.log.AtLeast(n)
	if !exact {
		latest.DueMillis = 0
	}
	return &latest
}

func dueMillis(e *entry.Envelope) int64 { return max(e.UnixMillis, e.DueMillis) }

func (t *Topic) linkReadings() (all []LinkReading) {
	inFrom := func(cluster string) Amount {
		if p := t.inbound[cluster]; p != nil {
			return p.in.total(p.request.About.Since)
		}
		return Amount{}
	}
	for cluster, l := range t.links {
		r := LinkReading{Cluster: cluster, In: inFrom(cluster), Out: l.out.total(t.loadedAt), Connected: l.isAttached()}
		if l.hasBacklog() {
			r.Lag = t.lagFrom(l.cursor.Mark(), l.cursor.Backlog(t.log.End()))
		}
		all = append(all, r)
	}
	for cluster := range t.inbound {
		if t.links[cluster] == nil {
			all = append(all, LinkReading{Cluster: cluster, In: inFrom(cluster)})
		}
	}
	return all
}

// Date makes a Lag's Millis exact, at the cost of one read from a bookie at most. It calls done on the loop, with zero
// if that fails, or if only an object has the entry.
func (t *Topic) Date(first entry.Number, done func(millis int64)) {
	t.loop.Post(func() {
		if t.closing || first < t.log.BookiesStart() || first >= t.log.End() {
			done(0)
			return
		}
		t.log.Envelope(first, func(e entry.Envelope, err error) {
			if err != nil {
				done(0)
				return
			}
			done(dueMillis(&e))
		})
	})
}
