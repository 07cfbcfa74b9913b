package topic

import (
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/dispatch"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/internal/entry"
)

// maxHoles bounds the gaps in a cursor that statistics list, and read entries to count exactly.
const maxHoles = 100

// Traffic is totals since something was loaded or attached, and their recent rates a second.
type Traffic struct {
	Messages, Bytes        int64
	MessageRate, BytesRate float64
}

// meter needs no timer: its rates are over the time between the last two readings that were a second apart.
type meter struct {
	Traffic
	sampled                 time.Time
	messagesThen, bytesThen int64
}

func (m *meter) add(messages, bytes int) {
	m.Messages, m.Bytes = m.Messages+int64(messages), m.Bytes+int64(bytes)
}

func (m *meter) read(began, now time.Time) Traffic {
	if m.sampled.IsZero() {
		m.sampled = began
	}
	if seconds := now.Sub(m.sampled).Seconds(); seconds >= 1 {
		m.MessageRate, m.BytesRate = float64(m.Messages-m.messagesThen)/seconds, float64(m.Bytes-m.bytesThen)/seconds
		m.sampled, m.messagesThen, m.bytesThen = now, m.Messages, m.Bytes
	}
	return m.Traffic
}

func (m *meter) readFrom(counts dispatch.Counts, began, now time.Time) Traffic {
	m.Messages, m.Bytes = counts.Messages, counts.Bytes
	return m.read(began, now)
}

// Stats is a topic at one moment.
type Stats struct {
	In, Out Traffic
	// BacklogBytes is what the slowest subscription keeps from being trimmed.
	StoredEntries, StoredBytes, BacklogBytes int64
	// EntriesEver counts those that were trimmed too.
	EntriesEver int64
	// Delayed is how many entries are not yet due.
	Delayed int64
	// LastMillis is the time of the Last entry, or zero if the topic holds none.
	CreatedMillis, LastMillis int64
	Last                      entry.ID
	Terminated, Deduplicating bool
	// OverQuota says in words why producers are stopped, or is empty.
	OverQuota string
	// ProducerEpoch is that of the last grant of exclusive access, if there has been one.
	ProducerEpoch *uint64
	Offload       OffloadStatus
	Compaction    CompactionStatus
	// Transactions counts those that are open, and have sent or acknowledged anything here.
	Transactions  int
	Ledgers       []log.Segment
	Producers     []ProducerStats     // In order of name.
	Links         []LinkStats         // In order of cluster.
	Subscriptions []SubscriptionStats // In order of name, with readers'.
}

// ProducerStats is one producer.
type ProducerStats struct {
	About
	Name    string
	Access  Access
	Waiting bool
	In      Traffic
}

// SubscriptionStats is one subscription.
type SubscriptionStats struct {
	Name                string
	Durable, Replicated bool
	// Type means nothing while there are no consumers.
	Type       dispatch.Type
	Properties map[string]string
	Out        Traffic
	// BacklogMessages is exact unless the cursor has many holes among batches of different sizes.
	BacklogEntries, BacklogMessages, BacklogBytes int64
	// BacklogAge is how long its oldest unacknowledged entry has been due. For one that is only in an object, it is the least that it can be.
	BacklogAge time.Duration
	// LastAck is zero if its present consumers have acknowledged nothing.
	LastAck time.Time
	// Delayed is how many of the backlog's entries are not yet due.
	Delayed, Unacked, Redelivered int64
	Blocked                       bool
	// Moving is the messages that have left it, and have yet to reach another topic.
	Moving int64
	// Stall has no words unless it is not moving.
	Stall dispatch.Stall
	// AckedThrough is the entry before the first unacknowledged one, and Next the one to be sent next.
	AckedThrough, Next entry.ID
	// Acked is the first and last entry of each run that is acknowledged beyond that, up to a bound.
	Acked     [][2]entry.ID
	Consumers []ConsumerStats
}

// ConsumerStats is one consumer.
type ConsumerStats struct {
	About
	Name     string
	Priority int32
	Out      Traffic
	dispatch.ConsumerStatus
	// LastFlow is when it last gave permits, or zero.
	LastFlow time.Time
}

