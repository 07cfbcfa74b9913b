package sim

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/varve-io/varve/broker/internal/ownership"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

const (
	leaseTTL     = 400 * time.Millisecond
	balanceEvery = 100 * time.Millisecond
	closeTimeout = 500 * time.Millisecond
)

// broker is one run of a broker's process, with a real ownership.Member. It implements
// ownership.Topics: the judged topic really loads, and the others only make load.
type broker struct {
	*process
	cluster *cluster
	address string
	etcd    *flakyEtcd
	member  *ownership.Member
	// rejectUntil is when its peers' heartbeats stop being refused, though it runs.
	rejectUntil time.Duration
	stopping    bool

	loaded            []names.Topic
	owner             *owner // Of the judged topic, while that is loaded or loading.
	measured          time.Duration
	served, verifying bool
}

func (c *cluster) boot(slot int) {
	w := c.world
	b := &broker{
		process: &process{clock: &w.clock, skew: w.upTo(time.Minute)}, cluster: c, address: string(rune('A' + slot)),
		etcd: &flakyEtcd{world: w}, measured: w.now,
	}
	c.brokers[slot] = b
	b.member = ownership.Join(ownership.MemberConfig{
		Loop: b, KV: b.etcd, Topics: b, Heartbeat: c.heartbeat, Pulsar: b.address, HTTP: b.address,
		LeaseTTL: leaseTTL, BalanceEvery: balanceEvery, Random: w.random.Uint64, Logger: slog.New(traceHandler{quiet.Handler(), b}),
	})
}

// traceHandler puts a member's log in the trace.
type traceHandler struct {
	slog.Handler
	broker *broker
}

func (traceHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h traceHandler) Handle(_ context.Context, r slog.Record) error {
	h.broker.cluster.tracef("broker %s: %s %v", h.broker.address, r.Message, slices.Collect(r.Attrs))
	return nil
}

func (b *broker) kill(why string) {
	b.cluster.tracef("broker %s %s", b.address, why)
	b.dead = true
	b.drop(judged, why)
}

func (b *broker) pause(d time.Duration) {
	if b.resumeAt = b.clock.now + d; b.owner != nil {
		b.owner.resumeAt = b.resumeAt
	}
}

func (b *broker) load(name names.Topic, while []metastore.Condition) {
	if b.served = true; b.Has(name) {
		return
	}
	if b.loaded = append(b.loaded, name); name != judged {
		return
	}
	o := b.cluster.newOwner(b.etcd)
	b.owner, b.verifying = o, false
	o.onEnded = func() {
		if b.owner == o {
			b.drop(judged, "")
		}
	}
	o.load(while, func(loaded bool) {
		if loaded {
			b.cluster.onLoaded(o)
		}
	})
}

func (b *broker) drop(name names.Topic, why string) {
	b.loaded = slices.DeleteFunc(b.loaded, func(other names.Topic) bool { return other == name })
	if o := b.owner; name == judged && o != nil {
		b.owner = nil
		o.die(why)
	}
}

func (b *broker) Has(name names.Topic) bool { return slices.Contains(b.loaded, name) }

func (b *broker) Served() bool { return b.served }

func (*broker) IsStill() bool { return false }

func (b *broker) TakeWork() map[names.Topic]int64 {
	work := map[names.Topic]int64{}
	for _, name := range b.loaded {
		work[name] = int64(float64(b.cluster.rates[name]) * (b.clock.now - b.measured).Seconds())
	}
	b.measured = b.clock.now
	return work
}

func (b *broker) Abandon(in ownership.Range) {
	for _, name := range slices.Clone(b.loaded) {
		if in.Contains(name) {
			b.drop(name, "abandoned")
		}
	}
}

func (*broker) AwaitArrivals(_ ownership.Range, done func()) { done() }

func (b *broker) Close(in ownership.Range, _ string, done func()) {
	finished := false
	finish := func() {
		if !finished {
			finished = true
			b.Abandon(in)
			done()
		}
	}
	o := b.owner
	if !in.Contains(judged) || o == nil || o.cursor == nil {
		finish()
		return
	}
	b.After(closeTimeout, finish)
	o.idle = true
	o.Post(func() { o.log.Park(func(error) { o.state.Park(func(error) { finish() }) }) })
}

// Verify gives up the other topics at once, as if they had no open ledger.
func (b *broker) Verify() {
	b.loaded = slices.DeleteFunc(b.loaded, func(name names.Topic) bool { return name != judged })
	o := b.owner
	if o == nil || o.cursor == nil || b.verifying {
		return
	}
	writer := cmp.Or(o.log.Writer(), o.state.Writer())
	if writer == nil {
		o.die("in doubt, with no open ledger")
		return
	}
	b.verifying = true
	writer.Probe(func(err error) {
		if b.verifying = false; err != nil {
			o.die(err.Error())
		}
	})
}
