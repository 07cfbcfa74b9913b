package cursor

import (
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"pgregory.net/rapid"

	"github.com/varve-io/varve/internal/entry"
)

const modelEntries = 40

// model is the plainest possible cursor: a bit per batch member, and a count.
type model [modelEntries + 1]struct {
	acked, dropped, partly bool
	unacked                uint64
	redeliveries           uint32
}

func modelAt(mark int) *model {
	m := &model{}
	for n := range mark {
		m[n].acked = true
	}
	return m
}

func (m *model) check(t *rapid.T, c *Cursor) {
	next := entry.Number(modelEntries)
	for n := next; n >= 0; n-- {
		want := OpenEntry{}
		if !m[n].acked {
			next, want.Redeliveries = n, m[n].redeliveries
			if m[n].partly {
				want.Unacked = []uint64{m[n].unacked}
			}
		}
		got := c.Open(n)
		if c.IsAcked(n) != m[n].acked || c.NextUnacked(n) != next || got.Redeliveries != want.Redeliveries || !slices.Equal(got.Unacked, want.Unacked) {
			t.Fatalf("entry %d: acked %v, next %d, %+v; want %v, %d, %+v", n, c.IsAcked(n), c.NextUnacked(n), got, m[n].acked, next, want)
		}
	}
	if c.Mark() != next {
		t.Fatalf("the mark is %d; want %d", c.Mark(), next)
	}
	all, earned := c.Ahead(New(0), modelEntries)
	for n := range uint64(modelEntries) {
		if all.Contains(n) != m[n].acked || earned.Contains(n) != (m[n].acked && !m[n].dropped) {
			t.Fatalf("entry %d, %+v, is among %v, of which %v were not dropped", n, m[n], all, earned)
		}
	}
	if _, some := c.Ahead(New(0), 2); !slices.Equal(some.ToArray(), earned.ToArray()[:min(earned.GetCardinality(), 2)]) {
		t.Fatalf("the first two of %v are %v", earned, some)
	}
	spans, _ := c.AckedSpans(modelEntries)
	var backlog int64
	for n := next; n < modelEntries; n++ {
		if inSpan := slices.ContainsFunc(spans, func(s Span) bool { return s.Start <= n && n < s.End }); inSpan != m[n].acked {
			t.Fatalf("entry %d is in the spans %v: %v", n, spans, inSpan)
		}
		if !m[n].acked {
			if backlog++; c.AfterUnacked(backlog, modelEntries) != n+1 {
				t.Fatalf("unacknowledged entry number %d is before %d; want %d", backlog, c.AfterUnacked(backlog, modelEntries), n+1)
			}
		}
	}
	if c.Backlog(modelEntries) != backlog {
		t.Fatalf("the backlog is %d; want %d", c.Backlog(modelEntries), backlog)
	}
}

// TestSetMatchesItsModel also checks that snapshots and deltas rebuild the same set.
func TestSetMatchesItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dirty := false
		set, replica, models := NewSet(1, func() { dirty = true }), NewSet(1, nil), map[string]*model{}
		name, number := rapid.SampledFrom([]string{"a", "b"}), rapid.IntRange(0, modelEntries-1)
		on := func(act func(t *rapid.T, c *Cursor, m *model, n int)) func(*rapid.T) {
			return func(t *rapid.T) {
				picked, n := name.Draw(t, "name"), number.Draw(t, "entry")
				if set.Get(picked) == nil {
					set.Create(picked, entry.Number(n/4))
					models[picked] = modelAt(n / 4)
				}
				act(t, set.Get(picked), models[picked], n)
			}
		}
		checkAll := func(t *rapid.T, s *Set) {
			if s.Len() != len(models) {
				t.Fatalf("%d cursors; want %d", s.Len(), len(models))
			}
			for picked, m := range models {
				m.check(t, s.Get(picked))
			}
		}
		replay := func(t *rapid.T, data []byte) {
			if err := replica.Apply(data); err != nil {
				t.Fatal(err)
			}
			checkAll(t, replica)
			dirty = false
		}
		t.Repeat(map[string]func(*rapid.T){
			"": func(t *rapid.T) { checkAll(t, set) },
			"ack": on(func(_ *rapid.T, c *Cursor, m *model, n int) {
				c.Ack(entry.Number(n))
				m[n].acked = true
			}),
			"ack before": on(func(_ *rapid.T, c *Cursor, m *model, n int) {
				c.AckBefore(entry.Number(n / 2))
				for i := range n / 2 {
					m[i].acked = true
				}
			}),
			"expire": on(func(t *rapid.T, c *Cursor, m *model, n int) {
				spared := roaring64.BitmapOf(rapid.SliceOfN(rapid.Uint64Range(0, modelEntries), 0, 4).Draw(t, "spared")...)
				c.DropBefore(entry.Number(n), spared)
				for i := range n {
					if !m[i].acked && !spared.Contains(uint64(i)) {
						m[i].acked, m[i].dropped = true, true
					}
				}
			}),
			"drop": on(func(_ *rapid.T, c *Cursor, m *model, n int) {
				c.Drop(entry.Number(n))
				m[n].acked, m[n].dropped = true, m[n].dropped || !m[n].acked
			}),
			"ack members": on(func(t *rapid.T, c *Cursor, m *model, n int) {
				unacked := rapid.Uint64Range(0, 7).Draw(t, "unacked")
				c.AckMembers(entry.Number(n), []uint64{unacked, 0})
				if m[n].partly {
					unacked &= m[n].unacked
				}
				m[n].partly, m[n].unacked, m[n].acked = true, unacked, m[n].acked || unacked == 0
			}),
			"redeliver": on(func(_ *rapid.T, c *Cursor, m *model, n int) {
				c.CountRedelivery(entry.Number(n))
				m[n].redeliveries++
			}),
			"reset": on(func(_ *rapid.T, c *Cursor, m *model, n int) {
				c.Reset(entry.Number(n))
				before := *m
				*m = *modelAt(n)
				for i := range n {
					m[i].dropped = before[i].dropped
				}
			}),
			"delete": func(t *rapid.T) {
				picked := name.Draw(t, "name")
				set.Delete(picked)
				delete(models, picked)
			},
			"delta": func(t *rapid.T) {
				var delta []byte
				if dirty {
					delta = set.Delta()
				}
				replay(t, delta)
			},
			"snapshot": func(t *rapid.T) {
				set.Delta()
				replica = NewSet(1, nil)
				replay(t, set.Snapshot())
			},
		})
	})
}

func TestCursorBeyondTheLogIsReported(t *testing.T) {
	set := NewSet(1, func() {})
	set.Create("s", 3).Ack(7)
	for end, wantErr := range map[entry.Number]bool{2: true, 7: true, 8: false} {
		if err := set.CheckWithin(end); (err != nil) != wantErr {
			t.Errorf("with %d entries: %v", end, err)
		}
	}
}

func TestRunsOfFailuresTakeBoundedMemoryAndLoseNoMember(t *testing.T) {
	const size = 100_000
	open := OpenEntry{Failures: make([]uint32, size)}
	for i := range open.Failures {
		open.Failures[i] = uint32(i % 2)
	}
	members, words := 0, 0
	for _, run := range open.ByFailures(entry.AllMembers(size)) {
		if run.First() != members {
			t.Fatalf("a run starts at %d, after %d members", run.First(), members)
		}
		members, words = members+run.Count(), words+len(run)
	}
	if members != size || words > 2<<17 {
		t.Fatalf("the runs have %d members in %d words", members, words)
	}
}
