package log

import (
	"slices"

	"github.com/varve-io/varve/internal/entry"
)

type pendingAppend struct {
	draft    entry.Draft
	envelope entry.Envelope // Set once stamped.
	// payloadStart is set then too, since the draft has left the processor's cache by the time it is confirmed.
	payloadStart int
	done         func(entry.ID, error)
}

// Append calls done once the entry is durable. Appends are answered in order, and
// after one fails all later ones do. A failed entry may still turn out to be stored.
func (l *Log) Append(draft entry.Draft, done func(entry.ID, error)) {
	if l.stopped != nil {
		done(entry.ID{}, l.stopped)
		return
	}
	if l.queued == nil {
		l.queued = make([]pendingAppend, 0, l.lastTaken)
	}
	l.queued = append(l.queued, pendingAppend{draft: draft, done: done})
	// The appends already in the loop's queue join this one in a single add.
	if !l.flushPosted {
		l.flushPosted = true
		l.loop.Post(func() {
			l.flushPosted = false
			l.advance()
		})
	}
}

// After calls done right after the last append so far is answered, and before any later one is.
func (l *Log) After(done func(error)) {
	pending := l.queued
	if len(pending) == 0 {
		pending = l.writing
	}
	if len(pending) == 0 {
		done(l.stopped)
		return
	}
	last := &pending[len(pending)-1]
	answer := last.done
	last.done = func(id entry.ID, err error) {
		answer(id, err)
		done(err)
	}
}

// Sync calls done once every append so far has been answered.
func (l *Log) Sync(done func(error)) {
	l.wait(&l.syncs, done)
	l.syncs.answer(l.End(), nil)
}

// Park is Sync, and also closes the ledger that holds those appends. A later one opens another.
func (l *Log) Park(done func(error)) {
	l.wait(&l.parks, done)
	l.advance()
}

func (l *Log) wait(among *waiters, done func(error)) {
	if l.stopped != nil {
		done(l.stopped)
		return
	}
	*among = append(*among, waiter{until: l.stamped.entries + entry.Number(len(l.queued)), done: done})
}

type waiter struct {
	until entry.Number
	done  func(error)
}

// waiters is in order of until.
type waiters []waiter

func (w *waiters) answer(reached entry.Number, err error) {
	for len(*w) > 0 && (*w)[0].until <= reached {
		done := (*w)[0].done
		if *w = (*w)[1:]; len(*w) == 0 {
			*w = nil
		}
		done(err)
	}
}

func (l *Log) advance() {
	switch {
	case l.stopped != nil || l.switching:
	case l.volatile:
		if stamped := l.stamp(func(int64, int64) bool { return true }); len(stamped) > 0 {
			l.onConfirmed(int64(l.stamped.entries) - 1)
			l.chain.trimmed.start = l.chain.end
		}
		l.parks.answer(l.End(), nil)
	case l.writer == nil && len(l.queued) > 0:
		l.openLedger()
	case l.writer == nil:
		l.parks.answer(l.End(), nil)
	case l.roll.successor != nil:
		if len(l.writing) == 0 {
			l.moveToSuccessor()
		}
	default:
		l.fill()
		if len(l.parks) > 0 && !l.roll.storing {
			l.closeLedger()
		} else if l.isFull(l.writer.Added()) {
			l.prepareSuccessor()
		}
	}
}

func (l *Log) isFull(entries, bytes int64) bool {
	return entries >= l.config.MaxEntries || bytes >= l.config.MaxBytes
}

// fill gives the writer as much of the queue as its ledger has room for.
func (l *Log) fill() {
	entries, bytes := l.writer.Added()
	if data := l.stamp(func(more, moreBytes int64) bool { return l.roll.overdue || !l.isFull(entries+more, bytes+moreBytes) }); len(data) > 0 {
		l.writer.Add(data...)
	}
}

// stamp moves appends from queued to writing, for as long as there is room after those before.
func (l *Log) stamp(hasRoom func(entries, bytes int64) bool) (data [][]byte) {
	l.tick()
	data, bytes := make([][]byte, 0, len(l.queued)), int64(0)
	for _, next := range l.queued {
		if !hasRoom(int64(len(data)), bytes) {
			break
		}
		if !l.volatile && l.stamped.entries == l.chain.links[len(l.chain.links)-1].start.entries {
			next.draft = next.draft.Labelled(l.claim.Name().String())
		}
		next.envelope = next.draft.Stamp(l.stamped.unixMillis, l.stamped.messages, l.stamped.bytes, l.tracked)
		l.tracked, next.payloadStart = next.envelope.Tracked, len(next.draft)-len(next.draft.Payload())
		l.stamped.entries++
		l.stamped.bytes += int64(len(next.draft))
		l.stamped.messages += int64(next.envelope.Messages)
		l.queued[len(data)], data, bytes = next, append(data, next.draft), bytes+int64(len(next.draft))
	}
	l.takeQueued(len(data))
	return data
}

// takeQueued moves the first appends on. An idle log keeps room for none.
func (l *Log) takeQueued(count int) {
	if l.lastTaken = uint16(min(count, 256)); count == len(l.queued) && len(l.writing) == 0 {
		l.writing, l.queued = l.queued, nil
		return
	}
	l.writing = append(l.writing, l.queued[:count]...)
	l.queued = slices.Delete(l.queued, 0, count)
}

// tick moves the topic's time on, never back, whatever the clock does.
func (l *Log) tick() { l.stamped.unixMillis = max(l.stamped.unixMillis, l.loop.Now().UnixMilli()) }

func (l *Log) onConfirmed(last int64) {
	open, end := l.chain.links[len(l.chain.links)-1], &l.chain.end
	first := int64(end.entries - open.start.entries)
	confirmed := l.writing[:last-first+1]
	if l.writing = l.writing[len(confirmed):]; len(l.writing) == 0 {
		l.writing = nil
	}

	entries := make([]entry.Entry, len(confirmed))
	for i, c := range confirmed {
		entries[i] = entry.Entry{
			ID: entry.ID{Ledger: open.ledger, Entry: first + int64(i)}, Number: end.entries,
			Envelope: c.envelope, Payload: c.draft[c.payloadStart:],
		}
		*end = point{end.entries + 1, end.messages + int64(c.envelope.Messages), end.bytes + int64(len(c.draft)), c.envelope.UnixMillis}
		if l.last = c.envelope; !c.envelope.Lost {
			l.delivered = numbered{entries[i].Number, c.envelope}
		}
		c.done(entries[i].ID, nil)
	}
	clear(confirmed)
	l.events.Confirmed(entries)
	l.syncs.answer(l.End(), nil)
	if l.roll.successor != nil {
		l.advance()
	}
}
