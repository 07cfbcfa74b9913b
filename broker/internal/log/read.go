package log

import (
	"errors"
	"fmt"
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// rememberedLedgers bounds the closed ledgers whose metadata a log keeps at hand.
const rememberedLedgers = 8

var errTrimmed = errors.New("the entry has been deleted")

// Cached returns confirmed entries from n on, if they are in memory.
func (l *Log) Cached(n entry.Number) []entry.Entry { return l.config.Cache.get(&l.shelf, n) }

// Keep caches consecutive entries for as long as there is room.
func (l *Log) Keep(entries []entry.Entry) {
	if l.stopped == nil && !l.volatile {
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

// Read fetches confirmed entries from storage, at least one and none after last, and caches them.
func (l *Log) Read(from, last entry.Number, done func([]entry.Entry, error)) {
	l.Scan(from, min(last, l.config.Cache.nextAfter(&l.shelf, from, l.End())-1), func(entries []entry.Entry, err error) {
		if err == nil && from >= l.Start() {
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
	l.Scan(n, n, func(entries []entry.Entry, err error) {
		if err != nil {
			done(entry.Envelope{}, err)
			return
		}
		done(entries[0].Envelope, nil)
	})
}

// Scan is Read for entries that are not worth caching.
func (l *Log) Scan(from, last entry.Number, done func([]entry.Entry, error)) {
	if from < l.Start() {
		done(nil, errTrimmed)
		return
	}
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

// MessagesBefore counts those of the entries before n, from the topic's creation on.
func (l *Log) MessagesBefore(n entry.Number, done func(int64, error)) {
	switch {
	case n == l.End():
		done(l.chain.end.messages, nil)
	case n <= l.Start():
		done(l.chain.trimmed.start.messages, nil)
	default:
		l.Envelope(n, func(envelope entry.Envelope, err error) { done(envelope.FirstMessage, err) })
	}
}

// Bytes is the size of all entries, from the topic's creation on.
func (l *Log) Bytes() int64 { return l.chain.end.bytes }

// BytesFrom estimates the size of the entries from n on, taking those of n's ledger to be alike.
func (l *Log) BytesFrom(n entry.Number) int64 {
	if n >= l.End() {
		return 0
	}
	found, end := l.chain.linkOf(max(n, l.Start()))
	share := float64(end.entries-max(n, l.Start())) / float64(end.entries-found.start.entries)
	return l.chain.end.bytes - end.bytes + int64(share*float64(end.bytes-found.start.bytes))
}

// FindTime returns the first entry from one on whose broker time is at or after the given one, or End.
func (l *Log) FindTime(from entry.Number, unixMillis int64, done func(entry.Number, error)) {
	first, last := l.chain.spanOfTime(unixMillis)
	l.Bisect(max(first, from), max(last, from), func(e *entry.Envelope) bool { return e.UnixMillis >= unixMillis }, done)
}

// Bisect returns the first entry before to that has come to something which all later ones
// have too, or else to.
func (l *Log) Bisect(from, to entry.Number, reached func(*entry.Envelope) bool, done func(entry.Number, error)) {
	if from = max(from, l.Start()); from >= to {
		done(from, nil)
		return
	}
	middle := from + (to-from)/2
	l.Envelope(middle, func(envelope entry.Envelope, err error) {
		switch {
		case middle < l.Start() || err == nil && !reached(&envelope):
			l.Bisect(middle+1, to, reached, done)
		case err != nil:
			done(0, err)
		default:
			l.Bisect(from, middle, reached, done)
		}
	})
}
