package log

import "github.com/varve-io/varve/internal/entry"

// Segment describes one of the log's ledgers.
type Segment struct {
	Ledger     entry.LedgerID
	Start, End entry.Number
	Bytes      int64
	// BytesAfter is the size of all later ledgers.
	BytesAfter int64
	// EndMillis is no earlier than the time of its last entry.
	EndMillis int64
	Open      bool
	Place     Place
}

func (l *Log) segment(i int) Segment {
	link, end := l.chain.links[i], l.chain.endOf(i)
	return Segment{
		Ledger: link.ledger, Start: link.start.entries, End: end.entries, Bytes: end.bytes - link.start.bytes,
		BytesAfter: l.chain.end.bytes - end.bytes, EndMillis: end.unixMillis, Open: l.writer != nil && i == len(l.chain.links)-1,
		Place: l.placeOf(link.ledger),
	}
}

// Segments yields the ledgers, oldest first.
func (l *Log) Segments(yield func(Segment) bool) {
	for i := range l.chain.links {
		if l.volatile || !yield(l.segment(i)) {
			return
		}
	}
}

// FirstSegment is the oldest, if there is any.
func (l *Log) FirstSegment() (Segment, bool) {
	for first := range l.Segments {
		return first, true
	}
	return Segment{}, false
}

// OpenSegment is the one being written, if there is one.
func (l *Log) OpenSegment() (Segment, bool) {
	if l.writer == nil {
		return Segment{}, false
	}
	return l.segment(len(l.chain.links) - 1), true
}