// Stats reads a few entries for each subscription that has a backlog.
func (t *Topic) Stats() (*Stats, error) {
	return await(t, func(done func(*Stats, error)) {
		stats, cursors := t.snapshot()
		var counting []step
		stats.Ledgers = slices.Collect(t.log.Segments)
		stats.Links, counting = t.linkStats(true)
		for i := range stats.Subscriptions {
			s := &stats.Subscriptions[i]
			c := cursors[s.Name]
			spans, _ := c.AckedSpans(maxHoles)
			for _, span := range spans {
				s.Acked = append(s.Acked, [2]entry.ID{t.log.IDOf(span.Start), t.log.IDOf(span.End - 1)})
			}
			if counting = append(counting, t.countBacklog(c, func(messages int64) { s.BacklogMessages = messages })); s.BacklogEntries > 0 {
				counting = append(counting, t.ageOf(t.firstDue(c), dueMillis, func(age time.Duration) { s.BacklogAge = age }))
			}
		}
		inTurn(counting, func(err error) { done(stats, err) })
	})
}

// snapshot is all that takes no read, and each subscription's cursor.
func (t *Topic) snapshot() (*Stats, map[string]*cursor.Cursor) {
	now := t.loop.Now()
	stats := &Stats{
		In: t.in.read(t.loadedAt, now), Out: t.out.read(t.loadedAt, now),
		StoredEntries: int64(t.log.End() - t.log.Start()), StoredBytes: t.log.BytesFrom(t.log.Start()), EntriesEver: int64(t.log.End()),
		BacklogBytes: t.log.BytesFrom(t.backlogStart()), Delayed: int64(t.delays.Pending.GetCardinality()),
		Terminated: t.terminated, Deduplicating: t.dedup.Enabled(), Offload: t.offloadStatus(),
		Compaction: t.compactionStatus(), Transactions: len(t.uncommitted.Open()),
	}
	last, envelope := t.log.Last()
	stats.Last, stats.LastMillis, stats.CreatedMillis = last, envelope.UnixMillis, t.claim.Record().GetCreatedUnixMillis()
	if t.overQuota != nil {
		stats.OverQuota = t.overQuota.Error()
	}
	if t.producerEpochs > 0 {
		stats.ProducerEpoch = new(t.producerEpochs - 1)
	}
	for _, name := range slices.Sorted(maps.Keys(t.producers)) {
		p := t.producers[name]
		stats.Producers = append(stats.Producers, ProducerStats{
			p.request.About, name, p.request.Access, slices.Contains(t.waiting, p), p.in.read(p.request.About.Since, now),
		})
	}
	cursors := maps.Collect(t.cursors.All())
	for s := range t.subscriptions.all {
		cursors[s.name] = s.cursor
	}
	stats.Links, _ = t.linkStats(false)
	for _, name := range slices.Sorted(maps.Keys(cursors)) {
		stats.Subscriptions = append(stats.Subscriptions, t.subscriptionStats(name, cursors[name], now))
	}
	return stats, cursors
}

func (t *Topic) subscriptionStats(name string, c *cursor.Cursor, now time.Time) SubscriptionStats {
	stats := SubscriptionStats{
		Name: name, Durable: t.cursors.Get(name) != nil, Replicated: c.Details().Replicated, Properties: c.Details().Properties,
		BacklogEntries: c.Backlog(t.log.End()), BacklogBytes: t.log.BytesFrom(c.Mark()), Delayed: c.UnackedAmong(&t.delays.Pending),
		AckedThrough: t.log.IDOf(c.Mark() - 1), Next: t.idOrNext(c.Mark()), Moving: t.moveStats(name).Messages,
	}
	s := t.subscriptions.named(name)
	if s == nil {
		stats.Stall = t.stallOf(name, c, dispatch.Stall{})
		return stats
	}
	status := s.dispatch.Status()
	stats.LastAck = s.lastAck
	stats.Type, stats.Next, stats.Out = s.dispatch.Type(), t.idOrNext(s.dispatch.Wanted()), s.out.readFrom(status.Counts, s.since, now)
	stats.Unacked, stats.Redelivered, stats.Blocked, stats.Stall = status.Unacked, status.Redelivered, status.Blocked, t.stallOf(name, c, status.Stall)
	for _, consumer := range s.consumers {
		status := s.dispatch.StatusOf(consumer.attachment)
		stats.Consumers = append(stats.Consumers, ConsumerStats{
			consumer.about, consumer.attachment.Name, consumer.attachment.Priority, consumer.out.readFrom(status.Counts, consumer.about.Since, now),
			status, consumer.lastFlow,
		})
	}
	return stats
}
