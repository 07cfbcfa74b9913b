package log

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// rememberedLedgers bounds the closed ledgers whose metadata a log keeps at hand.
const rememberedLedgers = 8

var errTrimmed = errors.New("the entry has been deleted")

// Cached returns confirmed entries from n on, if they are in memory.
func (l *Log) Cached(n entry.Number) []entry.Entry {
	if cached := l.config.Cache.get(&l.shelf, n); len(cached) > 0 || len(l.cold.objects) == 0 {
		return cached
	}
	return l.follow(l.cachedBlock(n), n)
}

// Keep caches consecutive entries for as long as there is room.
func (l *Log) Keep(entries []entry.Entry) {
	if l.stopped == nil && !l.volatile {
		l.config.Cache.put(&l.shelf, entries)
	}
}

// Forget drops cached entries before n, which nobody is expected to want.
func (l *Log) Forget(n entry.Number) {
	if l.config.Cache.dropBefore(&l.shelf, n); n == l.End() {
		l.cold.objects, l.cold.trails = nil, nil
	}
}

// CachesBefore reports whether Forget(n) would drop anything.
func (l *Log) CachesBefore(n entry.Number) bool { return l.config.Cache.holdsBefore(&l.shelf, n) }

// ReadCost estimates the memory that Read(from) will take. A read that only an object can answer has
// memory of its own, so that a store which hangs ties up none of what other deliveries need.
func (l *Log) ReadCost(from entry.Number) int64 {
	if from < l.BookiesStart() {
		return 0
	}
	found, end := l.chain.linkOf(from)
	entries, bytes := int64(end.entries-found.start.entries), end.bytes-found.start.bytes
	return max(min(bytes, ledger.MaxCallBytes), bytes/entries)
}

// Read fetches confirmed entries from storage, and caches them. It gives at least one, and need give none after last.
// It spares the bookies where there is an object, unless that is slow.
func (l *Log) Read(from, last entry.Number, done func([]entry.Entry, error)) {
	fromBookies := func(done func([]entry.Entry, error)) { l.fetchOnce(from, last, done) }
	fromObject := func(done func([]entry.Entry, error)) {
		l.readBlock(from, func(block []entry.Entry, err error) { done(l.follow(block, from), err) })
	}
	switch id := l.IDOf(from).Ledger; {
	case from < l.Start() || l.placeOf(id) == OnBookies:
		fromBookies(done)
	case l.placeOf(id) == InBoth:
		hedge(l, id, readWithin, fromObject, fromBookies, done)
	default:
		fromObject(done)
	}
}

// Envelope describes a confirmed entry, at the cost of one read at most.
func (l *Log) Envelope(n entry.Number, done func(entry.Envelope, error)) {
	if cached := l.config.Cache.get(&l.shelf, n); len(cached) > 0 {
		done(cached[0].Envelope, nil)
		return
	}
	// A load asks for the last entry, and must not depend on the store.
	if l.Start() <= n && n < l.BookiesStart() {
		if found, end := l.chain.linkOf(n); n == end.entries-1 {
			l.Object(found.ledger, func(object *metapb.Object, err error) {
				envelope, _, parseErr := entry.Parse(object.GetLastEnvelope())
				done(envelope, cmp.Or(err, parseErr))
			})
			return
		}
	}
	l.Scan(n, n, func(entries []entry.Entry, err error) {
		if err != nil {
			done(entry.Envelope{}, err)
			return
		}
		done(entries[0].Envelope, nil)
	})
}

// Scan is Read for entries that are not worth caching. It gives none after last, and prefers the bookies.
func (l *Log) Scan(from, last entry.Number, done func([]entry.Entry, error)) {
	fromObject := func() {
		l.readBlock(from, func(block []entry.Entry, err error) {
			if err != nil {
				done(nil, err)
				return
			}
			first := block[0].Number
			done(block[from-first:min(last-first, entry.Number(len(block)-1))+1], nil)
		})
	}
	if from < l.BookiesStart() {
		fromObject()
		return
	}
	l.readBookies(from, last, func(entries []entry.Entry, err error) {
		// The bookies' copy may have been let go meanwhile.
		if err != nil && l.placeOf(l.IDOf(from).Ledger) != OnBookies {
			fromObject()
			return
		}
		done(entries, err)
	})
}

func (l *Log) readBookies(from, last entry.Number, done func([]entry.Entry, error)) {
	found, end := l.chain.linkOf(from)
	firstID, lastID := int64(from-found.start.entries), int64(min(last, end.entries-1)-found.start.entries)
	l.lookup(found.ledger, func(source ledger.Ledger, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		l.readLedger(source, found.start, firstID, lastID, func(stored []ledger.Entry, err error) {
			if err != nil {
				done(nil, err)
				return
			}
			done(parseEntries(stored, from))
		})
	})
}

// readLedger looks the ledger up again before it gives up, since repair may have moved it.
func (l *Log) readLedger(source ledger.Ledger, start point, first, last int64, done func([]ledger.Entry, error)) {
	readOrStandIn(l.config.Ledgers, l.loop, source, start, first, last, func(stored []ledger.Entry, unread error) {
		if unread == nil || l.writer != nil && l.writer.Ledger().ID == source.ID {
			done(stored, advise(unread))
			return
		}
		l.config.Ledgers.Lookup(l.loop, source.ID, func(current ledger.Ledger, err error) {
			if err != nil || !current.IsNewerThan(source) {
				done(nil, advise(unread))
				return
			}
			l.remember(current)
			l.readLedger(current, start, first, last, done)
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
