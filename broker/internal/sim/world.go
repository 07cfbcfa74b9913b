package sim

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/names"
	"github.com/varve-io/varve/internal/pb/metapb"
	"github.com/varve-io/varve/internal/vfs/crashfs"
	"github.com/varve-io/varve/metastore"
)

const (
	faultsLast = 2 * time.Second
	// settling outlasts every pause, reboot and late message.
	settling = 2 * time.Second

	clusterName, clusterID = "simulated", "00000000000000000000000000000001"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	judged  = names.Topic{Tenant: "t", Namespace: "ns", Local: "x"}
	quorums = []ledger.Quorum{
		{Ensemble: 3, Write: 3, Ack: 2}, {Ensemble: 3, Write: 3, Ack: 2}, {Ensemble: 4, Write: 3, Ack: 2},
		{Ensemble: 3, Write: 2, Ack: 2}, {Ensemble: 2, Write: 2, Ack: 1}, {Ensemble: 1, Write: 1, Ack: 1},
	}
)

// Outcome is how one schedule went.
type Outcome struct {
	// Failure is the first promise broken, or nil.
	Failure error
	// Done counts what there was to judge, by kind.
	Done  map[string]int
	Trace []string
}

type world struct {
	clock
	Outcome
	history history

	quorum                ledger.Quorum
	ledgerEntries         int64
	networkLoss, etcdLoss float64
	faulty                bool

	etcd   *etcd
	hosts  []*host
	owners []*owner

	bookieRuns []*process
	members    atomic.Pointer[[]ledger.Member]
}

// Run plays one schedule: faults and takeovers, then healing, then the judgement.
func Run(t *testing.T, seed uint64) (outcome Outcome) {
	if seed%3 == 0 {
		synctest.Test(t, func(*testing.T) { outcome = runSite(newWorld(seed, newBubble())) })
		return outcome
	}
	w := newWorld(seed, nil)
	if seed%3 == 1 {
		w.runUsurpers()
	} else {
		w.runCluster()
	}
	if !w.hasFailed() {
		w.finish()
	}
	return w.Outcome
}

// runUsurpers is the kind of schedule in which the topic is loaded again at any moment, and
// nobody tells an owner that it has been deposed. That covers whatever leases may do.
func (w *world) runUsurpers() {
	w.takeOver()
	w.every(300*time.Millisecond, w.strike)
	w.runUntil(faultsLast, w.hasFailed)
	w.faulty = false
	// Some runs leave the last owner no time to finish what it has in flight.
	if w.chance(0.5) {
		for _, o := range w.owners {
			o.dead = true
		}
	}
	w.runUntil(faultsLast+settling, w.hasFailed)
}

func newWorld(seed uint64, b *bubble) *world {
	w := &world{clock: clock{random: rand.New(rand.NewPCG(seed, 0)), bubble: b}, Outcome: Outcome{Done: map[string]int{}}, faulty: true}
	w.etcd = newEtcd(&w.clock)
	w.history = history{world: w, seen: map[entry.Number]sighting{}, askedAcks: map[entry.Number]bool{}, confirmedAcks: map[entry.Number]bool{}}
	w.quorum, w.ledgerEntries = quorums[w.random.IntN(len(quorums))], []int64{3, 20, 1000}[w.random.IntN(3)]
	w.networkLoss, w.etcdLoss = w.random.Float64(), []float64{0, 0.05, 0.2}[w.random.IntN(3)]
	for i := range w.quorum.Ensemble + w.random.IntN(3) {
		w.hosts = append(w.hosts, &host{world: w, id: fmt.Sprint("b", i), disk: crashfs.New()})
	}
	for _, h := range w.hosts {
		h.boot()
	}
	if _, _, err := metastore.Ensure(context.Background(), w.etcd, metastore.TopicKey(judged), &metapb.Topic{}); err != nil {
		w.failf("%v", err)
	}
	w.tracef("quorum %v on %d bookies", w.quorum, len(w.hosts))
	return w
}

func (w *world) host(id ledger.BookieID) *host {
	return w.hosts[slices.IndexFunc(w.hosts, func(h *host) bool { return h.id == id })]
}

func (w *world) tracef(format string, args ...any) {
	w.Trace = append(w.Trace, fmt.Sprintf("%v: ", w.now)+fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	if w.Failure == nil {
		w.Failure = fmt.Errorf(format, args...)
	}
}

func (w *world) hasFailed() bool { return w.Failure != nil }

func (w *world) takeOver() {
	o := w.newOwner(&flakyEtcd{world: w})
	o.load(nil, func(loaded bool) {
		if loaded {
			o.work()
		} else if w.faulty {
			w.takeOver()
		}
	})
}

// every brings one fault after another, at most d apart.
func (w *world) every(d time.Duration, strike func()) {
	w.after(w.upTo(d), func() {
		if w.faulty {
			strike()
			w.every(d, strike)
		}
	})
}

func (w *world) strike() {
	switch o := w.owners[len(w.owners)-1]; w.random.IntN(8) {
	case 0, 1, 2:
		w.strikeBookies()
		return
	case 3:
		o.resumeAt = w.now + w.upTo(time.Second)
	case 4:
		o.die("killed")
	}
	w.takeOver()
}

// finish has one more owner show that the topic takes writes and acks, and read it all.
func (w *world) finish() {
	var (
		last    = w.newOwner(w.etcd)
		entries []entry.Entry
		done    bool
		readOn  func()
	)
	readOn = func() {
		if done = entry.Number(len(entries)) == last.log.End(); done {
			return
		}
		last.log.Read(entry.Number(len(entries)), last.log.End()-1, func(more []entry.Entry, err error) {
			if entries = append(entries, more...); err != nil {
				w.failf("after healing: %v", err)
				return
			}
			readOn()
		})
	}
	last.load(nil, func(loaded bool) {
		if !loaded {
			w.failf("after healing, the topic does not load")
			return
		}
		last.publish(func() { last.ack(last.log.End()-1, readOn) })
	})
	if !w.runUntil(w.now+time.Minute, func() bool { return done || w.hasFailed() }) {
		w.failf("after healing, the topic makes no progress")
	}
	if w.Done["entries"] = len(entries); done {
		w.history.judge(last, entries)
	}
}
