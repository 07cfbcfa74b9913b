package bookie

import (
	"fmt"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// Add implements ledger.Bookie.
func (b *Bookie) Add(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	for i := range entries {
		if e := &entries[i]; !e.Intact() {
			done(fmt.Errorf("entry %d of ledger %d arrived damaged", e.ID, e.Ledger))
			return
		}
	}
	b.addIntact(entries, purpose, done)
}

// InProcess is a bookie as a broker in its own process sees it. No wire is between them, so
// neither works out a checksum again that the other has just set or checked.
type InProcess struct{ *Bookie }

// Add implements ledger.Bookie.
func (b InProcess) Add(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	b.addIntact(entries, purpose, done)
}

// ReadsAreChecked implements ledger.Checked.
func (InProcess) ReadsAreChecked() {}

func (b *Bookie) addIntact(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	switch err := checkShape(entries); {
	case err != nil:
		done(err)
	case purpose == ledger.ForRecovery:
		b.addMissing(entries, done)
	case purpose == ledger.ForMessages || purpose == ledger.ForState:
		b.enqueue(entries[0].Ledger, entries, purpose, done)
	default:
		// No lack of room would ever refuse it.
		done(fmt.Errorf("an add has purpose %d, which this bookie does not know", purpose))
	}
}

func isLedgerID(id entry.LedgerID) bool { return 0 < id && id <= ledger.MaxID }

func checkShape(entries []ledger.Entry) error {
	if len(entries) == 0 || len(entries) > ledger.MaxCallEntries {
		return fmt.Errorf("an add has 1 to %d entries, not %d", ledger.MaxCallEntries, len(entries))
	}
	bytes := 0
	for i := range entries {
		e := &entries[i]
		if bytes += len(e.Data); bytes > ledger.MaxEntryBytes {
			return fmt.Errorf("an add has at most %d bytes", ledger.MaxEntryBytes)
		}
		if !isLedgerID(e.Ledger) || e.Ledger != entries[0].Ledger || e.ID < 0 || e.ID >= ledger.MaxEntries || e.LastConfirmed >= e.ID {
			return fmt.Errorf("entry %d of ledger %d has impossible ids", e.ID, e.Ledger)
		}
	}
	return nil
}

// addMissing is a recovery's add, which passes over the first entries for as long as they are here and intact.
// A recovery that cannot finish is tried for ever, and is never refused for room, so its copies would fill the disk.
func (b *Bookie) addMissing(entries []ledger.Entry, done func(error)) {
	first, last := entries[0], entries[len(entries)-1]
	request := ledger.ReadRequest{Ledger: first.Ledger, First: first.ID, Last: last.ID, MaxBytes: ledger.MaxCallBytes}
	b.Read(request, func(held []ledger.Entry, _ error) {
		same := 0
		for same < min(len(held), len(entries)) && held[same].ID == entries[same].ID && held[same].Checksum == entries[same].Checksum {
			same++
		}
		if rest := entries[same:]; same > 0 && len(rest) > 0 {
			b.addMissing(rest, done)
		} else {
			b.enqueue(first.Ledger, rest, ledger.ForRecovery, done)
		}
	})
}

// enqueue takes entries that have been checked. With none, it only finds out whether they would be refused.
func (b *Bookie) enqueue(id entry.LedgerID, entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	arrived := b.loop.Now()
	b.loop.Post(func() {
		b.core.add(id, entries, purpose, done)
		added := &b.core.queue[len(b.core.queue)-1]
		added.offered, added.arrived = len(entries), arrived
		b.writeNext()
	})
}

// Probe implements ledger.Bookie.
func (b *Bookie) Probe(id entry.LedgerID, done func(error)) {
	b.enqueue(id, nil, ledger.ForMessages, done)
}

// Fence implements ledger.Bookie.
func (b *Bookie) Fence(id entry.LedgerID, done func(int64, error)) {
	b.afterFence(id, func(err error) {
		if err != nil {
			done(ledger.None, err)
			return
		}
		done(b.index.LastConfirmed(id))
	})
}

func (b *Bookie) afterFence(id entry.LedgerID, then func(error)) {
	b.loop.Post(func() {
		if !isLedgerID(id) {
			then(fmt.Errorf("there can be no ledger %d", id))
			return
		}
		b.core.fence(id, then)
		b.writeNext()
	})
}
