package sim

import (
	"fmt"
	"time"

	"github.com/varve-io/varve/broker/internal/cursor"
	"github.com/varve-io/varve/broker/internal/log"
	"github.com/varve-io/varve/broker/internal/state"
	"github.com/varve-io/varve/internal/budget"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/metastore"
)

const subscription = "s"

// owner is one load of the topic, with a producer and a consumer. Nobody tells it when it
// has been deposed, which covers whatever leases may do.
type owner struct {
	*process
	world  *world
	number int
	log    *log.Log
	state  *state.Store
	cursor *cursor.Cursor
	sent   int
}

// load calls done with nil if the topic does not load.
func (w *world) load(done func(*owner)) {
	o := &owner{process: &process{clock: &w.clock, skew: w.upTo(time.Minute)}, world: w, number: len(w.owners)}
	w.owners = append(w.owners, o)
	cluster := ledger.FixedCluster{}
	for _, h := range w.hosts {
		cluster[h.id] = link{h, []float64{0, 0.05, 0.3, 0.6}[w.random.IntN(4)] * w.networkLoss}
	}
	kv := flakyEtcd{w.etcd, w}
	ledgers := ledger.NewClient(ledger.Config{KV: kv, Cluster: cluster, Random: w.random.Uint64, Logger: quiet})
	logConfig := &log.Config{Ledgers: ledgers, Quorum: w.quorum, MaxEntries: w.ledgerEntries, MaxBytes: 1 << 30, Cache: log.NewCache(budget.New(0))}
	stateConfig := &state.Config{Ledgers: ledgers, Quorum: w.quorum, MaxEntries: w.ledgerEntries, MaxDeltaBytes: 1 << 30}
	cursors := cursor.NewSet(func() { o.state.Changed() })
	deposed := func(err error) { o.die(err.Error()) }
	failed := func(err error) bool {
		if err != nil {
			o.die(err.Error())
			done(nil)
		}
		return err != nil
	}

	metastore.TakeClaim(o, kv, quiet, topic, w.random.Uint64(), nil, func(claim *metastore.Claim, err error) {
		if failed(err) {
			return
		}
		log.Load(logConfig, o, claim, log.Events{Confirmed: func([]entry.Entry) {}, Failed: deposed}, func(loaded *log.Log, err error) {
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
				done(o)
			})
		})
	})
}

func (o *owner) die(why string) {
	o.dead = true
	o.world.tracef("owner %d ends: %s", o.number, why)
}

// work goes on for as long as the faults do.
func (o *owner) work() {
	w := o.world
	if !w.faulty {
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
		o.log.Read(entry.Number(w.random.Int64N(end)), func(entries []entry.Entry, _ error) { w.history.read(entries) })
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
	o.log.Append(draft.Describe(entry.Envelope{Format: entry.FormatPulsar, Messages: 1}), func(id entry.ID, err error) {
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
