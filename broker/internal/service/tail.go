package service

import (
	"context"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/queuewire"
)

// maxTailBytes is about the most that one look at a topic's end reads.
const maxTailBytes = 8 << 20

// Tail gives the last messages of a partition, up to a limit, and none from before an entry. Next is the entry to give the next time.
func (s *Service) Tail(ctx context.Context, t *Topic, from entry.Number, limit int64) (tail queuewire.Tail, next entry.Number, err error) {
	if limit == 0 || limit > MaxFound {
		limit = MaxFound
	}
	span, err := t.SpanOf(time.Time{}, time.Time{})
	if err != nil {
		return tail, from, err
	} else if from <= span.End { // Otherwise the topic has been made again.
		span.First = max(span.First, from)
	}
	f := s.newFinder(ctx, t, true)
	var newer finds
	// It goes back in growing strides, since one entry may be enough.
	for end, stride, bytes := span.End, entry.Number(1), maxTailBytes; end > span.First && !tail.Skips && err == nil; stride = min(4*stride, MaxFound) {
		var entries []entry.Entry
		room, first := int(limit)-len(newer.found), end
		if room > 0 && bytes > 0 && ctx.Err() == nil {
			first = max(end-stride, span.First)
			entries, tail.Skips, err = s.readLast(ctx, t, topic.Span{First: first, End: end}, &bytes)
		}
		tail.Skips, end = f.prependLast(&newer, entries, room) || tail.Skips || first == end, first
	}
	if err == nil {
		err = newer.addStandings(t)
	}
	tail.Found = newer.found
	return tail, span.End, err
}

// readLast keeps as many of a span's last messages as some bytes allow, and at least one entry. It takes what it reads off those.
func (s *Service) readLast(ctx context.Context, t *Topic, span topic.Span, bytes *int) (entries []entry.Entry, skips bool, err error) {
	room := *bytes
	for at := (place{Span: span}); at.First < at.End && err == nil; {
		err = s.scanPage(ctx, t, &at, func(e *entry.Entry) bool {
			if *bytes -= len(e.Payload); e.Messages > 0 {
				entries, room = append(entries, *e), room-len(e.Payload)
			}
			for room < 0 && len(entries) > 1 {
				room += len(entries[0].Payload)
				entries, skips = slices.Delete(entries, 0, 1), true
			}
			return true
		})
	}
	*bytes -= maxTailBytes / 64 // So that a long run of aborted entries is not read to its start.
	return entries, skips, err
}

// prependLast reports whether there was no room for some.
func (f *finder) prependLast(to *finds, entries []entry.Entry, room int) (skips bool) {
	for _, e := range slices.Backward(entries) {
		opened := batch.Open(e.Payload)
		for i := opened.Len() - 1; i >= 0; i-- {
			if room--; room < 0 {
				return true
			}
			found, place := f.describe(&e, &opened, i)
			to.found, to.places = slices.Insert(to.found, 0, found), slices.Insert(to.places, 0, place)
		}
	}
	return false
}
