package dispatch

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/varve-io/varve/internal/entry"
)

// model is what the consumers have been sent, as they would know it.
type model struct {
	*stage
	t     *rapid.T
	kind  Type
	sinks []*sink
	// delayed entries leave their key's order.
	delayed map[entry.Number]bool
}

func (m *model) holder(n entry.Number) *sink {
	if i := slices.IndexFunc(m.sinks, func(c *sink) bool { return slices.Contains(c.holds, n) }); i >= 0 {
		return m.sinks[i]
	}
	return nil
}

func (m *model) checkDelivery(c *sink, d Delivery) {
	if c.permits <= 0 || c.blocked || m.cursor.IsAcked(d.Number) || m.holder(d.Number) != nil || m.kind == Failover && !c.active {
		m.t.Fatalf("entry %d went to %+v", d.Number, c)
	}
	if m.kind.IsShared() && m.config.Pending.Contains(uint64(d.Number)) {
		m.t.Fatalf("entry %d came before it was due", d.Number)
	}
	for _, other := range m.entries {
		inOrder := !m.kind.IsShared() || m.kind == KeyShared && other.KeyHash == d.KeyHash
		if !inOrder || m.cursor.IsAcked(other.Number) {
			continue
		}
		holder := m.holder(other.Number)
		if holder != nil && holder != c {
			m.t.Fatalf("entry %d went to one consumer while another holds %d", d.Number, other.Number)
		}
		if holder == nil && other.Number < d.Number && (!m.kind.IsShared() || !m.delayed[other.Number]) {
			m.t.Fatalf("entry %d overtook %d", d.Number, other.Number)
		}
	}
}

func (m *model) attach(*rapid.T) {
	if c, err := m.tryJoin(Attach{Type: m.kind}, 0); err == nil {
		c.delivery, m.sinks = m.checkDelivery, append(m.sinks, c)
	} else if m.kind != Exclusive {
		m.t.Fatal(err)
	}
}

func (m *model) by(act func(c *sink, n entry.Number)) func(*rapid.T) {
	return func(t *rapid.T) {
		if len(m.sinks) > 0 && m.End() > 0 {
			act(m.sinks[rapid.IntRange(0, len(m.sinks)-1).Draw(t, "by")], entry.Number(rapid.IntRange(0, int(m.End())-1).Draw(t, "entry")))
		}
	}
}

func (m *model) release(n entry.Number) {
	if m.config.Pending.CheckedRemove(uint64(n)) {
		m.Due([]entry.Number{n})
	}
}

func (m *model) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"": func(*rapid.T) { m.Wake(nil); m.Status() },
		"publish": func(t *rapid.T) {
			for range 4 {
				if rapid.IntRange(0, 5).Draw(t, "delayed") == 0 {
					m.config.Pending.Add(uint64(m.End()))
					m.delayed[m.End()] = true
				}
				m.publish(entry.Envelope{Keyed: true, KeyHash: uint16(rapid.IntRange(0, 4).Draw(t, "key") * 16000), Messages: 1 + uint32(m.End()%3)})
			}
		},
		"step":      func(*rapid.T) { m.step() },
		"run":       func(*rapid.T) { m.run() },
		"fail read": func(*rapid.T) { m.failReads = 1 },
		"attach":    m.attach,
		"due":       m.by(func(_ *sink, n entry.Number) { m.release(n) }),
		"block":     m.by(func(c *sink, _ entry.Number) { c.blocked = !c.blocked }),
		"flow":      m.by(func(c *sink, _ entry.Number) { m.Flow(c.Consumer, 5); c.permits += 5 }),
		"ack":       m.by(func(c *sink, n entry.Number) { m.Ack(c.Consumer, n, nil) }),
		"skip":      m.by(func(_ *sink, n entry.Number) { m.cursor.AckBefore(n / 2); m.Reconcile() }),
		"nack": m.by(func(c *sink, n entry.Number) {
			m.Redeliver(c.Consumer, []entry.Number{n}, nil)
			c.holds = slices.DeleteFunc(c.holds, func(held entry.Number) bool { return held == n || !m.kind.IsShared() })
		}),
		"detach": m.by(func(c *sink, _ entry.Number) {
			m.Detach(c.Consumer)
			m.sinks = slices.DeleteFunc(m.sinks, func(other *sink) bool { return other == c })
		}),
	}
}

// TestDispatchMatchesItsModel checks, whatever happens in whatever order, that an entry has one holder at
// a time, that permits, delays and order are honoured, and that in the end everything arrives.
func TestDispatchMatchesItsModel(t *testing.T) {
	for _, kind := range []Type{Exclusive, Shared, Failover, KeyShared} {
		t.Run(kind.String(), rapid.MakeCheck(func(t *rapid.T) {
			m := &model{stage: newStage(50), t: t, kind: kind, delayed: map[entry.Number]bool{}}
			t.Repeat(m.actions())

			m.attach(t)
			for n := range m.End() {
				m.release(n)
			}
			for _, c := range m.sinks {
				c.blocked, c.permits = false, c.permits+1e6
				m.Flow(c.Consumer, 1e6)
			}
			for before := int64(-1); before != m.cursor.Backlog(m.End()); {
				before = m.cursor.Backlog(m.End())
				m.run()
				for _, c := range m.sinks {
					for _, n := range c.holds {
						m.Ack(c.Consumer, n, nil)
					}
				}
			}
			if m.cursor.Mark() != m.End() {
				t.Fatalf("entry %d never arrived", m.cursor.Mark())
			}
			if m.config.Memory.Used() != 0 || m.unacked != 0 || m.parked != 0 || len(m.keys.holders) != 0 {
				t.Fatalf("%d bytes, %d unacked, %d parked and %d keys are left", m.config.Memory.Used(), m.unacked, m.parked, len(m.keys.holders))
			}
		}))
	}
}
