package log

import (
	"fmt"
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// rememberedLedgers bounds the closed ledgers whose metadata a log keeps at hand.
const rememberedLedgers = 8

// Cached returns confirmed entries from n on, if they are in memory.
func (l *Log) Cached(n entry.Number) []entry.Entry { return l.config.Cache.get(&l.shelf, n) }

// Keep caches consecutive entries for as long as there is room.
func (l *Log) Keep(entries []entry.Entry) {
	if l.stopped == nil {
		l.config.Cache.put(&l.shelf, entries)
	}
}

// Forget drops cached entries before n, which nobody is expected to want.
func (l *Log) Forget(n entry.Number) { l.config.Cache.dropBefore(&l.shelf, n) }

// CachesBefore reports whether Forget(n) would drop anything.
func (l *Log) CachesBefore(n entry.Number) bool { return l.config.Cache.holdsBefore(&l.shelf, n) }

// ReadCost estimates the memory that Read(from) will take.
func (l *Log) ReadCost(from entry.Number) int64 {
	found, end := l.chain.linkOf(from)
	entries, bytes := int64(end.entries-found.start.entries), end.bytes-found.start.bytes
	return max(min(bytes, ledger.MaxCallBytes), bytes/entries)
}

// Read fetches confirmed entries from storage, at least one, and caches them.
func (l *Log) Read(from entry.Number, done func([]entry.Entry, error)) {
	last := l.config.Cache.nextAfter(&l.shelf, from, l.End()) - 1
	l.read(from, last, func(entries []entry.Entry, err error) {
		if err == nil {
			l.Keep(entries)
		}
		done(entries, err)
	})
}

// Envelope describes a confirmed entry, at the cost of reading that one at most.
func (l *Log) Envelope(n entry.Number, done func(entry.Envelope, error)) {
	if cached := l.Cached(n); len(cached) > 0 {
		done(cached[0].Envelope, nil)
		return
	}
	l.read(n, n, func(entries []entry.Entry, err error) {
		if err != nil {
			done(entry.Envelope{}, err)
			return
		}
		done(entries[0].Envelope, nil)
	})
}

func (l *Log) read(from, last entry.Number, done func([]entry.Entry, error)) {
	found, end := l.chain.linkOf(from)
	firstID, lastID := int64(from-found.start.entries), int64(min(last, end.entries-1)-found.start.entries)
	l.lookup(found.ledger, func(source ledger.Ledger, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		l.config.Ledgers.Read(l.loop, source, firstID, lastID, ledger.MaxCallBytes, func(stored []ledger.Entry, err error) {
			if err != nil {
				done(nil, err)
				return
			}
			done(parseEntries(stored, from))
		})
	})
}

func parseEntries(stored []ledger.Entry, from entry.Number) ([]entry.Entry, error) {
	entries := make([]entry.Entry, len(stored))
	for i, s := range stored {
		id := entry.ID{Ledger: s.Ledger, Entry: s.ID}
		envelope, payload, err := entry.Parse(s.Data)
		if err != nil {
			return nil, fmt.Errorf("entry %v: %w", id, err)
		}
		entries[i] = entry.Entry{ID: id, Number: from + entry.Number(i), Envelope: envelope, Payload: payload}
	}
	return entries, nil
}

func (l *Log) lookup(id entry.LedgerID, done func(ledger.Ledger, error)) {
	if l.writer != nil && l.writer.Ledger().ID == id {
		done(l.writer.Ledger(), nil)
		return
	}
	use := func(found ledger.Ledger, err error) {
		if err == nil {
			l.remember(found)
		}
		done(found, err)
	}
	if i := slices.IndexFunc(l.recently, func(known ledger.Ledger) bool { return known.ID == id }); i >= 0 {
		use(l.recently[i], nil)
		return
	}
	l.config.Ledgers.Lookup(l.loop, id, use)
}

func (l *Log) remember(closed ledger.Ledger) {
	l.recently = append(slices.DeleteFunc(l.recently, func(known ledger.Ledger) bool { return known.ID == closed.ID }), closed)
	if len(l.recently) > rememberedLedgers {
		l.recently = slices.Delete(l.recently, 0, 1)
	}
}

// FindTime returns the first entry whose broker time is at or after the given one, or End.
func (l *Log) FindTime(unixMillis int64, done func(entry.Number, error)) {
	var bisect func(from, to entry.Number)
	bisect = func(from, to entry.Number) {
		if from == to {
			done(from, nil)
			return
		}
		middle := from + (to-from)/2
		l.Envelope(middle, func(envelope entry.Envelope, err error) {
			switch {
			case err != nil:
				done(0, err)
			case envelope.UnixMillis < unixMillis:
				bisect(middle+1, to)
			default:
				bisect(from, middle)
			}
		})
	}
	bisect(l.chain.spanOfTime(unixMillis))
}
