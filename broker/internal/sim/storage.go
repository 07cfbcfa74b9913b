package sim

import (
	"context"
	"time"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

// host is a machine with a real bookie on it.
type host struct {
	world   *world
	id      ledger.BookieID
	disk    *crashfs.Dir
	process *process
	bookie  *bookie.Bookie
	// life ends with the process.
	life context.Context
	stop context.CancelFunc
	// shedding is the process that is.
	shedding *process
	gone     bool
}

func (h *host) boot() {
	w := h.world
	h.process = &process{clock: &w.clock, name: h.id}
	h.life, h.stop = context.WithCancel(context.Background())
	w.bookieRuns = append(w.bookieRuns, h.process)
	config := bookie.Config{ID: h.id, ClusterID: clusterID, KV: w.etcd, LogDir: h.disk, Loop: h.process, SegmentBytes: 2000, Logger: quiet}
	if w.bubble != nil {
		config.KV, config.Ledgers, config.Peers = remoteEtcd{h.process, w.etcd, h.life}, ledgerRecords{w.etcd}, w.bookiesFor(h.process, h.life)
		config.SegmentBytes, config.ReclaimEvery = 8000, sweepEvery
	}
	var err error
	h.bookie, err = bookie.Open(context.Background(), config)
	if err != nil {
		h.process.dead = true
		w.failf("bookie %s does not start: %v", h.id, err)
	}
}

// cutPower strikes at one of the disk's next few operations, or soon if there is none.
func (h *host) cutPower() {
	w, running := h.world, h.process
	cut := func() {
		if running.dead {
			return
		}
		running.dead = true
		w.after(0, h.stop)
		w.tracef("bookie %s loses power", h.id)
		w.after(w.upTo(400*time.Millisecond), func() {
			if h.gone {
				return
			}
			h.disk = h.disk.Reboot(crashfs.Loss(w.random.IntN(3)), w.random)
			h.boot()
		})
	}
	h.disk.CutAt(1+w.random.IntN(4), cut)
	w.after(w.upTo(30*time.Millisecond), cut)
}

// lose takes the machine away for good.
func (h *host) lose(how string) {
	h.world.tracef("bookie %s %s", h.id, how)
	h.gone, h.process.dead = true, true
	h.world.after(0, h.stop)
}

// link is one process's path to one bookie.
type link struct {
	wire
	host *host
	from *process
	// life ends when nothing more gets out.
	life context.Context
}

func callBookie[T any](l link, id entry.LedgerID, done func(T, error), request func(b ledger.Bookie, answer func(T, error))) {
	l.world.bubble.hand(origin{who: l.from.name, what: l.host.id, number: int64(id)}, func() {
		if err := l.life.Err(); err != nil {
			l.world.after(callTimeout, func() { done(*new(T), err) })
			return
		}
		call(l.wire, done, func(answer func(T, error)) {
			if !l.host.process.dead {
				request(l.host.bookie, answer)
			}
		})
	})
}

func (l link) do(id entry.LedgerID, done func(error), request func(b ledger.Bookie, answer func(error))) {
	callBookie(l, id, func(_ any, err error) { done(err) }, func(b ledger.Bookie, answer func(any, error)) {
		request(b, func(err error) { answer(nil, err) })
	})
}

func (l link) Add(entries []ledger.Entry, purpose ledger.Purpose, done func(error)) {
	l.do(entries[0].Ledger, done, func(b ledger.Bookie, answer func(error)) { b.Add(entries, purpose, answer) })
}

func (l link) Probe(id entry.LedgerID, done func(error)) {
	l.do(id, done, func(b ledger.Bookie, answer func(error)) { b.Probe(id, answer) })
}

func (l link) Fence(id entry.LedgerID, done func(int64, error)) {
	callBookie(l, id, done, func(b ledger.Bookie, answer func(int64, error)) { b.Fence(id, answer) })
}

func (l link) Read(request ledger.ReadRequest, done func([]ledger.Entry, error)) {
	callBookie(l, request.Ledger, done, func(b ledger.Bookie, answer func([]ledger.Entry, error)) { b.Read(request, answer) })
}

func (w *world) strikeBookies() {
	switch h := w.hosts[w.random.IntN(len(w.hosts))]; w.random.IntN(3) {
	case 0:
		h.cutPower()
	case 1:
		for _, h := range w.hosts {
			h.cutPower()
		}
	default:
		h.process.resumeAt = w.now + w.upTo(time.Second)
	}
}
