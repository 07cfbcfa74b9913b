package topic

import (
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/outbox"
	"github.com/varve-io/varve/client/queue"
	"github.com/varve-io/varve/internal/entry"
)

// orphanedAfter is how long a chunked message that is given up on waits for its next.
const orphanedAfter = time.Minute

// gathering is a message that is given up on, whose chunks are being looked for, so that they all go.
type gathering struct {
	chunkOf uint64
	move    outbox.Move
	next    entry.Number
	found   []entry.Number
	// lastMillis is when the latest chunk so far was stored.
	lastMillis int64
	waiters    []func(error)
}

func (q *activeQueue) gatheringOf(e *entry.Entry) *gathering {
	if i := slices.IndexFunc(q.gathering, func(g *gathering) bool { return g.chunkOf == e.ChunkOf }); i >= 0 {
		return q.gathering[i]
	}
	return nil
}

func (q *activeQueue) startGathering(e *entry.Entry, move outbox.Move) {
	if q.gatheringOf(e) == nil {
		q.gathering = append(q.gathering, &gathering{chunkOf: e.ChunkOf, move: move, lastMillis: e.UnixMillis})
		q.topic.tendSoon()
	}
}

func (q *activeQueue) gather(h *hand) {
	q.gathering = slices.DeleteFunc(q.gathering, func(g *gathering) bool {
		if !q.findChunks(g, h) {
			return false
		}
		reason := queue.Reason(g.move.Reason)
		for _, g.move.Number = range g.found {
			if q.fateOf(reason) == fateDeadLettered {
				q.addDeadLetters(g.move)
			}
			q.remove(&entry.Entry{Number: g.move.Number}, g.move.Members, holdsOnlyHere(reason))
		}
		q.topic.config.Metrics.shed.WithLabelValues(g.move.Reason, q.fateOf(reason)).Add(float64(min(len(g.found), 1)))
		g.answer(q.topic, nil)
		return true
	})
}

func (q *activeQueue) findChunks(g *gathering, h *hand) (all bool) {
	for g.next = q.cursor.NextUnacked(g.next); g.next < q.end(); g.next = q.cursor.NextUnacked(g.next + 1) {
		switch e := h.get(g.next); {
		case e == nil:
			return false
		case e.ChunkOf == g.chunkOf:
			if g.found, g.lastMillis = append(g.found, e.Number), max(g.lastMillis, e.UnixMillis); e.Messages > 0 {
				return true
			}
		case e.UnixMillis > g.lastMillis+orphanedAfter.Milliseconds():
			return true
		}
	}
	giveUp := time.UnixMilli(g.lastMillis).Add(orphanedAfter)
	if len(g.found) == 0 || !q.topic.loop.Now().Before(giveUp) {
		return true
	}
	q.topic.tendAt(giveUp)
	return false
}

func (g *gathering) answer(t *Topic, err error) {
	for _, done := range g.waiters {
		t.loop.Post(func() { done(err) })
	}
}

func (q *activeQueue) stopGathering(cause error) {
	for _, g := range q.gathering {
		g.answer(q.topic, cause)
	}
	q.gathering = nil
}
