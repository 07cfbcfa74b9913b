package log

import (
	"context"
	"sort"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/pb/metapb"
)

// countWithin is how long a count waits for an object before it makes do with an estimate.
const countWithin = time.Second

// MessagesBefore counts those of the entries before n, from the topic's creation on. If that takes an object which
// cannot be had, it estimates.
func (l *Log) MessagesBefore(n entry.Number, done func(int64, error)) {
	switch {
	case n == l.End():
		done(l.chain.end.messages, nil)
	case n <= l.Start():
		done(l.chain.trimmed.start.messages, nil)
	case n >= l.BookiesStart():
		l.Envelope(n, func(envelope entry.Envelope, err error) { done(envelope.FirstMessage, err) })
	default:
		found, end := l.chain.linkOf(n)
		share := float64(n-found.start.entries) / float64(end.entries-found.start.entries)
		estimate := func(done func(int64, error)) {
			done(found.start.messages+int64(share*float64(end.messages-found.start.messages)), nil)
		}
		if n == found.start.entries {
			estimate(done)
			return
		}
		hedge(l, found.ledger, countWithin, func(done func(int64, error)) {
			l.Envelope(n, func(envelope entry.Envelope, err error) { done(envelope.FirstMessage, err) })
		}, estimate, done)
	}
}

// AtLeast describes an entry that only an object holds, with no read. Unless it is cached, its times and
// its place in bytes are the latest that they can be.
func (l *Log) AtLeast(n entry.Number) (bound entry.Envelope, exact bool) {
	if block := l.cachedBlock(n); len(block) > 0 {
		return block[n-block[0].Number].Envelope, true
	}
	found, end := l.chain.linkOf(n)
	if bound = (entry.Envelope{UnixMillis: end.unixMillis, FirstByte: end.bytes}); n == found.start.entries {
		bound.FirstByte = found.start.bytes
	}
	if l.last.Tracked {
		bound.DueMillis = l.loop.Now().UnixMilli() // It may not be due yet.
	}
	return bound, false
}

// EndOfLedgersWithin is the end of the ledgers that lie wholly within so many of the topic's first bytes.
func (l *Log) EndOfLedgersWithin(bytes int64) entry.Number {
	return l.chain.startOf(sort.Search(len(l.chain.links), func(i int) bool { return l.chain.endOf(i).bytes > bytes })).entries
}

// EndOfLedgersBefore is the end of the ledgers in which every entry is known, with no read, to be earlier than a time.
func (l *Log) EndOfLedgersBefore(unixMillis int64) entry.Number {
	if l.chain.end.unixMillis < unixMillis {
		return l.End()
	}
	first, _ := l.chain.spanOfTime(unixMillis)
	return first
}

// Bytes is the size of all entries, from the topic's creation on.
func (l *Log) Bytes() int64 { return l.chain.end.bytes }

// BytesFrom estimates the size of the entries from n on, taking those of n's ledger to be alike.
func (l *Log) BytesFrom(n entry.Number) int64 {
	if n = max(n, l.Start()); n >= l.End() {
		return 0
	}
	found, end := l.chain.linkOf(n)
	share := float64(end.entries-n) / float64(end.entries-found.start.entries)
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
	l.probe(from, to, func(middle entry.Number, envelope entry.Envelope, err error) {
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

// probe describes an entry near the middle of some, and prefers one that an object's index has.
func (l *Log) probe(from, to entry.Number, done func(entry.Number, entry.Envelope, error)) {
	middle := from + (to-from)/2
	read := func() { l.Envelope(middle, func(envelope entry.Envelope, err error) { done(middle, envelope, err) }) }
	if middle >= l.BookiesStart() {
		read()
		return
	}
	withObject(l, middle, func(ctx context.Context, object *metapb.Object) (*entry.Entry, error) {
		return l.config.Tier.Landmark(ctx, object, from, middle, to)
	}, func(landmark *entry.Entry, err error) {
		switch {
		case err != nil:
			done(middle, entry.Envelope{}, err)
		case landmark != nil:
			done(landmark.Number, landmark.Envelope, nil)
		default:
			read()
		}
	})
}
