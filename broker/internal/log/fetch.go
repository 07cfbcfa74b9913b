package log

import (
	"slices"

	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
)

// readsAhead is how many reads' worth a log fetches beyond what a fast subscription has at hand.
const readsAhead = 3

// fetch is a read from the bookies into the cache. Whoever wants an entry of it meanwhile waits for it.
type fetch struct {
	// It is expected to bring the entries from first on and before end.
	first, end entry.Number
	waiters    []func([]entry.Entry, error)
}

func (l *Log) fetchOf(n entry.Number) *fetch {
	if i := slices.IndexFunc(l.fetches, func(f *fetch) bool { return f.first <= n && n < f.end }); i >= 0 {
		return l.fetches[i]
	}
	return nil
}

// fetchOnce gives entries from the first asked for.
func (l *Log) fetchOnce(from, last entry.Number, done func([]entry.Entry, error)) {
	f := l.fetchOf(from)
	if f == nil {
		l.startFetch(from, last, done)
		return
	}
	f.waiters = append(f.waiters, func(entries []entry.Entry, err error) {
		switch skipped := int(from - f.first); {
		case skipped < len(entries) && err == nil:
			done(entries[skipped:], nil)
		case skipped == 0:
			done(nil, err)
		default:
			l.Read(from, last, done)
		}
	})
}

func (l *Log) startFetch(from, last entry.Number, done func([]entry.Entry, error)) {
	last = min(last, l.config.Cache.nextAfter(&l.shelf, from, l.End())-1)
	if from >= l.BookiesStart() {
		_, ledgerEnd := l.chain.linkOf(from)
		last = min(last, ledgerEnd.entries-1)
	}
	for _, other := range l.fetches {
		if other.first > from {
			last = min(last, other.first-1)
		}
	}
	f := &fetch{first: from, end: min(last+1, from+l.EntriesPerRead(from)), waiters: []func([]entry.Entry, error){done}}
	l.fetches = append(l.fetches, f)
	l.Scan(from, last, func(entries []entry.Entry, err error) {
		if l.fetches = slices.DeleteFunc(l.fetches, func(other *fetch) bool { return other == f }); err == nil && from >= l.BookiesStart() {
			l.Keep(entries)
		}
		for _, answer := range f.waiters {
			answer(entries, err)
		}
	})
}

// EntriesPerRead is about how many a bookie gives at once, from an entry on.
func (l *Log) EntriesPerRead(from entry.Number) entry.Number {
	if from < l.BookiesStart() {
		return 1
	}
	found, end := l.chain.linkOf(from)
	meanBytes := max((end.bytes-found.start.bytes)/int64(end.entries-found.start.entries), 1)
	leftOfBlock := ledger.BlockEntries - int64(from-found.start.entries)%ledger.BlockEntries
	return entry.Number(min(max(ledger.MaxCallBytes/meanBytes, 1), leftOfBlock))
}

// ReadAhead starts the reads that a subscription at an entry is about to need, as far as memory is free. Objects have a read-ahead of their own.
func (l *Log) ReadAhead(from entry.Number, memory *budget.Pool) {
	if from >= l.End() || from < l.BookiesStart() || l.stopped != nil {
		return
	}
	for n, reads := from, 0; n < l.End() && reads < readsAhead && len(l.fetches) < readsAhead; reads++ {
		if cached := l.config.Cache.get(&l.shelf, n); len(cached) > 0 {
			n += entry.Number(len(cached))
			continue
		}
		if l.fetchOf(n) == nil {
			cost := l.ReadCost(n)
			if l.placeOf(l.IDOf(n).Ledger) != OnBookies || !memory.TryAcquire(cost) {
				return
			}
			// A failure is met again by whoever needs the entries.
			l.startFetch(n, n+l.EntriesPerRead(n)-1, func([]entry.Entry, error) { memory.Release(cost) })
		}
		f := l.fetchOf(n)
		if f == nil {
			return
		}
		n = f.end
	}
}
