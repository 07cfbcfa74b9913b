package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// stage is a loop that runs only when told to, and a log with nothing cached.
type stage struct {
	queue     []func()
	end       entry.Number
	failReads int
}

func (s *stage) Post(f func())                              { s.queue = append(s.queue, f) }
func (s *stage) After(_ time.Duration, f func()) loop.Timer { s.Post(f); return nil }
func (*stage) Go(func(context.Context), func())             { panic("dispatch does no blocking work") }
func (*stage) Now() time.Time                               { return time.Time{} }

func (s *stage) step() bool {
	if len(s.queue) == 0 {
		return false
	}
	f := s.queue[0]
	s.queue = s.queue[1:]
	f()
	return true
}

func (s *stage) settle() {
	for more := true; more; {
		more = s.step()
	}
}

func (s *stage) End() entry.Number               { return s.end }
func (*stage) Cached(entry.Number) []entry.Entry { return nil }
func (*stage) ReadCost(entry.Number) int64       { return 100 }

func (s *stage) Read(from entry.Number, done func([]entry.Entry, error)) {
	var entries []entry.Entry
	for n := from; n < min(from+3, s.end); n++ {
		entries = append(entries, entry.Entry{Number: n, Envelope: entry.Envelope{Messages: 1 + uint32(n%3)}, Payload: []byte{0}})
	}
	s.Post(func() {
		if s.failReads--; s.failReads >= 0 {
			done(nil, errors.New("unreadable"))
		} else {
			done(entries, nil)
		}
	})
}

type sink struct {
	*Consumer
	blocked  bool
	permits  int
	holds    []entry.Number
	delivery func(*sink, Delivery)
}

func (*sink) RefundsSkipped() bool { return true }

func (s *sink) Ready() bool { return !s.blocked }

func (s *sink) Deliver(d Delivery) {
	if s.delivery != nil {
		s.delivery(s, d)
	}
	s.permits, s.holds = s.permits-int(d.Messages), append(s.holds, d.Number)
}

func newSubscription(st *stage, memory *budget.Pool) (*Subscription, *cursor.Cursor) {
	position := cursor.New(0)
	return New(&Config{Loop: st, Log: st, Memory: memory, Logger: slog.New(slog.DiscardHandler), Delivered: func(int, int) {}}, "s", position), position
}

func TestSharedTakesTurnsAndSendsWholeBatches(t *testing.T) {
	st := &stage{end: 9}
	s, _ := newSubscription(st, budget.NewPool(1000))
	a, b := &sink{}, &sink{}
	a.Consumer, b.Consumer = s.Attach(Shared, a, nil), s.Attach(Shared, b, nil)
	s.Flow(a.Consumer, 2)
	s.Flow(b.Consumer, 6)
	s.Wake(nil)
	st.settle()
	// The entries hold 1, 2, 3, 1, 2, 3 messages.
	if !slices.Equal(a.holds, []entry.Number{0, 2}) || !slices.Equal(b.holds, []entry.Number{1, 3, 4, 5}) {
		t.Fatalf("a has %v and b has %v", a.holds, b.holds)
	}
}

// TestNothingIsLostOrSentTwice checks, whatever happens in whatever order, that an entry has one
// holder at a time, that permits are honoured, and that every unacknowledged entry arrives.
func TestNothingIsLostOrSentTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		st, memory := &stage{}, budget.NewPool(50)
		s, position := newSubscription(st, memory)
		kind := rapid.SampledFrom([]Type{Exclusive, Shared}).Draw(t, "type")
		var sinks []*sink
		holder := func(n entry.Number) int {
			return slices.IndexFunc(sinks, func(c *sink) bool { return slices.Contains(c.holds, n) })
		}
		attach := func(*rapid.T) {
			if s.Admits(kind) {
				c := &sink{delivery: func(c *sink, d Delivery) {
					outOfOrder := kind == Exclusive && len(c.holds) > 0 && d.Number < slices.Max(c.holds)
					if c.permits <= 0 || c.blocked || position.IsAcked(d.Number) || holder(d.Number) >= 0 || outOfOrder {
						t.Fatalf("entry %d went to %+v", d.Number, c)
					}
				}}
				c.Consumer, sinks = s.Attach(kind, c, nil), append(sinks, c)
			}
		}
		by := func(act func(t *rapid.T, c *sink, n entry.Number)) func(*rapid.T) {
			return func(t *rapid.T) {
				if len(sinks) > 0 && st.end > 0 {
					act(t, sinks[rapid.IntRange(0, len(sinks)-1).Draw(t, "by")], entry.Number(rapid.IntRange(0, int(st.end)-1).Draw(t, "entry")))
				}
			}
		}
		without := func(holds []entry.Number, n entry.Number) []entry.Number {
			return slices.DeleteFunc(holds, func(held entry.Number) bool { return held == n })
		}
		t.Repeat(map[string]func(*rapid.T){
			"":          func(*rapid.T) { s.Wake(nil) },
			"publish":   func(*rapid.T) { st.end += 4 },
			"step":      func(*rapid.T) { st.step() },
			"settle":    func(*rapid.T) { st.settle() },
			"fail read": func(*rapid.T) { st.failReads = 1 },
			"attach":    attach,
			"block":     by(func(_ *rapid.T, c *sink, _ entry.Number) { c.blocked = !c.blocked }),
			"flow":      by(func(_ *rapid.T, c *sink, _ entry.Number) { s.Flow(c.Consumer, 5); c.permits += 5 }),
			"ack":       by(func(_ *rapid.T, c *sink, n entry.Number) { s.Ack(c.Consumer, n, nil) }),
			"nack": by(func(_ *rapid.T, c *sink, n entry.Number) {
				s.Redeliver(c.Consumer, []entry.Number{n}, nil)
				if c.holds = without(c.holds, n); kind == Exclusive {
					c.holds = nil
				}
			}),
			"detach": by(func(_ *rapid.T, c *sink, _ entry.Number) {
				s.Detach(c.Consumer)
				sinks = slices.DeleteFunc(sinks, func(other *sink) bool { return other == c })
			}),
		})

		attach(t)
		last := sinks[len(sinks)-1]
		last.blocked, last.permits = false, last.permits+1e6
		s.Flow(last.Consumer, 1e6)
		s.Wake(nil)
		st.settle()
		for n := range st.end {
			if !position.IsAcked(n) && holder(n) < 0 {
				t.Fatalf("entry %d never arrived", n)
			}
		}
		if memory.Used() != 0 {
			t.Fatalf("%d bytes are still reserved", memory.Used())
		}
	})
}
