package sim

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/metastore"
)

const subscription = "s"

// owner is one load of the topic, with a producer and a consumer.
type owner struct {
	*process
	world  *world
	kv     metastore.KV
	number int
	log    *log.Log
	state  *state.Store
	cursor *cursor.Cursor // Nil until it has loaded.
	sent   int
	// idle stops its clients.
	idle    bool
	onEnded func()
}

func (w *world) newOwner(kv metastore.KV) *owner {
	o := &owner{process: &process{clock: &w.clock, skew: w.upTo(time.Minute)}, world: w, kv: kv, number: len(w.owners), onEnded: func() {}}
	w.owners = append(w.owners, o)
	return o
}

func (o *owner) load(while []metastore.Condition, done func(loaded bool)) {
	w, kv, cluster := o.world, o.kv, ledger.FixedCluster{}
	for _, h := range w.hosts {
		cluster[h.id] = link{wire{w, []float64{0, 0.05, 0.3, 0.6}[w.random.IntN(4)] * w.networkLoss}, h, o.process, context.Background()}
	}
	ledgers := ledger.NewClient(ledger.Config{KV: kv, Cluster: cluster, Lag: budget.NewPool(2000), Random: w.random.Uint64, Logger: quiet})
	layout := func(names.Topic) ledger.Layout { return ledger.Layout{Quorum: w.quorum} }
	logConfig := &log.Config{Ledgers: ledgers, Layout: layout, MaxEntries: w.ledgerEntries, MaxBytes: 1 << 30, RollPatience: 20 * time.Millisecond, Cache: log.NewCache(budget.New(0))}
	stateConfig := &state.Config{Ledgers: ledgers, Layout: layout, MaxEntries: w.ledgerEntries, MaxDeltaBytes: 1 << 30}
	cursors := cursor.NewSet(1, func() { o.state.Changed() })
	deposed := func(err error) { o.die(err.Error()) }
	failed := func(err error) bool {
		if err != nil {
			o.die(err.Error())
			done(false)
		}
		return err != nil
	}

	metastore.TakeClaim(o, kv, quiet, judged, w.random.Uint64(), while, func(claim *metastore.Claim, err error) {
		if failed(err) {
			return
		}
		log.Load(logConfig, o, claim, log.Events{Confirmed: func([]entry.Entry) {}, Closed: func() {}, Failed: deposed}, func(loaded *log.Log, err error) {
			if o.log = loaded; failed(err) {
				return
			}
			state.Load(stateConfig, o, claim, []state.Section{cursors}, deposed, func(loaded *state.Store, err error) {
				if o.state = loaded; failed(err) {
					return
				}
				if failed(cursors.CheckWithin(o.log.End())) {
					return
				}
				if o.cursor = cursors.Get(subscription); o.cursor == nil {
					o.cursor = cursors.Create(subscription, 0)
				}
				w.tracef("owner %d has loaded %d entries", o.number, o.log.End())
				done(true)
			})
		})
	})
}

func (o *owner) die(why string) {
	if !o.dead {
		o.dead = true
		o.world.tracef("owner %d ends: %s", o.number, why)
		o.onEnded()
	}
}

// work goes on for as long as the faults do.
func (o *owner) work() {
	w := o.world
	if !w.faulty || o.idle {
		return
	}
	switch action, end := w.random.IntN(20), int64(o.log.End()); {
	case action < 12 || end == 0:
		for range 1 + w.random.IntN(3) {
			o.publish(func() {})
		}
	case action < 16:
		o.ack(entry.Number(w.random.Int64N(end)), func() {})
	case action < 19:
		o.log.Read(entry.Number(w.random.Int64N(end)), math.MaxInt64, func(entries []entry.Entry, _ error) { w.history.read(entries) })
	default:
		o.log.Park(func(error) {})
		o.state.Park(func(error) {})
	}
	o.After(w.upTo(30*time.Millisecond), o.work)
}

func (o *owner) publish(confirmed func()) {
	payload := fmt.Sprint(o.number, " ", o.sent)
	o.sent++
	draft := entry.NewDraft(len(payload))
	copy(draft.Payload(), payload)
	o.log.Append(draft.Describe(&entry.Envelope{Format: entry.FormatPulsar, Messages: 1}), func(id entry.ID, err error) {
		if err == nil {
			n, _ := o.log.Find(id)
			o.world.history.observe(n, id, payload)
			confirmed()
		}
	})
}

func (o *owner) ack(n entry.Number, confirmed func()) {
	h := &o.world.history
	h.askedAcks[n] = true
	o.cursor.Ack(n)
	o.state.Sync(func(err error) {
		if err == nil {
			h.confirmedAcks[n] = true
			confirmed()
		}
	})
}
