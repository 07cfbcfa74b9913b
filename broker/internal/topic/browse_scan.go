package topic

import (
	"context"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/internal/entry"
)

// stripesAhead is how many reads a scan has under way, each of about a MiB.
const stripesAhead = 4

// Span is the entries from First, up to and not including End.
type Span struct{ First, End entry.Number }

// SpanOf is what was stored from one time, and before another. Either may be zero for no bound.
func (t *Topic) SpanOf(from, before time.Time) (Span, error) {
	return await(t, func(done func(Span, error)) {
		span := Span{t.log.Start(), t.visibleEnd()}
		narrow := func(at time.Time, set func(entry.Number)) step {
			return func(next func(error)) {
				if at.IsZero() {
					next(nil)
					return
				}
				t.locate(Start{Time: at}, func(n entry.Number, err error) {
					set(n)
					next(err)
				})
			}
		}
		inTurn([]step{
			narrow(before, func(n entry.Number) { span.End = min(span.End, n) }),
			narrow(from, func(n entry.Number) { span.First = min(n, span.End) }),
		}, func(err error) { done(span, err) })
	})
}

// BytesIn is an estimate.
func (t *Topic) BytesIn(span Span) (int64, error) {
	return await(t, func(done func(int64, error)) {
		done(max(t.log.BytesFrom(span.First)-t.log.BytesFrom(span.End), 0), nil)
	})
}

type stripe struct {
	end  entry.Number
	read chan stripeRead
}

type stripeRead struct {
	entries []entry.Entry
	err     error
}

// startStripe begins a read, which may bring only the first of the entries before the stripe's end. With plan, that end is worked out.
func (t *Topic) startStripe(ctx context.Context, from, end entry.Number, plan bool) (stripe, error) {
	return awaitWithin(ctx, t, func(done func(stripe, error)) {
		s := stripe{end, make(chan stripeRead, 1)}
		answer := func(entries []entry.Entry, err error) { s.read <- stripeRead{entries, err} }
		switch from = max(from, t.log.Start()); {
		case from >= end:
			answer(nil, nil)
		case from < t.log.BookiesStart():
			if plan {
				s.end = min(end, t.log.BookiesStart())
			}
			t.log.Read(from, s.end-1, answer) // Objects have a read-ahead of their own.
		default:
			if plan {
				s.end = min(end, from+t.log.EntriesPerRead(from))
			}
			t.log.Scan(from, s.end-1, answer)
		}
		done(s, nil)
	})
}

// Scan visits a span's entries, in either tier and off the loop, until visit says to stop. It leaves out those that are never
// delivered, and fills no cache from the bookies. It returns the first entry that it has not dealt with.
func (t *Topic) Scan(ctx context.Context, span Span, visit func(*entry.Entry) (more bool)) (next entry.Number, err error) {
	aborted, err := await(t, func(done func(*roaring64.Bitmap, error)) {
		span.End = min(span.End, t.visibleEnd())
		done(t.uncommitted.Aborted.Clone(), nil)
	})
	var ahead []stripe
	for planned := span.First; err == nil && span.First < span.End; {
		if len(ahead) < stripesAhead && planned < span.End {
			var s stripe
			s, err = t.startStripe(ctx, planned, span.End, true)
			ahead, planned = append(ahead, s), s.end
			continue
		}
		var got stripeRead
		select {
		case got = <-ahead[0].read:
		case <-t.done:
			got.err = ErrClosed
		case <-ctx.Done():
			got.err = context.Cause(ctx)
		}
		if got.err != nil {
			return span.First, got.err
		}
		reached := ahead[0].end
		if len(got.entries) > 0 {
			reached = min(reached, got.entries[len(got.entries)-1].Number+1)
		}
		if reached < ahead[0].end {
			ahead[0], err = t.startStripe(ctx, reached, ahead[0].end, false)
		} else {
			ahead = ahead[1:]
		}
		for i := range got.entries {
			if e := &got.entries[i]; span.First <= e.Number && e.Number < reached && !isNeverDelivered(e, aborted) && !visit(e) {
				return e.Number + 1, nil
			}
		}
		span.First = reached
	}
	return span.First, err
}
