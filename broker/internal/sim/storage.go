package sim

import (
	"context"
	"time"

	"github.com/varve-io/varve/bookie"
	"github.com/varve-io/varve/internal/entry"
	"github.com/varve-io/varve/internal/ledger"
	"github.com/varve-io/varve/internal/vfs/crashfs"
)

const callTimeout = 300 * time.Millisecond

// host is a machine with a real bookie on it.
type host struct {
	world   *world
	id      ledger.BookieID
	disk    *crashfs.Dir
	process *process
	bookie  *bookie.Bookie
}

func (h *host) boot() {
	w := h.world
	h.process = &process{clock: &w.clock}
	var err error
	h.bookie, err = bookie.Open(context.Background(), bookie.Config{
		ID: h.id, ClusterID: "00000000000000000000000000000001", KV: w.etcd, LogDir: h.disk, Loop: h.process, SegmentBytes: 2000, Logger: quiet,
	})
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
		w.tracef("bookie %s loses power", h.id)
		w.after(w.upTo(400*time.Millisecond), func() {
			h.disk = h.disk.Reboot(crashfs.Loss(w.random.IntN(3)), w.random)
			h.boot()
		})
	}
	h.disk.CutAt(1+w.random.IntN(4), cut)
	w.after(w.upTo(30*time.Millisecond), cut)
}

// link is one broker's path to one bookie. It loses, delays and reorders both ways, and
// a request may arrive long after its caller has given up.
type link struct {
	host *host
	loss float64
}

func (l link) carry(then func()) {
	w := l.host.world
	delay := w.upTo(2 * time.Millisecond)
	if w.faulty && w.chance(l.loss) {
		if w.chance(0.5) {
			return
		}
		delay = w.upTo(2 * callTimeout)
	}
	w.after(delay, then)
}

func call[T any](l link, done func(T, error), request func(b ledger.Bookie, answer func(T, error))) {
	answered := false
	answer := func(result T, err error) {
		if !answered {
			answered = true
			done(result, err)
		}
	}
	var none T
	w := l.host.world
	w.after(callTimeout/10+w.upTo(callTimeout), func() { answer(none, errTimeout) })
	l.carry(func() {
		if !l.host.process.dead {
			request(l.host.bookie, func(result T, err error) { l.carry(func() { answer(result, err) }) })
		}
	})
}

func (l link) Add(entries []ledger.Entry, recovery bool, done func(error)) {
	call(l, func(_ struct{}, err error) { done(err) }, func(b ledger.Bookie, answer func(struct{}, error)) {
		b.Add(entries, recovery, func(err error) { answer(struct{}{}, err) })
	})
}

func (l link) Fence(id entry.LedgerID, done func(int64, error)) {
	call(l, done, func(b ledger.Bookie, answer func(int64, error)) { b.Fence(id, answer) })
}

func (l link) Read(request ledger.ReadRequest, done func([]ledger.Entry, error)) {
	call(l, done, func(b ledger.Bookie, answer func([]ledger.Entry, error)) { b.Read(request, answer) })
}
