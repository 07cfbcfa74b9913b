package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/topic"
	"github.com/varve-io/varve/internal/batch"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/queuewire"
)

// One look at a topic's end reads about so much, and answers with so much.
const (
	maxTailReadBytes  = 8 << 20
	maxTailShownBytes = 1 << 20
)

// tailer goes back from a topic's end, until it has no room for more messages or has used up either kind of bytes.
type tailer struct {
	*finder
	newer                finds
	room, toRead, toShow int
	skips                bool
}

// Tail gives the last messages of a partition, up to a limit, and none from before an entry. Next is the entry to give the next time.
func (s *Service) Tail(ctx context.Context, t *Topic, from entry.Number, limit int64) (tail queuewire.Tail, next entry.Number, err error) {
	span, err := t.SpanOf(time.Time{}, time.Time{})
	if err != nil {
		return tail, from, err
	} else if from <= span.End { // Otherwise the topic has been made again.
		span.First = max(span.First, from)
	}
	r := tailer{finder: s.newFinder(ctx, t, true), room: int(min(cmp.Or(limit, MaxFound), MaxFound)), toRead: maxTailReadBytes, toShow: maxTailShownBytes}
	// The strides grow, since one entry may be enough.
	for end, stride := span.End, entry.Number(1); end > span.First && !r.skips && err == nil; end, stride = end-stride, min(4*stride, MaxFound) {
		if r.skips = r.room == 0 || r.toRead <= 0 || r.toShow <= 0; !r.skips {
			err = r.prepend(topic.Span{First: max(end-stride, span.First), End: end})
		}
	}
	if err == nil {
		err = r.newer.addStandings(t)
	}
	return queuewire.Tail{Found: r.newer.found, Skips: r.skips}, span.End, err
}

// read keeps as many of a span's last entries as its bytes allow, and at least one.
func (r *tailer) read(span topic.Span) (entries []entry.Entry, err error) {
	fits := r.toRead
	for at := (place{Span: span}); at.First < at.End && err == nil; {
		err = r.scanPage(r.ctx, r.topic, &at, func(e *entry.Entry) bool {
			if r.toRead -= len(e.Payload); e.Messages > 0 {
				entries, fits = append(entries, *e), fits-len(e.Payload)
			}
			for fits < 0 && len(entries) > 1 {
				fits += len(entries[0].Payload)
				entries, r.skips = slices.Delete(entries, 0, 1), true
			}
			return true
		})
	}
	r.toRead -= maxTailReadBytes / 64 // So that a long run of aborted entries is not read to its start.
	return entries, err
}

func (r *tailer) prepend(span topic.Span) error {
	entries, err := r.read(span)
	if err != nil {
		return err
	}
	release, err := r.awaitTurnToScan(r.ctx)
	if err != nil {
		return err
	}
	defer release()
	unpacked := 0
	for _, e := range slices.Backward(entries) {
		opened := batch.Open(e.Payload)
		for i := opened.Len() - 1; i >= 0; i-- {
			if r.room == 0 || r.toShow <= 0 || unpacked > 4*maxTailReadBytes {
				r.skips = true
				return nil
			}
			found, place := r.describe(&e, &opened, i)
			r.newer.found, r.newer.places = slices.Insert(r.newer.found, 0, found), slices.Insert(r.newer.places, 0, place)
			r.room, r.toShow = r.room-1, r.toShow-found.Bytes()
		}
		unpacked += opened.Size()
	}
	return nil
}
