package topic

import (
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/internal/entry"
)

// LinkStats is what a topic exchanges with one other cluster.
type LinkStats struct {
	Topic, Cluster string
	// Outbound is false for a cluster that only sends.
	Outbound bool
	In, Out  Traffic
	// InSince and OutSince are when each direction attached, or zero.
	InSince, OutSince time.Time
	// BacklogMessages is an estimate where many entries from other clusters lie among those that wait.
	BacklogEntries, BacklogMessages, BacklogBytes int64
	// Untold means that acknowledgements wait.
	Untold bool
	// Delay is the age of the oldest entry that waits.
	Delay time.Duration
	// Stalled says in words why entries or acknowledgements are not moving, or is empty.
	Stalled string
}

// IsLinked reports whether the topic is replicated to any other cluster. It does not block.
func (t *Topic) IsLinked() bool { return t.linked.Load() }

// Links calls done on the loop. It reads one entry for each link that has a backlog, and with messages a few more to count those.
func (t *Topic) Links(messages bool, done func([]LinkStats)) {
	t.loop.Post(func() {
		if t.closing {
			done(nil)
			return
		}
		stats, steps := t.linkStats(messages)
		inTurn(steps, func(error) { done(stats) })
	})
}

// linkStats are whole once the steps have run. Those never fail, since a link that cannot read is the one to report.
func (t *Topic) linkStats(messages bool) (all []LinkStats, steps []step) {
	now := t.loop.Now()
	clusters := slices.AppendSeq(slices.Collect(maps.Keys(t.links)), maps.Keys(t.inbound))
	slices.Sort(clusters)
	clusters = slices.Compact(clusters)
	all = make([]LinkStats, len(clusters))
	for i, cluster := range clusters {
		stats := &all[i]
		stats.Topic, stats.Cluster = t.name.String(), cluster
		if p := t.inbound[cluster]; p != nil {
			stats.In, stats.InSince = p.in.read(p.request.About.Since, now), p.request.About.Since
		}
		l := t.links[cluster]
		if l == nil {
			continue
		}
		stats.Outbound, stats.Out, stats.Untold, stats.Stalled = true, l.out.read(t.loadedAt, now), l.hasUntold(), l.stalled()
		if l.isAttached() {
			stats.OutSince = l.attempt.since
		}
		if !l.hasBacklog() {
			continue
		}
		mark, end := l.cursor.Mark(), t.log.End()
		stats.BacklogEntries = l.cursor.Backlog(end)
		stats.BacklogBytes = int64(float64(t.log.BytesFrom(mark)) * float64(stats.BacklogEntries) / float64(end-mark))
		steps = append(steps, t.ageOf(mark, func(e *entry.Envelope) int64 { return e.UnixMillis }, func(age time.Duration) { stats.Delay = age }))
		if messages {
			count := t.countBacklog(l.cursor, func(count int64) { stats.BacklogMessages = max(count, 0) })
			steps = append(steps, func(next func(error)) { count(func(error) { next(nil) }) })
		}
	}
	return all, steps
}

func (l *link) stalled() string {
	switch {
	case l.problem != nil && l.hasWork():
		return l.problem.Error()
	case l.isAttached() && l.dispatch.ReadError() != nil:
		return "its next entry cannot be read: " + l.dispatch.ReadError().Error()
	case len(l.refused) > 0:
		return l.refused[slices.Min(slices.Collect(maps.Keys(l.refused)))].Error()
	}
	return ""
}
