package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/loop"
)

// stage is a subscription on a loop that runs only when told to, and a log with nothing cached.
type stage struct {
	*Subscription
	queue     []func()
	entries   []entry.Entry
	now       time.Time
	failReads int
	reads     int
	allCached bool
}

func newStage(memory int64) *stage {
	s := &stage{now: time.UnixMilli(0)}
	s.Subscription = New(&Config{
		Loop: s, Log: s, Partition: -1, Pending: roaring64.New(), Memory: budget.NewPool(memory), Logger: slog.New(slog.DiscardHandler),
		Claimed:   func(string) *cursor.Claim { return nil },
		Delivered: func(int, int) {}, Expired: func(int64) {},
	}, "s", cursor.New(0))
	return s
}

func (*stage) Start() entry.Number { return 0 }

func (s *stage) Post(f func())                              { s.queue = append(s.queue, f) }
func (s *stage) After(_ time.Duration, f func()) loop.Timer { s.Post(f); return nil }
func (*stage) Go(func(context.Context), func())             { panic("dispatch does no blocking work") }
func (s *stage) Now() time.Time                             { return s.now }

func (s *stage) step() bool {
	if len(s.queue) == 0 {
		return false
	}
	f := s.queue[0]
	s.queue = s.queue[1:]
	f()
	return true
}

func (s *stage) run() {
	for s.Wake(nil); s.step(); {
		continue
	}
}

func (s *stage) publish(envelopes ...entry.Envelope) {
	for _, e := range envelopes {
		if e.ChunkOf == 0 {
			e.Messages = max(e.Messages, 1)
		}
		s.entries = append(s.entries, entry.Entry{Number: s.End(), Envelope: e, Payload: []byte{0}})
	}
}

func keyed(slot uint16) entry.Envelope { return entry.Envelope{Keyed: true, KeyHash: slot} }

func (s *stage) End() entry.Number                  { return entry.Number(len(s.entries)) }
func (*stage) ReadAhead(entry.Number, *budget.Pool) {}
func (*stage) ReadCost(entry.Number) int64          { return 100 }

func (s *stage) Cached(n entry.Number) []entry.Entry {
	if s.allCached {
		return s.entries[n:]
	}
	return nil
}

func (s *stage) Read(from, last entry.Number, done func([]entry.Entry, error)) {
	s.reads++
	entries := s.entries[from : min(from+2, last, s.End()-1)+1]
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
	blocked, active bool
	permits         int
	holds           []entry.Number
	delivery        func(*sink, Delivery)
}

func (s *sink) Ready() bool           { return !s.blocked }
func (s *sink) SetActive(active bool) { s.active = active }
func (*sink) RefundsSkipped() bool    { return true }

func (s *sink) Deliver(d Delivery) {
	if s.delivery != nil {
		s.delivery(s, d)
	}
	s.permits, s.holds = s.permits-int(d.Messages), append(s.holds, d.Number)
}

func (s *stage) tryJoin(wanted Attach, permits uint32) (c *sink, err error) {
	c = &sink{permits: int(permits)}
	wanted.Sink = c
	if c.Consumer, err = s.Attach(wanted); err == nil {
		s.Flow(c.Consumer, permits)
	}
	return c, err
}

func (s *stage) join(wanted Attach, permits uint32) *sink {
	c, err := s.tryJoin(wanted, permits)
	if err != nil {
		panic(err)
	}
	return c
}
