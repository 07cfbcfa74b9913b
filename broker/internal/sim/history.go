package sim

import (
	"fmt"

	"github.com/varve-io/varve/internal/entry"
)

// history is what clients have been told. It is the judge of a run.
type history struct {
	world *world
	// seen has every entry that was confirmed to a producer or given to a reader.
	seen                     map[entry.Number]sighting
	end                      entry.Number
	askedAcks, confirmedAcks map[entry.Number]bool
}

type sighting struct {
	id      entry.ID
	payload string
}

func (h *history) observe(n entry.Number, id entry.ID, payload string) {
	now := sighting{id, payload}
	if before, seen := h.seen[n]; !seen {
		h.world.tracef("entry %d is %v", n, now)
	} else if before != now {
		h.world.failf("entry %d was %v, and is now %v", n, before, now)
	}
	h.seen[n], h.end = now, max(h.end, n+1)
}

func (h *history) read(entries []entry.Entry) {
	for _, e := range entries {
		h.observe(e.Number, e.ID, string(e.Payload))
	}
}

// judge takes the whole topic, as its last owner reads it once the faults are over.
func (h *history) judge(last *owner, entries []entry.Entry) {
	w := h.world
	if entry.Number(len(entries)) < h.end {
		w.failf("%d entries were confirmed, and %d are left", h.end, len(entries))
	}
	h.read(entries)
	nextOf := map[int]int{}
	for i, e := range entries {
		var producer, sequence int
		if _, err := fmt.Sscan(string(e.Payload), &producer, &sequence); err != nil || sequence != nextOf[producer] {
			w.failf("entry %d is %q, where that producer's message %d belongs", i, e.Payload, nextOf[producer])
		}
		nextOf[producer]++
		if e.FirstMessage != int64(i) || i > 0 && (e.UnixMillis < entries[i-1].UnixMillis || e.ID.Ledger < entries[i-1].ID.Ledger) {
			w.failf("entry %d is out of order: %v, %+v", i, e.ID, e.Envelope)
		}
		if acked := last.cursor.IsAcked(e.Number); acked && !h.askedAcks[e.Number] || !acked && h.confirmedAcks[e.Number] {
			w.failf("entry %d is acknowledged: %v", i, acked)
		}
		// An entry that is short of its quorum is a loss waiting to happen.
		if i+1 == len(entries) || entries[i+1].ID.Ledger != e.ID.Ledger {
			if short := w.shortOfCopies(e.ID.Ledger, e.ID.Entry+1, w.quorum.Ack); short != "" {
				w.failf("%s", short)
			}
		}
	}
}
