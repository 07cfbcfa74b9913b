package topic

import (
	"math"

	"github.com/varve-io/varve/internal/entry"
)

const (
	// The dedup marks, the delay index, the open transactions and the origins are saved after this much, which bounds what a load reads again.
	checkpointEntries = 10_000
	checkpointBytes   = 16 << 20
	// releasePerTurn keeps a million entries that are due at once from holding up the loop.
	releasePerTurn = 10_000
)

// derived is the bookkeeping for the state that follows from the entries.
type derived struct {
	unsavedEntries, unsavedBytes int
	due                          alarm
}

func (t *Topic) observe(entries []entry.Entry, bytes int) {
	deduplicating, tracked := t.dedup.Observes(), entries[len(entries)-1].Tracked && !t.name.Volatile
	if !deduplicating && !tracked && !t.origins.Enabled() {
		return
	}
	if t.origins.Enabled() {
		t.origins.Observe(entries)
	}
	if deduplicating {
		t.dedup.Observe(entries)
	}
	if tracked {
		t.delays.Observe(entries)
		t.awaitDue()
		if aborted := t.uncommitted.Observe(entries); aborted != nil {
			t.dropAborted(aborted)
		}
	}
	d := &t.derived
	if d.unsavedEntries, d.unsavedBytes = d.unsavedEntries+len(entries), d.unsavedBytes+bytes; d.unsavedEntries >= checkpointEntries || d.unsavedBytes >= checkpointBytes {
		t.checkpoint()
	}
}

// checkpoint has the next save cover every entry so far.
func (t *Topic) checkpoint() {
	if t.derived.unsavedEntries == 0 {
		return
	}
	t.derived.unsavedEntries, t.derived.unsavedBytes = 0, 0
	attached := map[uint64]bool{}
	for _, p := range t.producers {
		attached[p.id] = true
	}
	t.dedup.Checkpoint(t.loop.Now(), attached, func(id entry.TxnID) bool { return t.transactions.open[id] != nil || t.uncommitted.Share(id) != nil })
	t.delays.Checkpoint()
	t.origins.Checkpoint()
	t.state.Changed()
}

// replay brings them up to the log's end before any client is let in. It then saves them, so
// that loads in quick succession do not each have more to read.
func (t *Topic) replay(next func(error)) {
	from := t.log.End()
	enabling := t.policies.Dedup && !t.name.Volatile && !t.dedup.Enabled()
	if t.dedup.Observes() {
		from = t.dedup.Through()
	}
	if t.origins.Enabled() {
		from = min(from, t.origins.Through())
	}
	readOn := func(from entry.Number) {
		t.scan(from, func(err error) {
			if t.checkpoint(); err != nil || !enabling {
				next(err)
				return
			}
			// Earlier entries do not count: a producer may have started its ids afresh since.
			t.dedup.Enable(t.log.End())
			t.state.Changed()
			t.state.Sync(next)
		})
	}
	if !t.log.HasTracked() {
		readOn(from)
		return
	}
	through := max(t.delays.Through(), t.surelyIndexed())
	t.log.Envelope(max(min(through, t.log.End()-1), t.log.Start()), func(first entry.Envelope, err error) {
		if err == nil && first.Tracked {
			readOn(min(from, through))
			return
		}
		t.log.Bisect(through, t.log.End(), func(e *entry.Envelope) bool { return e.Tracked }, func(firstTracked entry.Number, err error) {
			if err != nil {
				next(err)
				return
			}
			readOn(min(from, firstTracked))
		})
	})
}

func (t *Topic) scan(from entry.Number, done func(error)) {
	if from = max(from, t.log.Start()); from >= t.log.End() {
		done(nil)
		return
	}
	t.log.Scan(from, math.MaxInt64, func(entries []entry.Entry, err error) {
		if err != nil {
			done(err)
			return
		}
		t.observe(entries, 0)
		t.config.Metrics.replayedEntries.Add(float64(len(entries)))
		t.scan(from+entry.Number(len(entries)), done)
	})
}
