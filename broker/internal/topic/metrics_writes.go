package topic

import (
	"slices"
	"time"

	"github.com/varve-io/varve/internal/entry"
)

// These are the upper bounds of Pulsar's buckets, each of which has one more for the rest.
var (
	latencyBounds = [...]time.Duration{
		time.Millisecond / 2, time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 20 * time.Millisecond,
		50 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond, time.Second,
	}
	sizeBounds = [...]int{128, 512, 1 << 10, 2 << 10, 4 << 10, 16 << 10, 100 << 10, 1 << 20}
)

// Writes counts the entries that one load of a topic has stored.
type Writes struct {
	// ByLatency has only those of producers and links.
	ByLatency [len(latencyBounds) + 1]int64
	BySize    [len(sizeBounds) + 1]int64
}

// burst is the entries that were appended in one turn of the loop. They are timed together, so that the clock is not read for each.
type burst struct {
	began   time.Time
	entries int
}

// writeMeter is a topic's from its first write on.
type writeMeter struct {
	Writes
	forming burst
	// waiting is in the order of their answers. Producers' charges on the memory budget bound it.
	waiting []burst
	// Naming a method allocates, so these are named once.
	endBurst func()
	answered func(error)
}

// keptBursts is how much of a busy spell's queue an idle topic holds on to.
const keptBursts = 4

func (t *Topic) startWriteMeter() {
	if t.writes == nil {
		t.writes = &writeMeter{endBurst: t.endBurst, answered: t.timeBurst}
	}
}

// timeAppend comes just before an append.
func (t *Topic) timeAppend() {
	if t.name.Volatile {
		return
	}
	t.startWriteMeter()
	if t.writes.forming.entries++; t.writes.forming.entries == 1 {
		t.writes.forming.began = t.loop.Now()
		t.loop.Post(t.writes.endBurst)
	}
}

func (t *Topic) endBurst() {
	t.writes.waiting, t.writes.forming = append(t.writes.waiting, t.writes.forming), burst{}
	t.log.After(t.writes.answered)
}

func (t *Topic) timeBurst(err error) {
	waiting := t.writes.waiting
	b := waiting[0]
	if t.writes.waiting = waiting[1:]; len(waiting) == 1 {
		if t.writes.waiting = nil; cap(waiting) <= keptBursts {
			t.writes.waiting = waiting[:0]
		}
	}
	if err == nil {
		took := t.loop.Now().Sub(b.began)
		bucket, _ := slices.BinarySearch(latencyBounds[:], took)
		t.writes.ByLatency[bucket] += int64(b.entries)
		t.config.Metrics.confirmSeconds.Record(took, b.entries)
	}
}

func (t *Topic) countSizes(entries []entry.Entry) {
	if t.name.Volatile {
		return
	}
	t.startWriteMeter()
	for i := range entries {
		bucket, _ := slices.BinarySearch(sizeBounds[:], len(entries[i].Payload))
		t.writes.BySize[bucket]++
	}
}
